import csv
import errno

import numpy as np
import pandas as pd
import pytest

from bayesshift.errors import InputError
from bayesshift.io.output import atomic, check_table_path, check_writable, write_table
from bayesshift.io.tables import open_table


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
def test_chunks_come_back_as_they_were_written(tmp_path, suffix):
    frame = pd.DataFrame(
        {"id": ["007", 'a,\t"é', None, "12"], "p": [1e-30, 1 / 3, -0.5, np.nan], "act": [True, False] * 2}
    )
    path = tmp_path / f"out{suffix}"
    write_table([frame[:2], frame[2:]], path)
    pd.testing.assert_frame_equal(open_table(path, text=["id"]).frame(), frame, check_exact=True)


def test_parquet_takes_a_column_that_starts_blank(tmp_path):
    write_table([pd.DataFrame({"id": [None]}), pd.DataFrame({"id": ["a"]})], tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["id"].iloc[1] == "a"


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_formulas_stay_text(tmp_path, dtype):
    risky, safe = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"], ["-1.5", "007", "a=b"]
    write_table(
        [pd.DataFrame({"=name": pd.Series(risky + safe, dtype=dtype), "x": -1})], tmp_path / "out.csv"
    )
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "x"]
    assert rows == [[cell, "-1"] for cell in [f"'{cell}" for cell in risky] + safe]


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, ""), InputError)]
)
def test_a_failure_leaves_the_old_file_and_no_litter(tmp_path, failure, raised):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def chunks():
        yield pd.DataFrame({"x": [1]})
        raise failure

    with pytest.raises(raised):
        write_table(chunks(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_ordinary_or_those_of_the_old_file(tmp_path):
    usual, path = tmp_path / "usual", tmp_path / "out"
    usual.touch()
    with atomic(path) as temporary:
        temporary.write_text("new")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    with atomic(path) as temporary:
        temporary.write_text("newer")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("newer", 0o600)


def test_bad_targets_are_refused_up_front(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x\n1\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    refusals = {
        "in.csv": "inputs",
        "soft.csv": "inputs",
        "hard.csv": "inputs",
        "no/out.csv": "no folder",
        "": "a folder",
    }
    for name, message in refusals.items():
        with pytest.raises(InputError, match=message):
            check_writable(tmp_path / name, [None, source])
    with pytest.raises(InputError, match="inputs"):
        write_table([pd.DataFrame({"x": [2]})], source, inputs=[source])
    with pytest.raises(InputError, match=r"\.csv, \.tsv"):
        check_table_path("out.xlsx")
    assert source.read_text() == "x\n1\n"

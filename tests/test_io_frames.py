import datetime
import io
import os
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayesshift.errors import InputError
from bayesshift.io import frames, progress
from bayesshift.io.tables import numbers, open_table

DATA = {"x": [0.5, 1.5], "n": [1, None], "label": ["a", "b"]}


def all_numbers(data, **options):
    table = open_table(data)
    return numbers(table, table.frame(), table.columns, **options)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, dict])
def test_frames_of_every_library_agree(make):
    table = open_table(make(DATA))
    assert (table.columns, table.named, table.in_memory) == (["x", "n", "label"], True, True)
    assert open_table(table) is table
    (chunk,) = table.chunks()
    np.testing.assert_array_equal(
        numbers(table, chunk, ["X", "n"], allow_missing=True), [[0.5, 1], [1.5, np.nan]]
    )
    assert chunk["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "column",
    [
        [1, 2],
        ("1", 2.0),
        np.array([1, 2], dtype=object),
        pd.Series([1, 2], dtype="Int64"),
        pd.Series([1, 2], dtype="category"),
        pl.Series([1, 2]),
        pa.array([Decimal(1), Decimal(2)]),
    ],
)
def test_one_unnamed_column(column):
    assert (open_table(column).named, open_table(column).columns) == (False, [0])
    assert all_numbers(column).tolist() == [[1], [2]]


def test_polars_categories_stay_categories():
    frame = open_table(pl.DataFrame({"y": pl.Series(["b", None], dtype=pl.Enum(["a", "b"]))})).frame()
    assert frame["y"].cat.categories.tolist() == ["a", "b"]


def test_an_array_is_not_copied(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_CELLS", 30)
    array = np.arange(300.0).reshape(100, 3)
    table = open_table(array)
    pieces = list(table.map(lambda chunk: numbers(table, chunk, table.columns)))
    assert len(pieces) == 10
    assert all(np.shares_memory(piece, array) for piece in pieces)
    np.testing.assert_array_equal(np.vstack(pieces), array)


def test_a_frame_keeps_its_index_and_is_left_unchanged():
    frame = pd.DataFrame({"x": ["0.5", "1.5", "2"], "zip": ["10115"] * 3}, index=["u", "v", "w"])
    before = frame.copy()
    read = open_table(frame).frame()
    assert read.loc["v"].tolist() == [1.5, "10115"]
    pd.testing.assert_frame_equal(frame, before)


def test_a_stray_word_in_a_frame_is_refused():
    frame = pd.DataFrame({"x": ["1", "2", "?"], "y": 1}, index=["u", "v", "w"])
    with pytest.raises(InputError, match="row 'w', column 'x': '\\?' is text"):
        open_table(frame).frame()
    assert len(open_table(frame).frame(["y"])) == len(open_table(frame, text=["x"]).frame()) == 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1.0, np.inf], "row 1, column 0: inf is not finite"),
        ([1.0, None], "row 1, column 0: the number is missing"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), "row 1, column 0: the number is missing"),
        (["low", "high"], "row 0, column 0: 'low' is text"),
        (pd.Series([datetime.datetime(2024, 1, 1)]), "is text"),
        (pd.Series([b"\xff"]), "not text"),
        ([1j], "is text"),
        ([[1, 2], [3]], "one length"),
        (np.zeros((2, 2, 2)), "shape"),
        (None, "NoneType"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "named 'x'"),
    ],
)
def test_what_is_not_numbers_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        all_numbers(data)


def test_dask_partitions_are_mapped_on_the_workers():
    distributed = pytest.importorskip("distributed")
    import dask.array as da
    import dask.dataframe as dd

    values = np.arange(120.0).reshape(60, 2)
    frame = pd.DataFrame(values, columns=["x", "y"])
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
    ):
        for data in (dd.from_pandas(frame, npartitions=10), da.from_array(values, chunks=(6, 1))):
            table = open_table(data)
            results = list(table.map(lambda c, t=table: (os.getpid(), numbers(t, c, t.columns))))
            assert len(results) == 10
            assert os.getpid() not in {pid for pid, _ in results}
            np.testing.assert_array_equal(np.vstack([piece for _, piece in results]), values)

        frame.loc[41, "y"] = np.nan
        table = open_table(dd.from_pandas(frame, npartitions=3).query("x > 60"))
        assert list(table.map(len)) == [9, 20]
        assert len(table.frame(["x"])) == 29
        with pytest.raises(InputError, match="row 41, column 'y'"):
            list(table.map(lambda chunk: numbers(table, chunk, ["y"])))


@pytest.mark.parametrize(("terminal", "patience"), [(True, -1), (True, 1e9), (False, -1)])
def test_a_bar_shows_only_for_long_work_on_a_terminal(monkeypatch, terminal, patience):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setenv("TERM", "xterm")
    assert list(progress.track(range(5), "Reading [/a].csv", 5)) == [0, 1, 2, 3, 4]
    assert ("Reading [/a].csv" in stderr.getvalue()) == (terminal and patience < 0)

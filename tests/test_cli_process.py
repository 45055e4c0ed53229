"""What only a fresh process can show: imports, pipes, the console's encoding and saved files."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bayesshift import __version__

SCORED = ["estimate", "rows.csv", "rows.csv", "--label", "y", "--score", "x", "--positive", "да"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.arange(300) % 2
    x = np.random.default_rng(0).normal(2 * y)
    pd.DataFrame({"x": x, "y": np.where(y, "да", "no")}).to_csv("rows.csv", index=False)


def command(*words, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "bayesshift", *words],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def imported(done):
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("words", "said"), [([], "demo"), (["--version"], __version__), (["estimate", "--help"], "--label")]
)
def test_help_imports_no_numerical_library(words, said):
    done = command(*words, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and said in done.stdout
    assert imported(done) & {"argparse", "numpy", "pandas", "pyarrow", "scipy"} == {"argparse"}


def test_scores_need_no_heavy_library_and_no_unicode_console():
    done = command(
        *SCORED,
        "--false-positive=1",
        "--false-negative=2",
        PYTHONPROFILEIMPORTTIME="1",
        PYTHONIOENCODING="ascii",
    )
    assert done.returncode == 0 and '"\\u0434\\u0430" costs 2' in done.stdout
    assert imported(done) & {"pymc", "nutpie", "sklearn", "matplotlib"} == {"pymc"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = command(*SCORED, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_saved_trees_open_in_a_process_that_never_fitted_any():
    assert (
        command("fit", "rows.csv", "--label", "y", "--model", "trees", "--save", "model.nc").returncode == 0
    )
    live = command("estimate", "rows.csv", "rows.csv", "--label", "y", "--model", "trees", "--json")
    done = command("adapt", "model.nc", "rows.csv", "--json", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and "sklearn" not in imported(done)
    expected = json.loads(live.stdout)["prevalence"]["да"]
    assert json.loads(done.stdout)["prevalence"]["да"] == pytest.approx(expected)

"""What a release saved opens whole, and gives the answers that the release recorded."""

import fnmatch
import json
import re
import runpy
from dataclasses import fields, is_dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesshift as bs
from bayesshift.inference.traces import Posed
from bayesshift.io import records

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
SAVED = Path(__file__).parent / "saved"
SAMPLES = sorted(SAVED.glob("v*/*.nc"))
MAKER = runpy.run_path(str(SAVED / "make.py"))


def records_in(value):
    if isinstance(value, dict | tuple):
        return set().union(*map(records_in, value.values() if isinstance(value, dict) else value))
    if not is_dataclass(value):
        return set()
    return {type(value)} | records_in(tuple(getattr(value, field.name) for field in fields(value)))


def test_every_stored_record_has_a_sample():
    loaded = [bs.load(path) for path in SAVED.rglob("*.nc")]
    found = records_in(tuple((getattr(own, "fit_", own), getattr(own, "prior", None)) for own in loaded))
    assert records._RECORDS - found == {Posed}  # which only a user's own trace holds


def test_the_manual_lists_just_the_arrays_that_files_hold(tmp_path):
    manual = (
        (SAVED.parents[1] / "docs" / "saving.md").read_text(encoding="utf-8").partition("## The arrays")[2]
    )
    listed = re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|([^|]+)\|", manual, re.MULTILINE)))
    held = set()
    source, prior = pd.read_csv(SAVED / "v1" / "target.csv"), bs.Prior(mean=[0, 2], mean_sd=0.5)
    rare = [
        bs.BetaModel().fit(source.p.round(1)),
        bs.GaussianModel(prior=prior).fit(source.x, source.y).adapt(source.x, draws=100),
    ]
    for saved in [*map(bs.load, SAVED.rglob("*.nc")), *rare]:
        saved.save(tmp_path / "again.nc")
        with h5py.File(tmp_path / "again.nc") as file:
            held |= {name for name in file["bayesshift"] if not name.startswith("axis")}
    matched = {name: set(fnmatch.filter(held, name) + fnmatch.filter(held, f"*.{name}")) for name in listed}
    assert sorted(held.difference(*matched.values())) == []
    assert [name for name in listed if not matched[name]] == []


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_sample_gives_its_recorded_answers(path, tmp_path):
    recorded = json.loads(path.with_name("answers.json").read_text())[path.stem]
    target, loaded = pd.read_csv(path.with_name("target.csv")), bs.load(path)
    post = MAKER["adapted"](loaded, target)
    found = MAKER["answers"](post, target)
    # A posterior's prevalence is stored. All else is drawn anew, and agrees to Monte Carlo error.
    error = 4 * np.sqrt(2 / min(post.draws.diagnostics.ess, 1_000))  # rows use 1,000 draws at most
    summary, risk = np.array(recorded["summary"]), np.array(recorded["risk"])
    # Rare large drift gives long tails, whose quantiles are twice as noisy as a normal's.
    slack = 0 if post is loaded else error * summary[:, [1]] * [1, 3, 5.4, 5.4]
    assert (np.abs(found["summary"] - summary) <= slack + 1e-9).all()
    p, width = np.array(recorded["p"]), np.array(recorded["p_width"])
    # Near 0 or 1 a few draws make the mean, and only a coin's deviation bounds theirs.
    sd = np.where(width > np.minimum(p, 1 - p) / 2, np.sqrt(p * (1 - p)), width / 3)
    assert (np.abs(found["p"] - p) <= error * sd + 1e-4).all()
    # The first policy is the adapted rule, which a rerun may flip for rows that lie on its threshold.
    slack = np.ptp(risk, axis=1) / 2 * np.where(np.arange(len(risk)), error, 1)
    assert (np.abs(np.array(found["risk"])[:, 0] - risk[:, 0]) <= slack + 1e-4).all()
    # The prior's check now says "untested" where the data are too weak to pass it.
    assert all(
        found["checks"][name] == passed for name, passed in recorded["checks"].items() if name != "prior"
    )
    post.save(tmp_path / "again.nc")
    pd.testing.assert_frame_equal(bs.load(tmp_path / "again.nc").summary(), post.summary())


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED.glob("*.nc")))
def test_the_first_samples_open_and_report(name, tmp_path):
    expected, target = (
        json.loads((SAVED / "expected.json").read_text())[name],
        pd.read_csv(SAVED / "target.csv"),
    )
    loaded = bs.load(SAVED / name)
    post = loaded if isinstance(loaded, bs.Posterior) else loaded.adapt(target)
    # A model's draws, and a posterior's row draws, are made anew, so they agree to Monte Carlo error.
    error = 0 if post is loaded else 4 * expected["sd"] * np.sqrt(2 / post.draws.diagnostics.ess)
    found = post.summary(total=post.strata is not None).loc[1, "mean"]
    assert found == pytest.approx(expected["mean"], abs=error + 1e-6)
    width = np.diff(post.predict_interval(target[:3])[:, 1])[:, 0]
    noise = 2 * width * np.sqrt(2 / min(len(post.draws), 1_000))  # four errors of a skewed quantity
    assert (np.abs(post.predict_proba(target[:3])[:, 1] - expected["p"]) <= noise + 1e-4).all()
    assert "Checks" in post.report(tmp_path / "report.html", costs=COSTS).read_text(encoding="utf-8")

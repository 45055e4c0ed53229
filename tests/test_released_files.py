"""What a release saved opens whole, and gives the answers that the release recorded."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesshift as bs
from bayesshift.io import records

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
SAVED = Path(__file__).parent / "saved"
SAMPLES = sorted(SAVED.glob("v*/*.nc"))
MAKER = runpy.run_path(str(SAVED / "make.py"))


def test_every_stored_record_has_a_sample():
    assert bs.load  # importing it registers every record
    content = b"".join(path.read_bytes() for path in SAVED.rglob("*.nc"))
    assert [name for name in records._RECORDS if f'"record": "{name}"'.encode() not in content] == []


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

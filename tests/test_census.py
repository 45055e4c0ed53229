"""Multilevel regression and post-stratification."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesshift as bs
from bayesshift.cli import main

BY = ["age", "region"]
TEST = bs.ConfusionModel.from_rates(sensitivity=0.9, specificity=0.98, result="test")
CENSUS = pd.MultiIndex.from_product([[20, 40, 60], ["east", "north", "south", "west"]], names=BY).to_frame(
    index=False
)
CENSUS["people"] = 1_000 * np.arange(1, 13)
TRUTH = expit(np.add.outer([-2.5, -1.5, -0.5], [-0.5, 0, 0.3, 0.6])).ravel()


@pytest.fixture(scope="module")
def sample():
    """Mostly the young, and nobody from the last cell, which is the largest and the most ill."""
    rng = np.random.default_rng(0)
    cell = np.repeat(np.arange(11), [600] * 4 + [200] * 4 + [100] * 3)
    positive = rng.random(len(cell)) < 0.02 + 0.88 * TRUTH[cell]
    return CENSUS.loc[cell, BY].assign(test=np.where(positive, "positive", "negative")).reset_index(drop=True)


@pytest.fixture(scope="module")
def post(sample):
    return TEST.adapt(sample, by=BY, population=CENSUS)


def test_the_total_and_an_unsampled_cell_are_the_populations(post):
    total, cells = post.summary(total=True).loc[1], post.summary().xs(1, level="class")
    assert abs(total["mean"] - np.average(TRUTH, weights=CENSUS.people)) < 3 * total["sd"] < 0.07
    assert total.naive < total.lower - 0.05
    assert cells.index[-1] == "60 | west" and np.isnan(cells.naive.iloc[-1])
    assert (abs(cells["mean"] - TRUTH) < 3 * cells["sd"]).all() and cells["sd"].iloc[-1] < 0.1
    assert all(check.passed is not False for check in post.checks)


def test_a_margin_is_its_cells_weighted_by_the_census(post, tmp_path):
    post.save(tmp_path / "post.nc")
    people, cells = CENSUS.people.to_numpy().reshape(3, 4), post.prevalence.values[..., 1].reshape(-1, 3, 4)
    ages = bs.load(tmp_path / "post.nc").margin("age").values[..., 1].reshape(-1, 3)
    assert np.allclose(ages, (cells * people).sum(2) / people.sum(1))
    assert np.allclose(post.summary(by="Age").xs(1, level="class")["mean"], ages.mean(0))
    with pytest.raises(bs.InputError, match="columns that were crossed"):
        post.summary(by="sex")


def test_rows_take_their_own_cells_prevalence(post):
    rows = CENSUS[BY].assign(test="positive", age=CENSUS.age * 1.0)
    share = post.prevalence.values[..., 1].reshape(-1, 12)
    wanted = (0.9 * share / (0.02 + 0.88 * share)).mean(0)
    assert post.predict_proba(rows)[:, 1] == pytest.approx(wanted, abs=0.01)


def test_uneven_weights_widen_the_interval(sample, post):
    weights = np.where(np.arange(len(sample)) % 10, 1, 30)
    weighted = TEST.adapt(sample, by=BY, population=CENSUS.set_index(BY).people, weights=weights)
    assert weighted.total[..., 1].std() > 1.3 * post.total[..., 1].std()


def test_a_total_in_the_census_fails_a_check(sample):
    totals = CENSUS.groupby("age", as_index=False).people.sum().assign(region="All")
    checks = TEST.adapt(sample, by=BY, population=pd.concat([CENSUS, totals]), draws=400).checks
    assert any(
        check.name == "census" and check.passed is False and "'All'" in check.message for check in checks
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": CENSUS[1:]}, "lacks '20 | east'"),
        ({"population": pd.concat([CENSUS, CENSUS[:1]])}, "twice"),
        ({"population": CENSUS.assign(area=1)}, "and sizes"),
        ({"population": {"east": 1}}, "must be a table"),
        ({"ordered": True}, "one column of periods"),
        ({"by": ["age", "regoin"]}, "Did you mean"),
    ],
)
def test_a_bad_census_is_refused(sample, options, message):
    with pytest.raises(bs.InputError, match=message.replace("|", r"\|")):
        TEST.adapt(sample, **{"by": BY} | options)


def test_counts_by_cell_give_the_rows_answer_on_the_command_line(sample, post, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells = (
        (sample.test == "positive").groupby([sample.age, sample.region]).agg(positives="sum", total="size")
    )
    cells.to_csv("cells.csv")
    CENSUS.to_csv("census.csv", index=False)
    words = "counts cells.csv --by age,region --population census.csv --sensitivity 0.9 --specificity 0.98"
    assert main([*words.split(), "--json", "--report", "report.html"]) == 0
    found, wanted = (
        json.loads(capsys.readouterr().out)["margins"]["age"]["60"]["1"],
        post.summary(by="age").iloc[-1],
    )
    error = wanted["sd"] * np.sqrt(2 / post.draws.diagnostics.ess)
    assert found["mean"] == pytest.approx(wanted["mean"], abs=4 * error)

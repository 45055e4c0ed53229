"""Costs that differ by row: each class is priced at its own, and a saved file gives the live answer."""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import bayesshift as bs
from bayesshift.cli import main

COSTS = bs.Costs.binary(false_positive=50, false_negative="customer_value")
BY_VALUE = bs.Costs.binary(false_positive=1, false_negative="value")
FIRST = Path(__file__).parent / "saved" / "v1"
THREE = ["complained", "call_failures", "active"]


@pytest.fixture(scope="module")
def churn():
    table = pd.read_csv(files("bayesshift") / "data" / "telecom_churn.csv").sample(frac=1, random_state=0)
    source, rest = table[:1400], table[1400:]
    target = pd.concat([rest[rest.churned == 1], rest[rest.churned == 0][:400]])
    return source, target.drop(columns="churned"), (target.churned * target.customer_value).mean()


@pytest.fixture
def table(rng):
    def make(n, share):
        y = (rng.random(n) < share).astype(int)
        return pd.DataFrame({"s": rng.normal(2 * y), "value": rng.gamma(2, np.where(y, 1.5, 15)), "y": y})

    return make


def reopened(saved, tmp_path, **options):
    saved.save(tmp_path / "saved.nc", **options)
    return bs.load(tmp_path / "saved.nc")


def near(row, truth, width):
    return abs(row.risk - truth) < row.risk_upper - row.risk_lower < width


@pytest.mark.parametrize("kind", ["posterior", "model"])
def test_a_saved_file_gives_the_live_risk_or_asks_for_the_column(kind, churn, tmp_path):
    source, target, truth = churn
    model = bs.fit(source, label="churned", features=THREE)
    live = model.adapt(target)

    def loaded(**options):
        saved = reopened(live if kind == "posterior" else model, tmp_path, **options)
        return saved if kind == "posterior" else saved.adapt(target)

    assert near(live.compare(COSTS).loc["never"], truth, 30)
    for options in ({}, {"X": target}):
        pd.testing.assert_frame_equal(live.compare(COSTS, **options), live.compare(COSTS))
        pd.testing.assert_frame_equal(
            loaded(keep="customer_value").compare(COSTS, **options), live.compare(COSTS)
        )
        with pytest.raises(bs.InputError, match=r"keep=\['customer_value'\]"):
            loaded().compare(COSTS, **options)
    assert loaded().decide(target, COSTS).equals(live.decide(target, COSTS))
    pd.testing.assert_frame_equal(loaded(keep="customer_value").performance(COSTS), live.performance(COSTS))


@pytest.mark.parametrize("model", ["gaussian", "trees"])
def test_a_cost_that_is_a_feature_needs_no_keeping(model, churn, tmp_path):
    source, target, truth = churn
    live = bs.estimate(source, target, label="churned", model=model)
    found, exact = reopened(reopened(live, tmp_path), tmp_path).compare(COSTS, X=target), live.compare(COSTS)
    pd.testing.assert_frame_equal(found, live.compare(COSTS, X=target))
    assert near(found.loc["never"], truth, 30)
    assert (np.abs(found.risk - exact.risk) < (exact.risk_upper - exact.risk_lower) / 2).all()


def test_the_command_line_gives_one_risk_or_asks(churn, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    churn[0].to_csv("source.csv", index=False)
    churn[1].to_csv("target.csv", index=False)
    learn = f"--label churned --features {','.join(THREE)}"

    def risk(command):
        code = main(f"{command} --false-positive 50 --false-negative customer_value --json".split())
        out, err = capsys.readouterr()
        return err if code else json.loads(out)["risk"]

    live = risk(f"estimate source.csv target.csv {learn} --save post.nc --keep customer_value")
    for name, keep in {"kept.nc": "--keep customer_value", "bare.nc": ""}.items():
        assert main(f"fit source.csv {learn} --save {name} {keep}".split()) == 0
    capsys.readouterr()
    assert risk("adapt kept.nc target.csv") == risk("report post.nc target.csv") == live
    assert "--keep customer_value" in risk("adapt bare.nc target.csv")


def test_a_file_of_the_first_release_asks_too():
    post = bs.load(FIRST / "strata.nc")
    rows = pd.read_csv(FIRST / "target.csv")
    with pytest.raises(bs.InputError, match="may have had"):
        post.compare(bs.Costs.binary(false_positive=1, false_negative="w"), X=rows)


def test_a_loaded_posterior_will_not_guess_a_series_order(table, tmp_path):
    source = table(500, 0.5)
    live = bs.estimate(source, table(700, 0.2), label="y", score="s", draws=200)
    loaded = reopened(live, tmp_path)
    with pytest.raises(bs.InputError, match="no index"):
        loaded.risk(bs.Costs.binary(false_positive=1, false_negative=source.value[::-1]))
    in_order = bs.Costs.binary(false_positive=1, false_negative=source.value.to_numpy())
    assert loaded.risk(in_order).equals(live.risk(BY_VALUE))


def test_changed_prices_are_followed(table, tmp_path):
    target = table(4_000, 0.4)
    post = bs.estimate(
        table(4_000, 0.5), target.assign(value=3 * target.value), label="y", score="s", drift=0
    )
    assert near(post.compare(BY_VALUE).loc["never"], 3 * 0.4 * 3, 1)
    assert near(post.compare(BY_VALUE, X=target).loc["never"], 0.4 * 3, 0.4)
    assert reopened(post, tmp_path, keep="value").risk(BY_VALUE).equals(post.risk(BY_VALUE))


def test_a_cost_that_only_the_target_has_may_follow_the_class(table, tmp_path):
    source, target = table(4_000, 0.5).drop(columns="value"), table(4_000, 0.4)
    post = bs.estimate(source, target, label="y", score="s", drift=0)
    # By its probabilities alone, never acting would cost 4.1.
    never = post.compare(BY_VALUE).loc["never"]
    assert never.risk_lower - 0.25 < 0.4 * 3 and never.risk_upper < 5
    pd.testing.assert_frame_equal(
        reopened(post, tmp_path).compare(BY_VALUE, X=target), post.compare(BY_VALUE)
    )


def test_a_chosen_part_of_the_target_has_its_own_risk(table):
    target = table(6_000, 0.2)
    post = bs.estimate(table(4_000, 0.5), target, label="y", score="s", drift=0)
    share = 0.2 * ndtr(1) / (0.2 * ndtr(1) + 0.8 * ndtr(-1))
    costs = bs.Costs.binary(false_positive=1, false_negative=4)
    assert near(post.compare(costs, X=target[target.s > 1]).loc["never"], 4 * share, 0.5)


def test_the_targets_weights_reach_its_costs(table, rng):
    target = table(6_000, 0.4).drop(columns="value").assign(big=rng.random(6_000) < 0.5)
    target = target.assign(stake=np.where(target.big, 10, 1), w=np.where(target.big, 1, 9))
    post = bs.estimate(table(4_000, 0.5), target, label="y", score="s", weights="w", drift=0)
    assert near(
        post.compare(bs.Costs.binary(false_positive=1, false_negative="stake")).loc["never"], 0.76, 0.2
    )


@pytest.mark.parametrize("labels", [100, 4_000])
def test_risk_and_error_rates_are_covered_at_any_source_size(labels, table, covers):
    found = {"sensitivity": [], "fixed": [], "by row": []}
    for seed in range(300):
        source, target = table(labels, 0.5), table(4_000, 0.4)
        post = bs.fit(source, label="y", score="s").adapt(target, drift=0, draws=400, seed=seed)
        found["sensitivity"].append(post.performance(threshold=1).loc["sensitivity"])
        for name, cost in {"fixed": 3, "by row": "value"}.items():
            costs = bs.Costs.binary(false_positive=1, false_negative=cost)
            found[name].append(post.compare(costs, threshold=1).loc["threshold"][:3])
    risk = (0.6 + 0.4 * 3) * ndtr(-1)
    assert covers(found["sensitivity"], ndtr(1))
    assert covers(found["fixed"], risk) and covers(found["by row"], risk)

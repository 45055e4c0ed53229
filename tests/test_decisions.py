import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayesshift as bs

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)


@pytest.fixture
def case(rows, rng):
    """Positives are worth far less than others, so an average value would misprice them."""

    def frame(n, share):
        scores, y = rows(n, [1 - share, share])
        return pd.DataFrame(
            {"s": scores, "value": rng.exponential(np.where(y, 3, 30)), "y": y}, 10 + np.arange(n)
        )

    source, target = frame(4_000, 0.5), frame(6_000, 0.1)
    return bs.estimate(source, target, label="y", score="s", drift=0), source, target


def near(draws, value):
    return abs(draws.mean() - value) < 4 * draws.std()


def test_risk_of_each_policy(case):
    post = case[0]
    risk = post.risk(COSTS, threshold=2.0)
    assert risk.policy.values.tolist() == ["adapted", "unadapted", "threshold", "never", "always"]
    assert near(risk.sel(policy="threshold"), 0.9 * norm.sf(2) + 0.4 * 0.5)
    np.testing.assert_allclose(risk.sel(policy="never"), 4 * post.prevalence.sel({"class": 1}))
    table = post.compare(COSTS)
    assert table.loc["unadapted", "chance_saving"] > 0.99 and table.loc["unadapted", "saving_lower"] > 0


def test_break_even_is_where_two_policies_cost_the_same(case):
    post = case[0]
    share, found = post.compare(COSTS).loc["never", "break_even"], post.performance(COSTS)["mean"]
    assert (1 - share) * (1 - found.specificity) == pytest.approx(4 * share * found.sensitivity, rel=1e-2)


def test_risk_uses_each_rows_own_cost(case):
    post, source, target = case
    named = post.risk(bs.Costs.binary(false_positive=1, false_negative="value"))
    assert near(named.sel(policy="never"), 0.1 * 3)
    assert named.equals(post.risk(bs.Costs.binary(false_positive=1, false_negative=source.value)))
    with pytest.raises(bs.InputError, match="values for"):
        post.decide(target, bs.Costs.binary(false_positive=1, false_negative=source.value))


def test_one_classs_costs_do_not_leak_into_anothers(rows):
    scores, y = rows(200, [0.5, 0.5])
    post = bs.ScoreModel().fit(scores, y).adapt(prevalence=0.5)
    risk = post.risk(bs.Costs.binary(false_positive=1, false_negative=np.where(y, 2, 1e6)))
    np.testing.assert_allclose(risk.sel(policy="never"), 1)


def test_costs_known_only_for_the_targets_rows(case, rng):
    post, _, target = case
    stake = rng.uniform(0, 8, len(target))
    assert near(post.risk(bs.Costs.binary(false_positive=1, false_negative=stake)).sel(policy="never"), 0.4)


def test_a_capacity_goes_to_the_rows_that_gain_most(case):
    post, _, target = case
    decided = post.decide(target, COSTS, capacity=200)
    assert decided.index.equals(target.index)
    assert set(decided.index[decided.action == "act"]) == set(target.s.nlargest(200).index)
    cut = target.s.nlargest(200).min()
    assert near(
        post.risk(COSTS, capacity=200).sel(policy="adapted"), 0.9 * norm.sf(cut) + 0.4 * norm.cdf(cut - 2)
    )
    assert post.decide(target, COSTS, capacity=10**6).equals(post.decide(target, COSTS))
    assert (post.decide(target, COSTS, capacity=0).action == "do not act").all()


def test_tied_rows_fill_a_capacity_exactly(case):
    assert (case[0].decide(np.full(50, 4.0), COSTS, capacity=7).action == "act").sum() == 7


def test_review_is_chosen_where_the_class_is_in_doubt(case):
    costs = bs.Costs({0: {"pass": 0, "review": 1, "block": 10}, 1: {"pass": 10, "review": 1, "block": 0}})
    post = case[0]
    assert post.decide([-2.0, 2.1, 5.0], costs).action.tolist() == ["pass", "review", "block"]
    assert (post.decide(case[2], costs, capacity={"review": 30}).action == "review").sum() == 30
    with pytest.raises(bs.InputError, match="which of the actions"):
        post.decide([0.0], costs, capacity=30)


def test_performance_without_target_labels(case):
    found = case[0].performance(threshold=1.0)
    rate = norm.cdf(1)
    truth = [rate, rate, 0.1 * rate / (0.1 * rate + 0.9 * (1 - rate)), norm.cdf(np.sqrt(2))]
    truth += [rate, 2 / (1 / rate + 1 / truth[2])]
    assert (np.abs(found["mean"] - truth) < found.upper - found.lower).all()


def test_the_forecast_comes_true(rows):
    (scores, y), (target, truth) = rows(2_000, [0.5, 0.5]), rows(4_000, [0.6, 0.4])
    model = bs.ScoreModel().fit(scores[:200], y[:200])
    now = model.adapt(target[:400], drift=0)
    later = {
        ("source_labels", 1_800): bs.ScoreModel().fit(scores, y).adapt(target[:400], drift=0),
        ("target_rows", 3_600): model.adapt(target, drift=0),
        ("audits", 200): model.adapt(
            target[:400], labels=np.where(np.arange(400) < 200, truth[:400], np.nan), drift=0
        ),
    }
    for (more, n), post in later.items():
        # The forecast rests on variances from 100 rows a class, whose roots are good to about 10%.
        width = np.diff(post.summary().loc[1, ["lower", "upper"]])[0]
        assert now.forecast(**{more: n}).loc[1, "forecast"] == pytest.approx(width, rel=0.3)
    assert now.uncertainty().sum(axis=1).tolist() == pytest.approx([1, 1])


def test_a_prior_moves_the_answer_and_its_check_says_so(rows, verdict):
    source, target = rows(300, [0.5, 0.5]), rows(100, [0.5, 0.5])[0]
    plain = bs.ScoreModel().fit(*source).adapt(target)
    pulled = bs.ScoreModel(prior=bs.Prior(target_prevalence={0: 270, 1: 30})).fit(*source).adapt(target)
    assert pulled.summary().loc[1, "upper"] < plain.summary().loc[1, "lower"]
    assert verdict(plain, "prior") and not verdict(pulled, "prior")
    with pytest.raises(bs.InputError, match="sums to 1"):
        bs.ScoreModel(prior=bs.Prior(target_prevalence=[0.9, 0.1])).fit(*source).adapt(target)

"""Many rows take quicker ways than a few do, and must get the answers that a few get from all the draws."""

import numpy as np
import pandas as pd
import pytest

import bayesshift as bs

FEW = 1_000


def table(n, share, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    return pd.DataFrame(rng.normal(size=(n, 4)) + 1.2 * y[:, None]).add_prefix("x"), y * 1


def fitted(case):
    (source, y), target = table(600, 0.5, 0), table(3_000, 0.2, 1)[0]
    if case == "one score":
        return bs.ScoreModel().fit(source.sum(axis=1), y), target.sum(axis=1)
    if case == "recalibrated":
        source, target = np.exp(source), np.exp(target)
    if case == "nearly constant in one class":
        source["x0"] = np.where(y, 5 + 1e-6 * source.x0, source.x0)
        target.iloc[::3, 0] = 5.0
    target.iloc[0, 1] = 1e60
    shared = case in ("shared", "recalibrated")
    model = bs.GaussianModel(covariance="shared" if shared else "per_class")
    model.fit(source, y, confirm="x0")
    assert case != "recalibrated" or model.fit_.evidence.form.rejected
    return model, target


@pytest.mark.parametrize(
    "case", ["shared", "per class", "recalibrated", "nearly constant in one class", "one score"]
)
def test_many_rows_get_the_answers_of_all_the_draws(case):
    model, target = fitted(case)
    post, few = model.adapt(target[1:]), target[:FEW]
    p = post.predict_proba(target)[:FEW]
    assert p == pytest.approx(post.predict_proba(few), abs=2e-4)
    assert p == pytest.approx(post.predict_proba(few), rel=0.02, abs=1e-30)  # for a log loss, or a ranking
    for level in ({}, {"ci_prob": 0.5}):
        assert post.predict_interval(target, **level)[:FEW] == pytest.approx(
            post.predict_interval(few, **level), abs=0.002
        )

    slack = 0.01 if case == "one score" else 0.002  # a table interpolates a chance that moves in steps
    prices = np.random.default_rng(2).lognormal(1, 1, len(target))
    for costs in (
        lambda n: bs.Costs.binary(false_positive=1, false_negative=4),
        lambda n: bs.Costs.binary(false_positive=1, false_negative=prices[:n]),
        lambda n: pd.DataFrame({"act": [3, 0], "review": [0.5, 0.5], "never": [9, 9], "leave": [0, 4]}),
    ):
        quick, whole = post.decide(target, costs(len(target)))[:FEW], post.decide(few, costs(FEW))
        assert (quick.action == whole.action).all()
        assert quick.expected_loss.to_numpy() == pytest.approx(whole.expected_loss, abs=1e-3)
        assert (quick.chance_best - whole.chance_best).abs().round(6).max() <= slack


def test_a_rare_result_among_many_rows_keeps_its_own_answer(rng):
    y = rng.integers(0, 2, 900)
    model = bs.ConfusionModel().fit(np.where(rng.random(900) < 0.3, rng.integers(2, 7, 900), y), y)
    target = np.append(np.arange(7), rng.integers(0, 2, 50_000))
    post, costs = model.adapt(target), bs.Costs.binary(false_positive=1, false_negative=np.ones(len(target)))
    exact = post.predict_proba(target[:7])
    assert post.predict_proba(target)[:7] == pytest.approx(exact, abs=1e-6)
    assert post.decide(target, costs).expected_loss[:7].tolist() == pytest.approx(exact.min(1), abs=1e-5)


def test_known_parameters_stay_exact_under_costs_by_row(rng):
    q = rng.random(3_000)
    post = bs.ScoreModel(trained_prevalence=[0.5, 0.5]).fit(q).adapt(prevalence=[0.5, 0.5])
    found = post.decide(q, bs.Costs.binary(false_positive=1, false_negative=np.ones(len(q))))
    assert found.expected_loss.to_numpy() == pytest.approx(np.minimum(q, 1 - q), abs=1e-12)

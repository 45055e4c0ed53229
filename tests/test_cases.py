"""Published answers, and edges that other tools have got wrong, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesshift as bs

SIGMAS = 4
ROUNDING = 0.0005  # most reference values have three decimals


def assert_posterior(post, mean, ends=(), rounding=ROUNDING):
    """The mean and the 2.5% and 97.5% quantiles of the second class, within Monte Carlo error."""
    draws, ess = post.prevalence.values[..., 1].ravel(), post.draws.diagnostics.ess
    assert abs(draws.mean() - mean) <= SIGMAS * draws.std() / np.sqrt(ess) + rounding
    error = SIGMAS * np.sqrt(0.025 * 0.975 / ess)
    for level, end in zip((0.025, 0.975), ends, strict=False):
        low, high = np.quantile(draws, [level - error, level + error])
        assert low - rounding <= end <= high + rounding


def failed(post):
    return {check.name: check.message for check in post.checks if check.passed is False}


def test_gelman_and_carpenter_2020():
    post = bs.true_prevalence(50, 3330, sensitivity=(103, 122), specificity=(399, 401))
    assert_posterior(post, 0.0104, (0.0013, 0.0189), rounding=0.00005)
    # The ends of a shortest interval are noisy, but what it holds is not.
    draws, ess = post.prevalence.values[..., 1], post.draws.diagnostics.ess
    held = ((draws > 0.0008) & (draws < 0.0183)).mean()
    assert held == pytest.approx(0.95, abs=SIGMAS * np.sqrt(0.05 * 0.95 / ess))
    shortest = post.summary(ci_kind="hdi").loc[1]
    assert (round(shortest.lower, 2), round(shortest.upper, 2)) == (0, 0.02)
    assert not failed(post)


def test_trueprev_with_fixed_rates():
    assert_posterior(bs.true_prevalence(142, 742, sensitivity=0.9, specificity=0.9), 0.115, (0.081, 0.151))


def test_trueprev_with_uniform_rates():
    post = bs.true_prevalence(142, 742, sensitivity="0.6..1", specificity=stats.uniform(0.9, 0.1))
    assert_posterior(post, 0.195, (0.109, 0.299))


def test_no_positives_from_a_perfect_test():
    post = bs.true_prevalence(0, 50, sensitivity=1, specificity=1)
    assert_posterior(post, 1 / 52, (0.0005, 0.070))
    assert post.summary().loc[1, "lower"] == 0 < post.summary().loc[1, "upper"]


def test_fewer_positives_than_the_false_positive_rate():
    post = bs.true_prevalence(4, 150, sensitivity=0.9, specificity=0.9)
    assert_posterior(post, 0.0096, rounding=0.00005)
    assert post.prevalence.min() >= 0
    assert "even for a prevalence of 0" in failed(post)["mixture"]


def test_a_useless_test_returns_the_prior():
    post = bs.true_prevalence(50, 100, sensitivity=0.5, specificity=0.5)
    assert_posterior(post, 0.5, (0.025, 0.975), rounding=0)
    assert "nothing" in failed(post)["separation"]


def test_a_useless_test_leaves_the_audits():
    post = bs.true_prevalence(50, 100, sensitivity=0.5, specificity=0.5, audits=(3, 10))
    assert_posterior(post, 1 / 3, stats.beta(4, 8).interval(0.95), rounding=0)


def test_five_labels_and_seven_target_rows():
    post = bs.ConfusionModel().fit([0, 1, 1, 1, 0], [0, 1, 0, 1, 0]).adapt([0, 0, 1, 1, 1, 0, 1])
    assert_posterior(post, 0.489, (0.031, 0.963))


def test_a_class_that_is_never_predicted_is_reported():
    y = np.repeat(["a", "b", "c"], 40)
    predicted = np.where(np.arange(120) % 10, y, np.roll(y, 40))
    summary = bs.ConfusionModel().fit(predicted, y).adapt(["a"] * 70 + ["b"] * 30).summary()
    assert summary.index.tolist() == ["a", "b", "c"]
    assert summary["naive"].tolist() == pytest.approx([0.7, 0.3, 0])
    assert (summary["upper"] > 0).all()


def test_an_empty_source_class_is_named():
    y = pd.Series(pd.Categorical(["cat"] * 50 + ["dog"] * 50, categories=["cat", "dog", "fox"]))
    with pytest.raises(bs.InputError, match="fox"):
        bs.ConfusionModel().fit(y.astype(str), y)


def test_text_labels_give_the_same_numbers():
    rng, words = np.random.default_rng(0), np.array(["ham", "spam"])
    y, truth = rng.integers(2, size=300), (rng.random(500) < 0.2).astype(int)
    scores, target = rng.normal(2 * y), rng.normal(2 * truth)
    numbers = bs.ScoreModel().fit(scores, y).adapt(target)
    text = bs.ScoreModel().fit(scores, words[y], positive="spam").adapt(target)
    np.testing.assert_allclose(text.summary(), numbers.summary())

    results, found = (scores > 1).astype(int), (target > 1).astype(int)
    numbers = bs.ConfusionModel().fit(results, y).adapt(found)
    text = bs.ConfusionModel().fit(words[results], words[y]).adapt(words[found])
    np.testing.assert_allclose(text.summary(), numbers.summary())


@pytest.fixture(scope="module")
def margins():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    return rng.normal(4 * y - 2, np.sqrt(4)), y  # these are the true log odds


def test_margins_are_not_clipped(margins):
    post = bs.ScoreModel().fit(*margins).adapt(prevalence=[0.5, 0.5])
    p = post.predict_proba([-2.3, 0, 0.4, 1, 5.1])[:, 1]
    assert (np.diff(p) > 0).all()
    lower, upper = post.predict_interval([-2.3, 0.4, 5.1], ci_prob=0.999)[:, 1].T
    assert (lower <= expit([-2.3, 0.4, 5.1])).all() and (expit([-2.3, 0.4, 5.1]) <= upper).all()


def test_scores_beyond_the_sources_range_are_counted(margins):
    scores, y = margins
    model, negatives = bs.ScoreModel().fit(scores, y), scores[y == 0][:700]
    post = model.adapt(np.append(negatives, np.full(300, scores.max() + 50)), drift=0)
    assert post.problem.summary.rows == 1000
    assert post.summary().loc[1, "lower"] > 0.25 > model.adapt(negatives, drift=0).summary().loc[1, "upper"]


def test_training_kept_one_percent_of_negatives():
    scores, expected = np.array([0.5, 0.9, 0, 1]), [0.009901, 0.082569, 0, 1]
    target = np.array([100, 1]) / 101
    p = bs.correct(np.column_stack([1 - scores, scores]), source=[0.5, 0.5], target=target)
    np.testing.assert_allclose(p[:, 1], expected, atol=5e-7)
    post = bs.ScoreModel(trained_prevalence=[0.5, 0.5]).fit(scores).adapt(prevalence=target)
    np.testing.assert_allclose(post.predict_proba(scores)[:, 1], expected, atol=5e-7)


def unshifted(p):
    """A posterior that takes the probabilities p (n, K) as they are."""
    uniform = np.full(p.shape[1], 1 / p.shape[1])
    return bs.ScoreModel(trained_prevalence=uniform).fit(p).adapt(prevalence=uniform)


def test_cost_rows_are_the_truth():
    p, costs = np.array([0.02, 0.08, 0.10, 0.95]), bs.Costs([[0, 1], [10, 0]])
    p = np.column_stack([1 - p, p])
    assert unshifted(p).decide(p, costs)["action"].tolist() == [0, 0, 1, 1]
    assert costs.threshold == pytest.approx(1 / 11)


def test_the_least_likely_class_can_be_the_best_action():
    p, matrix = np.array([[0.5, 0.3, 0.2]]), np.array([[0, 1, 1], [1, 0, 1], [10, 10, 0]])
    post, costs = unshifted(p), bs.Costs(matrix)
    np.testing.assert_allclose(post.predict_proba(p) @ matrix, [[2.3, 2.5, 0.8]])
    decision = post.decide(p, costs).iloc[0]
    assert decision["action"] == 2
    assert decision["expected_loss"] == pytest.approx(0.8)

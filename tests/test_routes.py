"""The quick route against quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import bayesshift as bs


@pytest.mark.parametrize("labels", [30, 2_000])
def test_two_classes_match_quadrature(labels, rows):
    post = bs.ScoreModel().fit(*rows(labels, [0.5, 0.5])).adapt(rows(3_000, [0.8, 0.2])[0], drift=0.1)
    classes, target = post.problem.classes, post.problem.target
    share = np.linspace(0, 1, 20_001)[:, None] * [-1, 1] + [1, 0]
    variance = (share / target.size + share**2 * (1 / classes.size + 0.01)) @ classes.covariance[:, 0, 0]
    weights = softmax(stats.norm.logpdf(target.mean[0, 0], share @ classes.mean[:, 0], np.sqrt(variance)))
    draws = post.draws.batch[:, 1]
    for level in (0.025, 0.5, 0.975):
        below = np.mean(draws <= share[weights.cumsum().searchsorted(level), 1])
        assert abs(below - level) < 4 * np.sqrt(level * (1 - level) / post.draws.diagnostics.ess) + 1e-3


def test_a_few_rows_get_the_exact_mixture():
    model = bs.GaussianModel.from_params(means=[0, 2], covariance=1, prevalence=[0.5, 0.5])
    x, share = np.array([2.5, 1.8, -0.3]), np.linspace(0, 1, 2_001)
    weights = softmax(np.log1p(np.outer(share, np.expm1(2 * x - 2))).sum(1))
    found = model.adapt(x, drift=0).summary().loc[1]
    assert found["mean"] == pytest.approx(weights @ share, abs=4 * found["sd"] / np.sqrt(4_000))


def test_a_rerun_is_the_same_and_another_seed_is_not(rows):
    model, target = bs.ScoreModel().fit(*rows(200, [0.5, 0.5])), rows(100, [0.5, 0.5])[0]
    assert model.adapt(target).prevalence.equals(model.adapt(target).prevalence)
    assert not model.adapt(target).prevalence.equals(model.adapt(target, seed=1).prevalence)


def test_poor_sampling_fails_its_check(rows, verdict):
    post = bs.ScoreModel().fit(*rows(200, [0.5, 0.5])).adapt(rows(100, [0.5, 0.5])[0])
    stuck = replace(post.draws, diagnostics=replace(post.draws.diagnostics, ess=20))
    assert verdict(post, "sampler") and not verdict(replace(post, draws=stuck), "sampler")

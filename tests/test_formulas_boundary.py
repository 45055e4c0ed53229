import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import multivariate_normal, norm

from bayesshift import Costs
from bayesshift.formulas.boundary import (
    linear_rule,
    linear_rule_rate,
    shared_variance_boundary,
    unequal_variance_boundaries,
)
from bayesshift.formulas.costs import risk


def test_the_equal_cost_boundary_moves():
    assert_allclose(shared_variance_boundary([0, 2], 1, [[0.5, 0.5], [0.1, 0.9]]), [1, -0.0986], atol=5e-5)


@pytest.mark.parametrize(
    ("assumed", "boundary", "errors", "cost"),
    [(0.9, 0.5945, [0.2761, 0.0799], 0.1824), (0.5, 1.6931, [0.0452, 0.3795], 0.3596)],
)
def test_worked_risks(assumed, boundary, errors, cost):
    costs, means = Costs.binary(false_positive=4, false_negative=1), [[0], [2]]
    assert shared_variance_boundary([0, 2], 1, assumed, costs.threshold) == pytest.approx(boundary, abs=5e-5)
    acts = linear_rule_rate(*linear_rule(means, [[1]], assumed, costs.threshold), means, [[1]])
    assert_allclose([acts[0], 1 - acts[1]], errors, atol=5e-5)
    assert risk([0.1, 0.9], np.c_[1 - acts, acts], costs.table([0, 1], 1)) == pytest.approx(cost, abs=5e-5)


def test_the_linear_rule_is_the_log_odds_for_every_draw():
    rng = np.random.default_rng(0)
    means, roots, x = rng.normal(size=(4, 2, 3)), rng.normal(size=(4, 3, 6)), rng.normal(size=3)
    covariances = roots @ roots.mT
    slope, intercept = linear_rule(means, covariances, 0.2)
    for d in range(4):
        joint = [multivariate_normal.pdf(x, mean, covariances[d]) for mean in means[d]] * np.array([0.8, 0.2])
        assert expit(slope[d] @ x + intercept[d]) == pytest.approx(joint[1] / joint.sum())


def test_rates_match_simulation_under_any_gaussian():
    slope, mean, covariance = np.array([1, -2]), [0.5, 1], [[2, 0.8], [0.8, 1]]
    acts = np.random.default_rng(0).multivariate_normal(mean, covariance, 100_000) @ slope + 0.7 >= 0
    assert abs(linear_rule_rate(slope, 0.7, mean, covariance) - acts.mean()) < 4 * acts.std() / 100_000**0.5


def test_rules_that_always_or_never_act():
    assert_array_equal(shared_variance_boundary([0, 2], 1, [[1, 0], [0, 1]]), [np.inf, -np.inf])
    assert_array_equal(linear_rule_rate([1], [-np.inf, np.inf], [0], [[1]]), [0, 1])
    assert_array_equal(linear_rule_rate([0], [-1, 0, 1], [0], [[1]]), [0, 1, 1])
    assert np.isfinite(shared_variance_boundary([0, 2], 1, 1e-300))


def test_unequal_variances():
    variances = np.array([[1, 4], [4, 1]])
    edges = unequal_variance_boundaries([0, 2], variances, 0.3, 0.4)
    negative, positive = (norm.pdf(edges, mean, np.sqrt(variances[:, [k]])) for k, mean in enumerate([0, 2]))
    assert_allclose(0.3 * positive / (0.3 * positive + 0.7 * negative), 0.4)
    assert (edges[:, 0] < edges[:, 1]).all()
    assert np.isnan(unequal_variance_boundaries([0, 0.1], [1, 4], 0.99)).all()
    assert_allclose(unequal_variance_boundaries([0, 2], [1, 1], 0.9), [-np.inf, -0.0986], atol=5e-5)

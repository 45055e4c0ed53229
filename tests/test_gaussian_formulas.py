"""The NumPy posterior of Gaussian classes, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayesshift.formulas.gaussian import ClassPosterior, ClassPrior, Statistics, Units, inverse_root

S = 20_000


def fitted(seed=0, n=30, d=3, n_classes=2, shared=True, **prior):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    rows = (rng.normal(size=(n, d)) + y[:, None]) @ (np.eye(d) + 0.3)
    statistics = Statistics.of(rows, y, n_classes, None, shared=shared)
    return ClassPosterior(statistics, ClassPrior.of(statistics, **prior)), rows, y


def draw(posterior, size=S):
    rng = np.random.default_rng(1)
    return posterior.draw(rng.standard_normal((size, posterior.n_normals)), rng)


def assert_mean(draws, expected):
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - expected) <= 4.5 * error + 1e-12)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.integers(4, 30), st.integers(1, 20), st.integers(2, 4), st.booleans())
def test_densities_are_scipys_and_ratios_differ_by_a_constant(seed, n, d, n_classes, shared):
    posterior, rows, _ = fitted(seed, n, d, n_classes, shared)
    drawn = draw(posterior, 2)
    covariances = np.linalg.inv(drawn.roots @ drawn.roots.mT)
    density = drawn.log_density(rows)
    expected = stats.multivariate_normal(drawn.means[1, -1], covariances[1, -1]).logpdf(rows)
    np.testing.assert_allclose(density[1, :, -1], expected)
    np.testing.assert_allclose(np.diff(drawn.scorer()(rows)), np.diff(density), atol=1e-7)
    np.testing.assert_allclose(inverse_root(covariances), drawn.roots, atol=1e-7)


@pytest.mark.parametrize("shared", [True, False])
def test_exact_draws_have_the_normal_wishart_moments(shared):
    posterior, rows, y = fitted(shared=shared, covariance=2 * np.eye(3), worth=4.0)
    own = [0, 1] if shared else [0]
    scatter = sum(14 * np.cov(rows[y == k].T) for k in own)
    covariance = (4 * 2 * np.eye(3) + scatter) / (4 + 14 * len(own))
    drawn = draw(posterior)
    assert_mean(np.linalg.inv(drawn.roots @ drawn.roots.mT)[:, 0], covariance)
    gaps = drawn.means[:, 0] - rows[y == 0].mean(axis=0)
    assert_mean(gaps, 0)
    assert_mean(gaps[:, :, None] * gaps[:, None], covariance / 15)


@pytest.mark.parametrize("shared", [True, False])
def test_the_classifier_is_the_mean_of_the_drawn_log_ratios(shared):
    posterior, rows, _ = fitted(n=25, shared=shared)
    assert_mean(np.diff(draw(posterior).scorer()(rows[:4])), np.diff(posterior.classifier(rows[:4])))


@pytest.mark.parametrize("shared", [True, False])
def test_gibbs_draws_match_quadrature_under_an_informative_prior(shared):
    prior = {"mean": np.array([[1.0], [0.0]]), "mean_sd": 0.5, "covariance": np.eye(1), "worth": 3.0}
    posterior, rows, y = fitted(n=10, d=1, shared=shared, **prior)
    assert not posterior.conjugate
    grid = np.meshgrid(np.linspace(-3, 4, 200), np.linspace(-3, 4, 200), indexing="ij")
    squares = [((rows[y == k] - grid[k].ravel()) ** 2).sum(axis=0) for k in (0, 1)]
    # With the precision integrated out, a covariance that n rows share leaves (3 + squares)^-((5 + n) / 2).
    weight = (3 + sum(squares)) ** -7.5 if shared else ((3 + squares[0]) * (3 + squares[1])) ** -5
    weight = weight * (stats.norm.pdf(grid[0], 1, 0.5) * stats.norm.pdf(grid[1], 0, 0.5)).ravel()
    means = draw(posterior).means[..., 0]
    for power in (1, 2):
        assert_mean(means**power, [np.average(g.ravel() ** power, weights=weight) for g in grid])


def test_the_prior_draws_its_stated_mean_and_covariance():
    covariance = np.array([[2.0, 1.0], [1.0, 3.0]])
    prior = fitted(d=2, mean=5.0, mean_sd=0.1, covariance=covariance, worth=12.0)[0].prior
    drawn = prior.draw(S, np.random.default_rng(0))
    assert_mean(drawn.means, 5)
    assert_mean(np.linalg.inv(drawn.roots @ drawn.roots.mT)[:, 0], covariance)


def test_weights_have_no_scale_and_a_zero_removes_a_row():
    _, rows, y = fitted()
    weighted = Statistics.of(rows, y, 2, 1e-200 * (np.arange(30) < 20), shared=False)
    plain = Statistics.of(rows[:20], y[:20], 2, None, shared=False)
    for name in ("counts", "means", "scatter"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(plain, name))


@settings(derandomize=True, deadline=None)
@given(st.integers(-250, 250), st.floats(-1e3, 1e3))
def test_standard_units_ignore_scale_and_origin_and_drop_constants(power, origin):
    rows = np.column_stack([np.random.default_rng(0).normal(size=9), np.full(9, 0.1)])
    moved = (rows + origin) * 10.0**power
    units = Units.of(moved)
    np.testing.assert_allclose(units.standard(moved), stats.zscore(rows[:, :1]), atol=1e-9)
    np.testing.assert_allclose(units.original(units.standard(moved)), moved)

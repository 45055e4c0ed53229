import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import bayesshift as bs
from bayesshift.formulas.em import maximise

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def scores(prevalence, n, separation=2.0, seed=0):
    """Probabilities, calibrated at a uniform prevalence, of rows from Gaussian classes."""
    rng = np.random.default_rng(seed)
    k = len(prevalence)
    x = rng.normal(size=(n, k)) + separation * np.eye(k)[rng.choice(k, n, p=prevalence)]
    return softmax(separation * x, axis=1)


def plain_em(q, source, steps):
    pi = source
    for _ in range(steps):
        pi = pi * ((1 / (q @ (pi / source))) @ q) / source / len(q)
    return pi


@st.composite
def problems(draw):
    k, n = draw(st.integers(2, 12)), draw(st.sampled_from([1, 3, 30, 300]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    separation = draw(st.sampled_from([0.01, 0.5, 2, 8, 40]))
    q = scores(rng.dirichlet(np.full(k, 0.3)), n, separation, rng)
    return q, rng.dirichlet(np.full(k, 2.0))


def test_reaches_the_fixed_point_of_plain_em():
    q, source = scores([0.6, 0.3, 0.1], 500), np.full(3, 1 / 3)
    fit = bs.em(q, source=source)
    assert fit.converged
    assert_allclose(fit.prevalence, plain_em(q, source, 500), atol=1e-7)
    assert_allclose(bs.correct(q, source=source, target=fit.prevalence).mean(0), fit.prevalence, atol=1e-8)
    assert fit.log_likelihood == pytest.approx(np.log(q @ (fit.prevalence / source)).sum())


def test_certain_rows_are_counted():
    q = np.eye(4)[[0] * 6 + [1] * 3 + [2]]
    fit = bs.em(q, source=[1, 2, 3, 4])
    assert_allclose(fit.prevalence, [0.6, 0.3, 0.1, 0], atol=1e-8)
    mode = bs.em(q, source=[1, 2, 3, 4], prior=[1, 2, 3, 8])
    assert_allclose(mode.prevalence, np.array([6, 4, 3, 7]) / 20, atol=1e-8)
    assert mode.log_likelihood == pytest.approx(np.log(q @ (mode.prevalence / [0.1, 0.2, 0.3, 0.4])).sum())


def test_an_edge_is_reached_exactly():
    assert_array_equal(bs.em([0.49, 0.5, 0.48], source=0.5).prevalence, [1, 0])


def test_useless_scores_leave_the_source_prevalence():
    fit = bs.em([0.3] * 5, source=0.3)
    assert_allclose(fit.prevalence, [0.7, 0.3])
    assert fit.log_likelihood == pytest.approx(0)


def test_tiny_probabilities_and_prevalences():
    fit = bs.em([1e-300, 0, 1, 1e-100], source=1e-300)
    assert fit.converged
    assert_allclose(fit.prevalence, [1 / 3, 2 / 3], atol=1e-7)


def test_a_large_target_finds_a_class_with_one_row():
    q = np.c_[scores([0.2, 0.8], 200_000), np.zeros(200_000)]
    q[123] = [0, 0, 1]
    fit = bs.em(q, source=[1, 1, 1])
    assert fit.converged
    assert fit.prevalence[2] == pytest.approx(1 / 200_000, rel=1e-3)


def test_stopping_early_is_reported():
    fit = bs.em(scores([0.9, 0.07, 0.03], 500), source=[1, 1, 1], max_iter=1)
    assert (fit.converged, fit.n_iter) == (False, 1)


def test_weights_repeat_rows_and_have_no_scale():
    q, weights = scores([0.3, 0.7], 40), np.arange(40) % 4
    repeated = bs.em(q.repeat(weights, axis=0), source=0.5).prevalence
    assert_allclose(bs.em(q, source=0.5, weights=weights).prevalence, repeated, atol=1e-7)
    small, large = (bs.em(q, source=0.5, prior=5, weights=weights * scale) for scale in (1e-9, 1e9))
    assert_allclose(small.prevalence, large.prevalence)
    counted = maximise(q, weights.astype(float), prior=5).prevalence
    assert_allclose(counted, maximise(q.repeat(weights, axis=0), prior=5).prevalence, atol=1e-7)


def test_draws_of_the_source_prevalence():
    q, sources = scores([0.3, 0.7], 100), [[0.5, 0.5], [0.4, 0.6], [0.6, 0.4]]
    fit = bs.em(q, source=sources)
    assert_allclose(fit.prevalence, [bs.em(q, source=source).prevalence for source in sources])
    assert fit.log_likelihood.shape == (3,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q_target": []}, "at least one target row"),
        ({"q_target": [0.2, np.nan]}, "holds nan"),
        ({"q_target": [[0.2, 0.3]]}, "sums to 0.5"),
        ({"source": [1, 1, 1]}, "number of classes differs"),
        ({"source": 1}, "class 0 is 0"),
        ({"prior": 0.5}, "no mode"),
        ({"prior": [1, 1, 1]}, "each of 2 classes"),
        ({"weights": [1]}, "each of the 2 rows"),
        ({"weights": [1, -1]}, "from -1 to 1"),
        ({"tol": 0}, "must both be positive"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(bs.InputError, match=message):
        bs.em(**{"q_target": [0.2, 0.7], "source": 0.5} | change)


@seeded
@given(problems())
def test_no_step_lowers_the_likelihood(problem):
    q, source = problem
    path = [0, *(bs.em(q, source=source, max_iter=steps).log_likelihood for steps in range(1, 7))]
    assert np.diff(path).min() > -1e-9


@seeded
@given(problems())
def test_converges_at_least_as_high_as_plain_em(problem):
    q, source = problem
    fit = bs.em(q, source=source)
    assert fit.converged
    assert fit.prevalence.min() >= 0
    assert fit.prevalence.sum() == pytest.approx(1)
    assert fit.log_likelihood >= np.log(q @ (plain_em(q, source, 300) / source)).sum() - 1e-8 * len(q)

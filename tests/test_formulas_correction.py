import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from scipy.stats import norm

import bayesshift as bs
from bayesshift.formulas.correction import correct_log_scores, correct_odds, intercept_adjustment, reweight

seeded = settings(derandomize=True, deadline=None, max_examples=100)


@st.composite
def simplexes(draw, entries):
    """Three vectors of shares, of one length."""
    shape = (3, draw(st.integers(2, 6)))
    values = draw(arrays(float, shape, elements=entries).filter(lambda x: x.any(axis=1).all()))
    return values / values.sum(axis=1, keepdims=True)


def test_worked_gaussian_case():
    q = norm.pdf(1.5, 2) / (norm.pdf(1.5, 0) + norm.pdf(1.5, 2))
    assert bs.correct(q, source=[0.5, 0.5], target=[0.1, 0.9]) == pytest.approx(0.9607, abs=5e-5)


def test_worked_three_class_case():
    p = bs.correct([0.2, 0.3, 0.5], source=np.exp([0.8, -0.1, 0]), target=[1, 1, 1])
    assert_allclose(p, [0.0975, 0.3598, 0.5426], atol=5e-5)


def test_training_that_kept_one_negative_in_a_hundred():
    p = bs.correct([0.5, 0.9, 0, 1], source=0.5, target=[100, 1])
    assert_allclose(p[:2], [0.009901, 0.082569], atol=5e-7)
    assert_array_equal(p[2:], [0, 1])


def test_shapes_alone_decide_how_q_is_read():
    assert_allclose(bs.correct([0.5, 0.5], source=[0.5, 0.5], target=0.1), [0.9, 0.1])
    assert_allclose(bs.correct([0.5, 0.5], source=0.5, target=0.1), [0.1, 0.1])
    assert_allclose(bs.correct([[0.5, 0.5]], source=0.5, target=0.1), [[0.9, 0.1]])
    assert_allclose(bs.correct(pd.Series([0.5] * 3), source=[0.5, 0.5], target=0.1), [0.1] * 3)
    assert bs.correct(np.empty((0, 2)), source=0.5, target=0.1).shape == (0, 2)


@pytest.mark.parametrize("k", [2, 5])
def test_draws_broadcast(k):
    rng = np.random.default_rng(0)
    q, source, draws = (rng.dirichlet(np.ones(k), size) for size in (7, None, (4, 1)))
    p = bs.correct(q, source=source, target=draws)
    assert p.shape == (4, 7, k)
    assert_allclose(p, softmax(np.log(q * draws / source), axis=-1))


def test_edges():
    assert_array_equal(bs.correct([0.2, 0.3, 0.5], source=[1, 1, 1], target=[1, 0, 0]), [1, 0, 0])
    assert_allclose(bs.correct([0, 0, 1], source=[1, 1, 1], target=[0.3, 0.7, 0]), [0.3, 0.7, 0])
    assert bs.correct(1e-300, source=1e-300, target=0.5) == pytest.approx(0.5)
    assert_allclose(bs.correct(1e-300, source=0.5, target=0.9), 9e-300)


@pytest.mark.parametrize("k", [2, 3])
def test_reweight_takes_log_ratios_of_any_size(k):
    prevalence = np.arange(1, k + 1) / np.arange(1, k + 1).sum()
    log_ratio = np.arange(k) + np.array([[-5000], [-720], [0], [709], [5000]])
    assert_allclose(reweight(log_ratio, prevalence), softmax(log_ratio + np.log(prevalence), axis=1))
    assert_array_equal(reweight(np.where(np.eye(k), np.inf, 0), prevalence), np.eye(k))
    assert_array_equal(reweight(np.where(np.eye(k), np.inf, 0)[0], np.eye(k)[1]), np.eye(k)[1])


def test_log_scores_keep_what_a_float_cannot():
    log_p = correct_log_scores([0, -2000], source=0.5, target=0.9)
    assert_allclose(log_p, [0, -2000 + np.log(9)])


def test_odds_and_intercept_agree_with_the_correction():
    q = np.array([0.01, 0.4, 0.99])
    p = bs.correct(q, source=0.3, target=0.8)
    assert_allclose(correct_odds(q / (1 - q), source=0.3, target=0.8), p / (1 - p))
    assert_allclose(expit(logit(q) + np.diff(intercept_adjustment(source=0.3, target=0.8))), p)
    assert_array_equal(correct_odds([0, 1, np.inf], source=0.3, target=0), 0)
    assert_array_equal(correct_odds([0, np.inf], source=0.3, target=0.8), [0, np.inf])


@pytest.mark.parametrize(
    ("q", "source", "target", "message"),
    [
        (0.5, 0, 0.5, "class 1 is 0"),
        ([0.2, 0.3, 0.5], [50, 50, 0], [1, 1, 1], "class 2 is 0"),
        ([-2.3, 0.4, 5.1], 0.5, 0.5, "holds -2.3"),
        ([0.5, np.nan, 0.1], 0.5, 0.5, "holds nan"),
        ([0.5, 0.9], [0.5, 0.5], 0.1, "sums to 1.4.*source as one number"),
        (0.5, 0.5, 20, "target=20"),
        (0.5, 0.5, [0.1, 0.2], "target sums to 0.3"),
        (0.5, 0.5, [-1, 2], "target holds -1"),
        ([[0.5, 0.5]], [1, 1, 1], 0.5, "number of classes differs"),
        ([[0.5, 0.5]] * 3, 0.5, [[0.5, 0.5]] * 4, r"\(draws, 1, classes\)"),
        ("high", 0.5, 0.5, "q must be a number"),
    ],
)
def test_mistakes_are_named(q, source, target, message):
    with pytest.raises(bs.InputError, match=message):
        bs.correct(q, source=source, target=target)


@seeded
@given(simplexes(st.sampled_from([0, 1e-300, 1e-17, 1]) | st.floats(1e-3, 1)))
def test_probabilities_sum_to_one(shares):
    q, source, target = shares
    source = np.maximum(source, 1e-300)
    p = bs.correct(q, source=source, target=target)
    assert p.sum() == pytest.approx(1)
    assert (p >= 0).all()
    assert not p[target == 0].any()
    with np.errstate(divide="ignore"):
        assert_allclose(np.exp(correct_log_scores(np.log(q), source=source, target=target)), p, atol=1e-12)


@seeded
@given(simplexes(st.floats(1e-30, 1)))
def test_there_and_back_is_the_identity(shares):
    q, source, target = shares
    there = bs.correct(q, source=source, target=target)
    assert_allclose(bs.correct(there, source=target, target=source), q, rtol=1e-9)

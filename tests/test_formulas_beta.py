import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

import bayesshift as bs
from bayesshift import BetaFamily
from bayesshift.formulas.beta import split_density

FAMILY = BetaFamily(1.4, 5.6)
COSTS = bs.Costs.binary(false_positive=4, false_negative=1)
seeded = settings(derandomize=True, deadline=None, max_examples=50)


def test_worked_case():
    assert_allclose([FAMILY.prevalence, FAMILY.crossing], 0.2)
    assert_allclose(FAMILY.class_means, [0.175, 0.3])
    assert_allclose([FAMILY.negative.mean(), FAMILY.positive.mean()], [0.175, 0.3])
    assert FAMILY.positive.pdf(0.2) == pytest.approx(FAMILY.negative.pdf(0.2))


@seeded
@given(st.floats(0.01, 500), st.floats(0.01, 500))
def test_the_classes_balance_and_the_scores_are_calibrated(a, b):
    family = BetaFamily(a, b)
    assert family.mean_score() == pytest.approx(family.prevalence)
    p = family.prevalence * np.array([0.9, 1])
    assert_allclose(family.prevalence * family.positive.pdf(p) / family.overall.pdf(p), p, rtol=1e-8)
    assert_allclose(family.calibration(p), p)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (1.4, 5.6), (0.3, 0.9), (40, 15)])
def test_auc_is_the_area_under_the_roc(a, b):
    family = BetaFamily(a, b)
    assert family.auc == pytest.approx(quad(lambda rate: family.roc(rate)[1], 0, 1)[0], abs=1e-7)
    assert family.auc == pytest.approx(family.positive.expect(family.negative.cdf), abs=1e-7)


def test_one_parameter_runs_from_perfect_to_constant():
    family = FAMILY.scaled([0, 0.1, 1, 10, np.inf])
    assert_allclose(family.prevalence, 0.2)
    assert (np.diff(family.auc) < 0).all()
    assert_allclose(family.auc[[0, -1]], [1, 0.5], atol=1e-5)
    assert_allclose(family.class_means[[0, -1]], [[0, 1], [0.2, 0.2]], atol=1e-9)
    assert_allclose(family.roc([0.25, 0.5])[1][[0, -1]], [[1, 1], [0.25, 0.5]], atol=1e-5)
    assert_allclose(family.risk(COSTS, 0.6)[[0, -1]], [0, 0.6], atol=1e-9)


@seeded
@given(st.floats(0.001, 0.999), st.floats(0.5, 1))
def test_from_auc(prevalence, auc):
    family = BetaFamily.from_auc(prevalence=prevalence, auc=auc)
    assert_allclose([family.prevalence, family.auc], [prevalence, auc], atol=2e-5)


def test_error_rates_and_risk_after_a_shift_match_simulation():
    n = 200_000
    scores, labels = FAMILY.sample(n, prevalence=0.7)
    adapted = bs.correct(scores, source=0.2, target=0.7) >= COSTS.threshold
    assert_array_equal(adapted, scores >= FAMILY.best_cut(COSTS, 0.7))
    for acts, cut in ((adapted, None), (scores >= COSTS.threshold, COSTS.threshold)):
        paid = COSTS.table([0, 1], 1)[labels, acts.astype(int)]
        assert abs(FAMILY.risk(COSTS, 0.7, cut) - paid.mean()) < 4 * paid.std() / n**0.5
    assert FAMILY.risk(COSTS, 0.7) <= FAMILY.risk(COSTS, 0.7, np.linspace(0, 1, 101)).min()
    assert abs(FAMILY.mean_score(0.7) - scores.mean()) < 4 * scores.std() / n**0.5


def test_draws_broadcast():
    family = BetaFamily([[1.4], [2.0], [3.0]], [5.6, 1.0])
    assert family.roc()[1].shape == (3, 2, 201)
    assert_allclose(family.roc()[1][0, 0], FAMILY.roc()[1])
    assert family.risk(COSTS, 0.7)[0, 0] == pytest.approx(FAMILY.risk(COSTS, 0.7))
    assert family.sample(5)[0].shape == (3, 2, 5)


def test_edges():
    assert_array_equal(FAMILY.risk(COSTS, [0, 1]), 0)
    assert_array_equal(FAMILY.calibration([0, 1], 0.9), [0, 1])
    assert_array_equal(FAMILY.error_rates([0, 1]), [[1, 0], [0, 1]])
    assert BetaFamily(1e-300, 1e-300).auc == pytest.approx(1)
    assert_allclose(BetaFamily(1e-300, 1).calibration(1e-300, 0.5), 0.5)


def test_the_general_split_gives_the_beta_classes():
    centres = (np.arange(2000) + 0.5) / 2000
    split = split_density(centres, FAMILY.overall.pdf(centres))
    assert split.prevalence == pytest.approx(0.2, abs=1e-4)
    assert_allclose(split.positive, FAMILY.positive.pdf(centres), rtol=1e-3)
    assert_allclose(split.negative, FAMILY.negative.pdf(centres), rtol=1e-3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: BetaFamily(0, 1), "a=0"),
        (lambda: BetaFamily([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: BetaFamily.from_auc(prevalence=0.2, auc=0.4), "worse than chance"),
        (lambda: BetaFamily.from_auc(prevalence=0, auc=0.8), "leaves one class"),
        (lambda: FAMILY.scaled(-1), "concentration=-7"),
        (lambda: FAMILY.risk(COSTS, 20), "prevalence holds 20"),
        (lambda: FAMILY.risk([[0, 1], [1, 0]]), "costs is a list"),
        (lambda: FAMILY.sample(2.5), "n=2.5"),
        (lambda: split_density([0.2, 0.4], [1]), "for each score"),
        (lambda: split_density([0, 0.5], [1, 0]), "one class empty"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(bs.InputError, match=message):
        mistake()

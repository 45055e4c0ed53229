"""Distributions as priors on Gaussian classes, and the prior draws of each kind of evidence."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayesshift as bs
from bayesshift.evidence.gaussian_input import DRAWS

ERROR = 5 / np.sqrt(DRAWS)  # of a matched mean, in deviations


def test_conjugate_families_are_read_exactly_and_saved(rows, tmp_path):
    prior = bs.Prior(mean=pm.Normal.dist([0, 2], 0.5), covariance=pm.InverseGamma.dist(6, 10))
    assert (prior.mean, prior.mean_sd) == ([0, 2], [0.5, 0.5])
    assert (prior.covariance, prior.covariance_df) == pytest.approx((2, 10))
    bs.GaussianModel(prior=prior).fit(*rows(100, [0.5, 0.5])).save(tmp_path / "model.nc")
    post = bs.load(tmp_path / "model.nc").adapt()
    drawn = post.evidence.prior_parameters(post.draws)
    assert (
        stats.kstest(drawn["class_covariance"].values.ravel(), stats.invgamma(6, scale=10).cdf).pvalue > 1e-5
    )
    assert stats.kstest(drawn["class_mean"].values[:, 1, 0], stats.norm(2, 0.5).cdf).pvalue > 1e-5


def test_a_distribution_that_converts_as_preliz_does_leaves_an_open_model_alone():
    with pm.Model() as model:
        prior = bs.Prior(mean=SimpleNamespace(to_pymc=lambda name: pm.Normal(name, 1, 2)))
    assert (prior.mean, prior.mean_sd, model.free_RVs) == (1, 2, [])


def test_other_families_are_matched_by_their_moments():
    prior = bs.Prior(mean={"well": pm.Uniform.dist(-3, 3), "ill": pm.Normal.dist(pm.Normal.dist(2, 3), 4)})
    assert prior.mean == pytest.approx({"well": 0, "ill": 2}, abs=5 * ERROR)
    assert prior.mean_sd == pytest.approx({"well": np.sqrt(3), "ill": 5}, rel=ERROR)
    prior = bs.Prior(mean=0, mean_sd=pm.HalfNormal.dist(2), covariance=1, covariance_df=pm.Poisson.dist(30))
    assert (prior.mean_sd, prior.covariance_df) == pytest.approx((2, 30), rel=ERROR)
    prior = bs.Prior(covariance=pm.LogNormal.dist(1, 0.4))
    half = prior.covariance_df / 2
    matched = stats.invgamma(1 + half, scale=half * prior.covariance)
    mean, square = matched.expect(np.log), matched.expect(lambda v: np.log(v) ** 2)
    assert (mean, np.sqrt(square - mean**2)) == pytest.approx((1, 0.4), abs=0.4 * ERROR)


def test_a_distribution_of_matrices_keeps_its_correlations():
    covariance = np.array(
        bs.Prior(covariance=pm.Wishart.dist(20, np.array([[4, 1], [1, 1]]) / 20)).covariance
    )
    assert covariance[0, 1] / np.sqrt(covariance.diagonal().prod()) == pytest.approx(0.5, abs=ERROR)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mean": pm.Normal.dist(), "mean_sd": 1}, "leave out mean_sd"),
        ({"covariance": pm.HalfNormal.dist(), "covariance_df": 3}, "leave out covariance_df"),
        ({"mean": [0, pm.Normal.dist()]}, "mixes"),
        ({"mean": pm.Cauchy.dist(0, 1)}, "tails"),
        ({"mean": pm.Flat.dist()}, "proper"),
        ({"covariance": pm.Normal.dist()}, "below 0"),
    ],
)
def test_distributions_that_cannot_be_priors_are_refused(fields, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Prior(**fields)


@pytest.mark.parametrize(
    "model",
    [
        bs.GaussianModel(),
        bs.GaussianModel("per_class"),
        bs.ScoreModel(),
        bs.BetaModel(),
        bs.ClassifierModel(),
    ],
    ids=repr,
)
def test_every_parameter_has_prior_draws_that_are_wider(model, rows):
    x, y = rows(300, [0.5, 0.5])
    post = model.fit(expit(2 * x - 2), y).adapt(draws=400)
    after, before = post.evidence.parameters(post.draws), post.evidence.prior_parameters(post.draws)
    assert after and before.keys() == after.keys()
    for name, variable in after.items():
        assert (before[name].values.shape, before[name].dims) == (variable.values.shape, variable.dims)
        assert stats.iqr(before[name].values, axis=0).sum() > stats.iqr(variable.values, axis=0).sum()

"""`bs.sample`: the quick route on models whose posteriors are known, and on users' extensions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

import bayesshift as bs
from bayesshift.parts import log_ratios
from bayesshift.sampling.backend import pm, pt
from bayesshift.sampling.proposal import Proposal


def flat(tree, name):
    values = tree["posterior"][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


@pytest.mark.parametrize(
    ("k", "route"), [(2, "importance sampling"), (6, "importance sampling"), (26, "Markov chains")]
)
def test_a_dirichlet_with_most_classes_absent_is_drawn_right(k, route):
    counts = np.where(np.arange(k) < max(k // 4, 1), 200, 0)
    with pm.Model() as model:
        pm.Multinomial("seen", counts.sum(), share := pm.Dirichlet("share", np.full(k, 0.3)), observed=counts)
    share.tag.starts = np.random.default_rng(0).dirichlet(0.2 + counts / 5, 800)
    tree = bs.sample(model)
    exact, ess = (
        stats.beta(counts + 0.3, counts.sum() - counts + 0.3 * (k - 1)),
        tree["posterior"].attrs["ess"],
    )
    assert tree["posterior"].attrs["route"] == route and ess > 400
    for level in (0.05, 0.5, 0.95):
        below = (flat(tree, "share") < exact.ppf(level)).mean(0)
        assert np.abs(below - level).max() < 4.5 * np.sqrt(level * (1 - level) / ess)


def test_an_extension_needs_no_compiling_and_comes_back(rows, monkeypatch):
    monkeypatch.setattr("bayesshift.sampling.nuts.sample", None)
    model, target = bs.ScoreModel().fit(*rows(200, [0.7, 0.3])), rows(300, [0.5, 0.5])[0]
    with model.pymc_model(target) as extended:
        caught = pm.Beta("caught", 75, 25)
        pm.Binomial("registry", 200, caught * extended["target_prevalence"][1], observed=70)
    post, before = (
        model.from_idata(bs.sample(extended)),
        model.adapt(target, draws=20_000).draws.prevalence[:, 1],
    )
    weights = stats.binom.pmf(70, 200, before * stats.beta(75, 25).rvs(len(before), random_state=0))
    found = post.summary().loc[1]
    assert abs(found["mean"] - np.average(before, weights=weights)) < 5 * found.sd / np.sqrt(
        post.draws.diagnostics.ess
    )
    assert found.sd < before.std() and post.idata.posterior["caught"].shape == (4, 1_000)


def test_two_models_fit_in_one(rows):
    model = bs.ScoreModel().fit(*rows(400, [0.5, 0.5]))
    with pm.Model() as both:
        for name, share in {"north": 0.2, "south": 0.7}.items():
            with pm.Model(name):
                model.pymc_model(rows(1_000, [1 - share, share])[0], drift=0)
        pm.Deterministic("gap", both["south::target_prevalence"][1] - both["north::target_prevalence"][1])
    gap = flat(bs.sample(both), "gap")
    assert abs(gap.mean() - 0.5) < 4 * gap.std() < 0.25


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1, 4), st.integers(0, 2**32))
def test_a_proposals_density_is_that_of_its_draws(dim, seed):
    rng = np.random.default_rng(seed)
    cloud = rng.gumbel(size=(2_000, dim)) @ (np.eye(dim) + 0.3)
    proposal = Proposal.fit(cloud, np.full(2_000, 1 / 2_000), 2_000)
    points, log_q = proposal.draw(20_000, rng)
    np.testing.assert_allclose(proposal.whiten(points)[1], log_q, atol=1e-6)
    weights = np.exp(stats.multivariate_normal(cloud.mean(0), np.cov(cloud.T) / 4).logpdf(points) - log_q)
    assert abs(weights.mean() - 1) < 4.5 * weights.std() / np.sqrt(len(points))


def test_the_logistic_students_density_is_that_of_its_draws(rng):
    centre, variance = np.log([0.5, 0.3, 0.2]), np.array([0.2, 0.5, 1.0])
    flat_shares = rng.dirichlet(np.ones(3), 100_000)
    density = log_ratios.log_density(pt.as_tensor(flat_shares), centre, variance, 5).eval(mode="FAST_COMPILE")
    assert np.exp(density).mean() / 2 == pytest.approx(1, abs=0.02)
    drawn = log_ratios.draw(centre, variance, 5, rng, (100_000,))
    np.testing.assert_allclose(softmax(density) @ flat_shares, drawn.mean(0), atol=0.005)


def test_mistakes_are_named():
    with pm.Model() as model:
        pm.Bernoulli("coin", 0.5)
    for given_model, options, words in [
        (model, {}, "discrete"),
        (3, {}, "pm.Model"),
        (model, {"sampler": "hmc"}, "'nuts'"),
    ]:
        with pytest.raises(bs.InputError, match=words):
            bs.sample(given_model, **options)

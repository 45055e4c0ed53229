"""The PyMC side of GaussianModel. Compiling is slow, so most tests evaluate densities in Python."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import bayesshift as bs
from bayesshift.sampling import nuts
from bayesshift.sampling.backend import pm


def line(n, share, seed):
    y = (np.arange(n) < n * share).astype(int)
    return np.random.default_rng(seed).normal(4 * y - 2), y


def form(post):
    return next(check for check in post.checks if check.name == "gaussian_form")


def evaluate(model, outputs, point):
    outputs = model.replace_rvs_by_values(outputs)
    return model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE")(
        point
    )


@pytest.mark.parametrize(("kind", "n_classes"), [("shared", 2), ("shared", 3), ("per_class", 3)])
def test_the_joint_density_is_the_textbook_one(kind, n_classes):
    rng, d = np.random.default_rng(0), 3
    y = np.arange(30) % n_classes
    mix = np.array([[1, 0.5, 0], [0, 20, 3], [0, 0, 0.1]])
    X, target = (rng.normal(size=(30, d)) + y[:, None]) @ mix, rng.normal(size=(20, d)) @ mix
    mean, sd, covariance = rng.normal(size=(n_classes, d)), np.array([1, 30, 2]), mix.T @ mix + np.eye(d)
    prior = bs.Prior(mean=mean, mean_sd=sd, covariance=covariance, covariance_df=2.5, target_prevalence=3)
    model = bs.GaussianModel(kind, prior=prior).fit(X, y).pymc_model(target, method="joint")
    names = ["class_mean", "class_covariance", "source_prevalence", "target_prevalence", "white_diagonal"]

    def gap():
        point = {name: rng.normal(0, 0.3, value.shape) for name, value in model.initial_point().items()}
        logp, means, spread, source, share, squares = evaluate(
            model, [model.logp(jacobian=False), *(model[name] for name in names)], point
        )
        spread = spread.reshape(-1, d, d)
        classes = [stats.multivariate_normal(means[k], spread[k % len(spread)]) for k in range(n_classes)]
        wishart = stats.wishart(d + 1 + 2.5, np.linalg.inv(2.5 * covariance))
        return logp - (
            stats.norm.logpdf(means, mean, sd).sum()
            + sum(wishart.logpdf(np.linalg.inv(own)) for own in spread)
            + (np.log(squares) @ np.arange(d)[::-1]).sum() / 2  # the Jacobian of Bartlett's decomposition
            + stats.dirichlet.logpdf(share, [3] * n_classes)
            + sum(np.log(source[k]) + classes[k].logpdf(row) for row, k in zip(X, y, strict=True))
            + special.logsumexp([c.logpdf(target) for c in classes], b=share[:, None], axis=0).sum()
        )

    assert gap() == pytest.approx(gap(), abs=1e-6)


def test_known_classes_leave_only_the_mixture_likelihood():
    x = line(50, 0.2, 0)[0]
    model = bs.GaussianModel.from_params([-2, 2], 1, [0.5, 0.5]).pymc_model(x, method="joint")

    def gap(value):
        outputs = [model.logp(jacobian=False), model["target_prevalence"]]
        logp, share = evaluate(model, outputs, {"target_prevalence_simplex__": np.array([value])})
        return logp - np.log(stats.norm.pdf(x[:, None], [-2, 2]) @ share).sum()

    assert gap(-1.0) == pytest.approx(gap(0.5))


def test_the_moments_model_holds_the_priors_on_means_and_covariances():
    prior = bs.Prior(mean=[-5, 5], mean_sd=0.5, covariance=3, covariance_df=20)
    model = bs.GaussianModel(prior=prior).fit(*line(100, 0.5, 0)).pymc_model(line(50, 0.2, 1)[0])
    means, variances = pm.draw(
        [model["class_mean"], model["class_covariance"]], 400, random_seed=0, mode="FAST_COMPILE"
    )
    assert means.mean(axis=0).ravel() == pytest.approx([-5, 5], abs=0.1)
    assert variances.mean() == pytest.approx(3, abs=0.2)


def test_labels_never_switch_and_new_data_need_no_compiling():
    model = bs.GaussianModel().fit(*line(100, 0.5, 0))
    post = model.adapt(line(1000, 0.2, 1)[0], method="joint", draws=1000)
    assert post.prevalence[..., 1].mean("draw").to_numpy() == pytest.approx([0.2] * 4, abs=0.02)
    assert post.idata["posterior"]["class_mean"].mean(("chain", "draw")).values.ravel() == pytest.approx(
        [-2, 2], abs=0.25
    )
    assert post.draws.diagnostics.r_hat < 1.02
    assert form(post).passed

    compiled = len(nuts._compiled)
    x, y = line(60, 0.5, 2)
    other = (
        bs.GaussianModel()
        .fit(1e6 * x, np.array(["a", "b"])[y])
        .adapt(1e6 * line(300, 0.7, 3)[0], method="joint", draws=400)
    )
    assert other.prevalence.sel({"class": "b"}).mean() == pytest.approx(0.7, abs=0.04)
    assert len(nuts._compiled) == compiled


def test_joint_error_rates_are_the_closed_form_in_each_draw():
    post = bs.GaussianModel().fit(*line(100, 0.5, 0)).adapt(line(300, 0.2, 1)[0], method="joint", draws=400)
    grid = np.linspace(-2, 2, 2001)
    cut = np.interp(0.5, np.asarray(post.predict_proba(grid))[:, 1], grid)
    drawn = post.idata["posterior"]
    below = stats.norm.cdf(cut, drawn["class_mean"][..., 0], np.sqrt(drawn["class_covariance"][..., 0]))
    expected = (post.prevalence.to_numpy() * np.abs(below - [1, 0])).sum(axis=-1)
    np.testing.assert_allclose(post.risk(1 - np.eye(2)).sel(policy="adapted"), expected, atol=5e-4)


def test_joint_fails_its_check_when_the_classes_are_skewed():
    (x, y), target = line(600, 0.5, 0), line(2000, 0.5, 1)[0]
    check = form(
        bs.GaussianModel().fit(np.exp(x / 2), y).adapt(np.exp(target / 2), method="joint", draws=400)
    )
    assert check.passed is False
    assert "more than chance allows" in check.message


@pytest.mark.filterwarnings("ignore")  # of so short a run
def test_an_extended_model_comes_back_as_a_posterior():
    model = bs.GaussianModel().fit(*line(100, 0.5, 0))
    with model.pymc_model(line(30, 0.2, 1)[0], method="joint") as extended:
        pm.Binomial("survey", 1000, extended["target_prevalence"][1], observed=600)
        pm.Deterministic("middle", extended["class_mean"].mean())
        slow = {"mode": "FAST_COMPILE"}
        trace = pm.sample(
            50,
            tune=100,
            chains=2,
            cores=1,
            nuts_sampler="pymc",
            compile_kwargs=slow,
            random_seed=0,
            progressbar=False,
        )
    post = model.from_idata(trace)
    assert post.prevalence[..., 1].mean() == pytest.approx(606 / 1030, abs=0.015)
    assert "middle" in post.idata["posterior"]
    assert np.asarray(post.predict_proba([-2, 2]))[:, 1] == pytest.approx([0, 1], abs=0.02)


def test_diagnostics_notice_chains_that_disagree():
    values = np.random.default_rng(0).normal(size=(4, 200))
    diverging = xr.Dataset({"diverging": (("chain", "draw"), values > 3)})

    def diagnose(values):
        posterior = xr.Dataset({"x": (("chain", "draw"), values), "fixed": (("chain", "draw"), 0 * values)})
        return nuts.diagnose(
            xr.DataTree.from_dict({"posterior": posterior, "sample_stats": diverging}), ["x", "fixed"]
        )

    mixed, stuck = diagnose(values), diagnose(values + np.arange(4)[:, None])
    assert mixed.r_hat < 1.02 < 1.3 < stuck.r_hat
    assert stuck.ess < 50 < 500 < mixed.ess
    assert mixed.divergences == (values > 3).sum()

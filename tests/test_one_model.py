"""Every posterior comes from the model that `pymc_model` gives, and a PyMC user can work with it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import bayesshift as bs
from bayesshift.sampling.backend import pm


def periods(rows, rng):
    parts = [rows(300, [1 - p, p]) for p in np.linspace(0.2, 0.4, 6)]
    s, y = map(np.concatenate, zip(*parts, strict=True))
    return bs.ScoreModel().fit(s, y, time=np.repeat(range(6), 300)), rows(800, [0.55, 0.45])[0], {}


def labels_by_class(rows, rng):
    target, y = rows(800, [0.6, 0.3, 0.1])
    options = {"labels": np.where(np.arange(800) < 30, y, np.nan), "audit": "class", "drift": 0.2}
    return bs.ScoreModel().fit(*rows(600, [1 / 3] * 3)), target, options


def absent_classes(rows, rng):
    share = np.where(np.arange(26) < 4, 0.25, 0)
    model = bs.ScoreModel(prior=bs.Prior(target_prevalence=0.5))  # under the default's, NUTS takes minutes
    return model.fit(*rows(2_600, [1 / 26] * 26, 4)), rows(1_000, share, 4)[0], {"drift": 0}


def counts_by_period(rows, rng):
    by = np.repeat(range(6), 300)
    model = bs.ConfusionModel.from_rates(sensitivity="0.8..0.95", specificity=(395, 401))
    return model, rng.random(1_800) < 0.1 + by / 40, {"by": by, "ordered": True}


def audited_strata(rows, rng):
    target, y = rows(900, [0.6, 0.4])
    options = {"labels": np.where(np.arange(900) < 90, y, np.nan), "by": np.arange(900) % 3, "drift": 0}
    return bs.ScoreModel().fit(*rows(300, [0.5, 0.5])), target, options


def few_rows(rows, rng):
    return bs.ScoreModel().fit(*rows(100, [0.5, 0.5])), rows(6, [0.5, 0.5])[0], {}


@pytest.mark.parametrize(
    "kind", [periods, labels_by_class, absent_classes, counts_by_period, audited_strata, few_rows]
)
def test_the_quick_route_matches_nuts(kind, rows, rng):
    model, target, options = kind(rows, rng)
    quick = model.adapt(target, **options)
    slow = model.from_idata(bs.sample(model.pymc_model(target, **options), sampler="nuts", draws=2_000))
    assert quick.draws.diagnostics.route != slow.draws.diagnostics.route == "NUTS"
    assert slow.draws.diagnostics.divergences <= 0.005 * len(slow.draws)
    error = np.sqrt(1 / slow.draws.diagnostics.ess + 1 / quick.draws.diagnostics.ess)
    for name in ("prevalence", "batch_prevalence"):
        ours, theirs = (np.concatenate(getattr(post, name).values) for post in (quick, slow))
        for cut in np.quantile(theirs, [0.1, 0.5, 0.9], axis=0):
            below = (theirs <= cut).mean(0)
            assert (
                np.abs((ours <= cut).mean(0) - below) <= 4.5 * error * np.sqrt(below * (1 - below)) + 0.002
            ).all()


def test_a_trace_comes_back_after_a_restart(rows, tmp_path):
    model, target = bs.ScoreModel().fit(*rows(200, [0.5, 0.5])), rows(600, [0.7, 0.3])[0]
    trace = bs.sample(model.pymc_model(target, by=np.arange(600) % 3), draws=400)
    model.save(tmp_path / "model.nc")
    trace.to_netcdf(tmp_path / "trace.nc")
    program = (
        "import arviz as az, bayesshift as bs\n"
        "print(bs.load('model.nc').from_idata(az.from_netcdf('trace.nc')).summary()['mean'].iloc[1])"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert float(done.stdout) == pytest.approx(model.from_idata(trace).summary()["mean"].iloc[1])
    with pytest.raises(bs.InputError, match="another source"):
        bs.ScoreModel().fit(*rows(200, [0.5, 0.5])).from_idata(trace)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_finds_each_parameters_prior_and_the_terms_of_the_density(rows, rng):
    import arviz as az

    model, target, _ = periods(rows, rng)
    tree = model.adapt(target, by=np.arange(800) % 8, draws=1_000).idata
    derived = {"batch_prevalence", "stratum_prevalence", "stratum_batch_prevalence"}
    assert set(tree["posterior"]) - set(tree["prior"]) == derived
    assert stats.kstest(tree["prior"]["memory"].values.ravel(), "uniform").pvalue > 1e-4
    assert az.plot_prior_posterior(tree, var_names=["target_prevalence", "covariate_share"])
    assert az.loo(tree, var_name="stratum_evidence").n_data_points == 8
    weak, strong = (
        az.psense_summary(
            bs.ScoreModel(prior=bs.Prior(target_prevalence=alpha))
            .fit(*rows(900, [0.5, 0.5]))
            .adapt(target, drift=0)
            .idata,
            var_names=["target_prevalence"],
        )
        for alpha in (1, [900, 100])
    )
    assert weak["prior"].max() < 0.05 < strong["prior"].min()


def test_data_are_observed_variables_that_can_be_simulated(rows, rng):
    model, target, options = audited_strata(rows, rng)
    made = model.pymc_model(target, **options)
    assert not made.potentials
    assert {rv.name for rv in made.observed_RVs} == {
        "source_classes",
        "target_evidence",
        "audited_scores",
        "audited_classes",
    }
    simulated = pm.draw(made["audited_classes"], 20, random_seed=0, mode="FAST_COMPILE")
    assert (simulated.sum((1, 2, 3)) == 90).all() and simulated.std(0).any()


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("given", "density"),
    [
        (lambda: pm.Beta.dist(2, 8), stats.beta(2, 8).logpdf),
        (lambda: pm.Uniform.dist(0.1, 0.25), stats.uniform(0.1, 0.15).logpdf),
        (
            lambda: pm.Mixture.dist([0.9, 0.1], pm.Beta.dist([20, 1], [180, 1])),
            lambda x: np.log(0.9 * stats.beta(20, 180).pdf(x) + 0.1),
        ),
    ],
    ids=["beta", "uniform", "mixture"],
)
def test_a_prior_on_the_prevalence_may_be_any_distribution(given, density, positive, tmp_path):
    """The reference is quadrature, for a perfect test with 12 positives in 50."""
    results = pd.Series([positive] * 12 + [1 - positive] * 38)
    model = bs.ConfusionModel(prior=bs.Prior(target_prevalence=given()))
    model.fit([0, 1] * 50_000, [0, 1] * 50_000, positive=positive, confirm=0).save(tmp_path / "model.nc")
    post, grid = bs.load(tmp_path / "model.nc").adapt(results, drift=0), np.linspace(0, 1, 4_001)[1:-1]
    weights = softmax(density(grid) + stats.binom.logpmf(12, 50, grid))
    assert stats.kstest(
        post.draws.prevalence[:, positive], lambda x: np.interp(x, grid, weights.cumsum())
    ).statistic < 2.2 / np.sqrt(post.draws.diagnostics.ess)


def test_an_error_rate_may_be_any_distribution(rng):
    sensitivity = pm.TruncatedNormal.dist(0.8, 0.15, lower=0.7, upper=1)
    post = bs.true_prevalence(300, 1_000, sensitivity=sensitivity, specificity=pm.Beta.dist(90, 3))
    found, false = stats.truncnorm(-2 / 3, 4 / 3, 0.8, 0.15).rvs(400_000, rng), rng.beta(3, 90, 400_000)
    weights = stats.binom.pmf(300, 1_000, (share := rng.random(400_000)) * found + (1 - share) * false)
    row = post.summary().loc[1]
    assert abs(row["mean"] - np.average(share, weights=weights)) < 5 * row.sd / np.sqrt(
        post.draws.diagnostics.ess
    )
    assert float(post.idata["posterior"]["sensitivity"].min()) >= 0.7


def test_a_distribution_that_is_no_proportion_is_refused(rows):
    with pytest.raises(bs.InputError, match="truncate it"):
        bs.Prior(target_prevalence=pm.Normal.dist(0.1, 0.2))
    with pytest.raises(bs.InputError, match="must be a Dirichlet"):
        model = bs.ScoreModel(prior=bs.Prior(target_prevalence=pm.Beta.dist(2, 8)))
        model.fit(*rows(90, [1 / 3] * 3)).adapt()
    assert bs.Prior(target_prevalence=pm.Dirichlet.dist([1, 2, 3])).concentration(
        "target_prevalence", np.arange(3)
    ).tolist() == [1, 2, 3]

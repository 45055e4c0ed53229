"""GaussianModel through its public interface, by the routes that compile nothing."""

import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayesshift as bs

COSTS = bs.Costs.binary(false_positive=4, false_negative=1)
KINDS = ["shared", "per_class"]


def rows(n, share, seed, d=2, spread=1.0):
    """Classes two deviations apart along the first feature; the second class is `spread` times as wide."""
    rng = np.random.default_rng(seed)
    y = (np.arange(n) < round(n * share)).astype(int)
    X = rng.normal(size=(n, d)) * np.where(y, spread, 1)[:, None]
    X[:, 0] += 2 * y
    return X, y


SOURCE, TARGET = rows(400, 0.5, 0), rows(1000, 0.2, 1)[0]


def share(post):
    return post.prevalence.to_numpy()[..., -1].ravel()


def assert_near(post, truth):
    assert abs(share(post).mean() - truth) < 4 * share(post).std()


def form(post):
    return next(check for check in post.checks if check.name == "gaussian_form")


def test_the_worked_case():
    model = bs.GaussianModel.from_params(means=[0, 2], covariance=1, prevalence=[0.5, 0.5])
    post = model.adapt(prevalence=[0.1, 0.9])
    p = np.asarray(post.predict_proba([1.5, -0.0986, 0.5945]))[:, 1]
    assert p == pytest.approx([0.9607, 0.5, 0.8], abs=1e-4)
    assert post.decide([0.594, 0.595], COSTS)["action"].tolist() == ["do not act", "act"]
    risk = post.risk(COSTS).sel(policy=["adapted", "unadapted"]).mean(("chain", "draw"))
    assert risk.to_numpy() == pytest.approx([0.1824, 0.3596], abs=1e-4)
    for prevalence, errors in [([0.1, 0.9], [0.2761, 0.0799]), ([0.5, 0.5], [0.0452, 0.3795])]:
        rates = model.adapt(prevalence=prevalence).performance(COSTS)["mean"]
        assert 1 - rates[["specificity", "sensitivity"]].to_numpy() == pytest.approx(errors, abs=1e-4)


def test_known_unequal_variances_give_the_risk_found_by_quadrature():
    post = bs.GaussianModel.from_params([0, 1, 4], [1, 4, 0.5], [0.3, 0.3, 0.4]).adapt(
        prevalence=[0.6, 0.3, 0.1]
    )
    x = np.linspace(-12, 14, 100_001)
    joint = stats.norm.pdf(x[:, None], [0, 1, 4], np.sqrt([1, 4, 0.5])) * [0.6, 0.3, 0.1]
    risk = post.risk(1 - np.eye(3)).sel(policy="adapted").mean()
    assert risk == pytest.approx(1 - np.trapezoid(joint.max(axis=1), x), abs=1e-3)


def test_known_classes_and_features_align_by_name():
    means = pd.DataFrame({"a": [2, 0], "b": [0, 0]}, index=["spam", "ham"])
    covariance = pd.DataFrame(np.diag([9.0, 1.0]), ["b", "a"], ["b", "a"])
    model = bs.GaussianModel.from_params(means, covariance, {"ham": 0.5, "spam": 0.5})
    p = model.adapt(prevalence={"spam": 0.9, "ham": 0.1}).predict_proba(pd.DataFrame({"b": [7], "a": [1.5]}))
    assert np.asarray(p)[0] == pytest.approx([0.0393, 0.9607], abs=1e-4)
    assert_near(model.adapt(pd.DataFrame(TARGET * [1, 3], columns=["a", "b"])), 0.2)


@pytest.mark.parametrize("method", ["moments", "em"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_prevalence_and_probabilities_are_recovered(kind, method):
    post = bs.GaussianModel(kind).fit(*SOURCE).adapt(TARGET, method=method, draws=400)
    assert_near(post, 0.2)
    assert share(post).std() < 0.06
    truth = 2 * TARGET[:50, 0] - 2 + special.logit(0.2)
    low, high = special.logit(post.predict_interval(TARGET[:50])[:, 1].T)
    sd = (high - low) / 3.92
    assert np.all(np.abs(truth - (low + high) / 2) < 4.5 * sd) and np.median(sd) < 0.6


def test_idata_is_named_and_in_the_datas_units():
    frame = pd.DataFrame(SOURCE[0] * [1, 100], columns=["age", "pay"]).assign(fixed=7.0)
    post = (
        bs.GaussianModel("per_class").fit(frame, np.array(["ham", "spam"])[SOURCE[1]]).adapt(frame, draws=400)
    )
    mean = post.idata["posterior"].to_dataset().mean(("chain", "draw")).sel({"class": "spam"})
    assert mean["class_mean"].sel(feature=["age", "fixed"]).to_numpy() == pytest.approx([2, 7], abs=0.3)
    assert mean["class_covariance"].sel(feature="pay", feature_bis="pay") == pytest.approx(1e4, rel=0.4)
    assert (
        "class_mean[spam, age]"
        in az.summary(post.idata, var_names="class_mean", coords={"feature": ["age"]}).index
    )


def test_class_means_share_a_draw_with_the_prevalence():
    """Had both classes lain further up, the same target would hold less of the upper one."""
    post = bs.GaussianModel().fit(*SOURCE).adapt(rows(50_000, 0.5, 2)[0], drift=0, draws=1000)
    middle = post.idata["posterior"]["class_mean"].to_numpy()[..., 0].mean(axis=-1).ravel()
    assert np.corrcoef(middle, share(post))[0, 1] < -0.6


@pytest.mark.parametrize(
    ("prior", "name", "direction"),
    [
        (bs.Prior(mean=5, mean_sd=0.3), "class_mean", 1),
        (bs.Prior(mean_sd=0.05), "class_mean", -1),
        (bs.Prior(covariance=200), "class_covariance", 1),
        (bs.Prior(covariance=0.1, covariance_df=500), "class_covariance", -1),
        (bs.Prior(source_prevalence=[1, 200]), "source_prevalence", 1),
        (bs.Prior(target_prevalence=[10, 300]), "prevalence", 1),
    ],
)
def test_each_prior_moves_the_posterior(prior, name, direction):
    def last(prior):
        post = bs.GaussianModel(prior=prior).fit(*rows(60, 0.5, 0, d=1)).adapt(TARGET[:, :1], draws=400)
        values = post.prevalence if name == "prevalence" else post.idata["posterior"][name]
        return values.to_numpy().reshape(400, -1)[:, -1]

    assert direction * (last(prior).mean() - last(None).mean()) > last(None).std()


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.integers(-100, 100), st.integers(-100, 100), st.sampled_from(KINDS))
def test_scales_and_constant_features_change_nothing(first, second, kind):
    def answers(change):
        post = bs.GaussianModel(kind).fit(change(SOURCE[0]), SOURCE[1]).adapt(prevalence=[0.8, 0.2])
        return post.problem.source.log_ratio, np.asarray(post.predict_proba(change(TARGET[:5])))

    plain = answers(lambda X: X)
    changed = answers(lambda X: np.column_stack([X * [10.0**first, 10.0**second], np.full(len(X), 0.1)]))
    np.testing.assert_allclose(changed[0], plain[0], atol=1e-6)
    np.testing.assert_allclose(changed[1], plain[1], atol=0.01)  # four Monte Carlo errors


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: np.column_stack([X, X[:, 0], X @ [1, 1]]),
        lambda X: np.column_stack([X[:, :1] + np.random.default_rng(len(X)).normal(size=(len(X), 90))]),
    ],
    ids=["collinear", "more features than rows"],
)
def test_singular_features_still_predict(kind, change):
    (X, y), (target, truth) = rows(60, 0.5, 3), rows(500, 0.2, 4)
    post = bs.GaussianModel(kind).fit(change(X), y).adapt(change(target), draws=200)
    assert_near(post, 0.2)
    p = np.asarray(post.predict_proba(change(target)))
    assert -np.log(p[np.arange(500), truth]).mean() < 0.9 * stats.entropy([0.2, 0.8])


@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_sources(kind):
    X, y = SOURCE
    nothing = bs.GaussianModel(kind).fit(np.ones((400, 2)), y).adapt(np.ones((99, 2)), draws=400)
    assert share(nothing).std() > 0.2
    leak = (
        bs.GaussianModel(kind)
        .fit(np.column_stack([X, y]), y)
        .adapt(np.column_stack(rows(500, 0.2, 1)), draws=400)
    )
    assert_near(leak, 0.2)
    lone = bs.GaussianModel(kind).fit(X[199:], y[199:]).adapt(TARGET, draws=400)
    assert np.isfinite(np.asarray(lone.predict_interval([[0, 0], [1e300, -1e300]]))).all()


def test_survey_weights_move_the_means_and_have_no_scale():
    X, y = SOURCE
    weights = np.exp(X[:, 1] / 2)
    means = [
        bs.GaussianModel().fit(X, y, weights=w).adapt(draws=400).idata["posterior"]["class_mean"]
        for w in (weights, 2**20 * weights)
    ]
    np.testing.assert_allclose(*means, atol=1e-6)
    assert means[0][..., 0, 1].mean() == pytest.approx(
        np.average(X[y == 0, 1], weights=weights[y == 0]), abs=0.02
    )


def test_probabilities_are_recalibrated_only_when_the_form_fails():
    assert "used as they are" in form(bs.GaussianModel().fit(*SOURCE).adapt(TARGET, draws=100)).message
    (X, y), (fresh, _) = rows(4000, 0.5, 5, d=1), rows(500, 0.5, 6, d=1)
    post = bs.GaussianModel().fit(np.exp(X), y).adapt(prevalence=[0.5, 0.5], draws=200)
    assert "were recalibrated" in form(post).message
    error = np.asarray(post.predict_proba(np.exp(fresh)))[:, 1] - special.expit(2 * fresh[:, 0] - 2)
    assert np.abs(error).mean() < 0.03


def test_compare_finds_unequal_covariances():
    X, y = rows(300, 0.5, 7, spread=2.0)
    trees = {kind: bs.GaussianModel(kind).fit(X, y).source_idata(draws=400) for kind in KINDS}
    assert az.compare(trees).index[0] == "per_class"
    tree = trees["per_class"].isel(chain=0, draw=3, missing_dims="ignore")
    mean, covariance = (
        tree["posterior"][name].sel({"class": y[0]}) for name in ("class_mean", "class_covariance")
    )
    assert tree["log_likelihood"]["features"][0].sum() == pytest.approx(
        stats.multivariate_normal(mean, covariance).logpdf(X[0])
    )


def test_predictive_draws_follow_the_prior_and_the_posterior():
    model = bs.GaussianModel(prior=bs.Prior(mean=4, mean_sd=2, target_prevalence=[3, 1])).fit(*SOURCE)
    tree = model.source_idata(draws=400)
    assert tree["prior_predictive"]["features"].mean() == pytest.approx(4, abs=0.25)
    replicates, observed = tree["posterior_predictive"]["features"], tree["observed_data"]["features"]
    assert replicates.std(("chain", "draw", "row")).to_numpy() == pytest.approx(observed.std("row"), abs=0.05)
    assert model.target_predictive(rows=20)["row_class"].mean() == pytest.approx(0.25, abs=0.02)
    new = model.target_predictive(model.adapt(TARGET, draws=400))["features"]
    assert new.mean(("chain", "draw", "row"))[0] == pytest.approx(TARGET[:, 0].mean(), abs=0.15)


def test_a_loaded_model_answers_alike_and_needs_its_rows_again(tmp_path):
    model = bs.GaussianModel("per_class").fit(*SOURCE)
    model.save(tmp_path / "model.nc")
    loaded = bs.load(tmp_path / "model.nc")
    np.testing.assert_allclose(
        *(m.adapt(TARGET, draws=100).predict_interval(TARGET[:3]) for m in (model, loaded))
    )
    with pytest.raises(bs.InputError, match="give both X and y"):
        loaded.source_idata()
    trees = model.source_idata(draws=100), loaded.source_idata(*SOURCE, draws=100)
    np.testing.assert_allclose(*(tree["log_likelihood"]["features"] for tree in trees))


def test_many_features_keep_only_variances_and_bounded_memory():
    X, y = rows(300, 0.5, 8, d=200)
    post = bs.GaussianModel().fit(X, y).adapt(X)
    tracemalloc.start()
    drawn = post.idata["posterior"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert drawn["class_variance"].shape == (4, 1000, 200)
    assert drawn["class_variance"].mean() == pytest.approx(1, abs=0.05)
    assert peak < 4000 * 200**2  # an eighth of what full covariances would take


def fit_with(**prior):
    return bs.GaussianModel(prior=bs.Prior(**prior)).fit(*SOURCE)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: bs.GaussianModel("full"), "per_class"),
        (lambda: bs.GaussianModel().fit(SOURCE[0]), "needs labels"),
        (lambda: bs.GaussianModel().fit([0, np.nan, 1, 2], [0, 0, 1, 1]), "missing.*ClassifierModel"),
        (
            lambda: bs.GaussianModel().fit(pd.DataFrame({"town": [*"abab"]}), [0, 0, 1, 1]),
            "town.*ClassifierModel",
        ),
        (lambda: fit_with().adapt(TARGET[:0]), "no rows"),
        (lambda: fit_with().adapt(TARGET[:, :1]), "fitted on 2"),
        (lambda: fit_with(mean=1), "no mean_sd"),
        (lambda: fit_with(mean=[1, 2, 3], mean_sd=1), r"shape \(3,\)"),
        (lambda: fit_with(mean_sd=0), "above 0"),
        (lambda: fit_with(covariance=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: fit_with(covariance={0: 1, 1: 2}), "shares one"),
        (lambda: fit_with(covariance_df=-1), "above 0"),
        (lambda: fit_with().target_predictive(rows=10**9), "whole number"),
        (
            lambda: bs.GaussianModel().fit(*rows(20, 0.5, 0, d=80)).adapt(np.eye(80), method="joint"),
            "fewer features",
        ),
        (lambda: bs.GaussianModel.from_params(0, 1, [1]), "classes"),
        (lambda: bs.GaussianModel.from_params([0, np.nan], 1, [0.5, 0.5]), "finite"),
        (lambda: bs.GaussianModel.from_params([0, 2], 0, [0.5, 0.5]), "positive definite"),
        (lambda: bs.GaussianModel.from_params([0, 2], 1, [0, 1]), "every class"),
        (lambda: bs.GaussianModel.from_params([0, 2], 1, [0.5, 0.5], prior=bs.Prior(mean_sd=1)), "as known"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(bs.InputError, match=message):
        mistake()


def tight(means, **changes):
    return bs.GaussianModel(
        prior=bs.Prior(**{"mean": means, "mean_sd": 0.01, "covariance": 1, "covariance_df": 5_000} | changes)
    )


def test_a_tight_prior_on_the_classes_is_nearly_as_good_as_knowing_them(rng):
    y, x = np.arange(12) % 2, rng.normal(2 * (rng.random(2_000) < 0.8))
    known = bs.GaussianModel.from_params([0, 2], 1, [0.5, 0.5]).adapt(x, drift=0).summary().loc[1]
    found = tight([0, 2]).fit(rng.normal(2 * y), y).adapt(x, drift=0).summary().loc[1]
    assert abs(found["mean"] - 0.8) < 4 * found.sd and found.upper - found.lower < 1.3 * (
        known.upper - known.lower
    )


@pytest.mark.parametrize(
    ("model", "words"), [(tight([5, 7]), "mean of"), (tight([0, 2], covariance=400), "variance of")]
)
def test_a_prior_that_the_rows_contradict_fails_a_check_and_does_not_count(model, words, rng):
    y = np.arange(40) % 2
    post = model.fit(rng.normal(2 * y), y).adapt(rng.normal(2 * (rng.random(2_000) < 0.8)), drift=0)
    check, found = next(c for c in post.checks if c.name == "class_prior"), post.summary().loc[1]
    assert check.passed is False and words in check.message and abs(found["mean"] - 0.8) < 4 * found.sd

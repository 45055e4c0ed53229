import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, ndtr

import bayesshift as bs

FAMILY = bs.BetaFamily(0.6, 1.4)
SCORES, LABELS = FAMILY.sample(2000, seed=1)
TARGET, _ = FAMILY.sample(2000, prevalence=0.7, seed=2)
COSTS = bs.Costs.binary(false_positive=4, false_negative=1)


def overconfident(p):
    return expit(3 * logit(p) + 1)


def gaussian_scores(n, prevalence, rng):
    """Scores that are calibrated at a prevalence of 0.3, but are not Beta."""
    y = (rng.random(n) < prevalence).astype(int)
    return expit(2 * rng.normal(2 * y) - 2 + logit(0.3)), y


def dirichlet_scores(alpha, n, prevalence, rng):
    y = rng.choice(len(alpha), n, p=prevalence)
    gamma = rng.gamma(alpha + np.eye(len(alpha))[y])
    return gamma / gamma.sum(axis=1, keepdims=True), y


def draws_of(post, name):
    values = post.idata["posterior"][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def assert_near(draws, truth):
    assert np.all(np.abs(draws.mean(axis=0) - truth) < 4 * draws.std(axis=0))


def verdicts(post):
    passed = {check.name: check.passed for check in post.checks}
    return passed["calibration"], passed["beta_form"]


@pytest.fixture(scope="module")
def model():
    return bs.BetaModel().fit(SCORES, LABELS)


@pytest.mark.parametrize("labels", [LABELS, None], ids=["labelled", "unlabelled"])
@pytest.mark.parametrize("method", ["moments", "em"])
def test_recovers_the_family_and_the_target(labels, method):
    model = bs.BetaModel().fit(SCORES, labels)
    post = model.adapt(TARGET, method=method, draws=400)
    assert_near(draws_of(post, "target_prevalence"), [0.3, 0.7])
    assert_near(draws_of(post, "source_prevalence"), [0.7, 0.3])
    assert_near(draws_of(post, "concentration"), 2)
    assert_near(draws_of(post, "auc"), FAMILY.auc)
    assert_allclose(model.family(post).auc, draws_of(post, "auc"))
    assert_near(model.family(post).roc([0.1, 0.5])[1], FAMILY.roc([0.1, 0.5])[1])
    assert verdicts(post) == (None if labels is None else True, True)


def test_row_probabilities_are_the_correction(model):
    post, rows = model.adapt(prevalence=[0.3, 0.7]), np.array([0, 1e-9, 0.1, 0.5, 1])
    expected = bs.correct(rows, source=model.family().prevalence.mean(), target=0.7)
    assert_allclose(np.asarray(post.predict_proba(rows))[:, 1], expected, rtol=0.01, atol=1e-12)


@pytest.mark.parametrize("kind", ["beta", "unlabelled", "overconfident", "not beta"])
def test_prevalence_and_auc_intervals_hold(kind, rng, covers):
    found, truths = [], rng.uniform(0.05, 0.95, 300)
    sample = gaussian_scores if kind == "not beta" else FAMILY.sample
    bend = overconfident if kind == "overconfident" else np.asarray
    auc = ndtr(2**0.5) if kind == "not beta" else FAMILY.auc
    for seed, prevalence in enumerate(truths):
        scores, y = sample(1500, 0.3, rng)
        model = bs.BetaModel().fit(bend(scores), None if kind == "unlabelled" else y)
        post = model.adapt(bend(sample(500, prevalence, rng)[0]), draws=400, seed=seed)
        draws = np.c_[draws_of(post, "target_prevalence")[:, 1], draws_of(post, "auc")]
        found.append([draws.mean(0), *np.quantile(draws, [0.025, 0.975], axis=0)])
    prevalences, aucs = np.moveaxis(found, 2, 0)
    assert covers(prevalences, truths, slack=1.7) and covers(aucs, auc)


def test_miscalibrated_scores_are_noticed_and_mended():
    model = bs.BetaModel().fit(overconfident(SCORES), LABELS)
    post, rows = model.adapt(overconfident(TARGET)), np.array([0.1, 0.3, 0.6])
    assert verdicts(post)[0] is False
    message = next(check.message for check in post.checks if check.name == "calibration")
    off = float(message.split("off by ")[1].split()[0]) / 100
    assert off == pytest.approx(np.abs(overconfident(SCORES) - SCORES).mean(), abs=4 * 0.4 / 2000**0.5)
    lower, upper = np.asarray(post.predict_interval(overconfident(rows), ci_prob=0.999))[:, 1].T
    truth = bs.correct(rows, source=0.3, target=0.7)
    assert np.all((lower < truth) & (truth < upper))
    assert_near(model.family(post).auc, FAMILY.auc)


def test_calibrated_scores_that_are_not_beta_are_noticed():
    scores, y = gaussian_scores(20_000, 0.3, np.random.default_rng(0))
    post = bs.BetaModel().fit(scores, y).adapt(prevalence=[0.5, 0.5])
    assert verdicts(post) == (True, False)
    assert_near(draws_of(post, "source_prevalence"), [0.7, 0.3])


@pytest.mark.parametrize(
    ("family", "decimals"), [(bs.BetaFamily(0.3, 0.7), 2), (bs.BetaFamily(0.05, 0.05), 20)]
)
def test_scores_of_exactly_0_and_1(family, decimals):
    scores, y = family.sample(3000)
    target = family.sample(1000, prevalence=0.8, seed=1)[0].round(decimals)
    assert {0, 1} <= set(scores.round(decimals))
    post = bs.BetaModel().fit(scores.round(decimals), y).adapt(target)
    assert_near(draws_of(post, "concentration"), family.concentration)
    assert_near(draws_of(post, "target_prevalence"), [0.2, 0.8])
    assert verdicts(post) == (True, True)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_two_limits(labelled):
    y = np.arange(200) % 4 == 0
    perfect = bs.BetaModel().fit(y * 1.0, y if labelled else None, confirm=[0]).adapt(~y * 1.0)
    assert_near(draws_of(perfect, "target_prevalence"), [0.25, 0.75])
    assert draws_of(perfect, "auc").mean() > 0.99
    constant = bs.BetaModel().fit(np.full(200, 0.25), y if labelled else None).adapt(np.full(200, 0.25))
    assert draws_of(constant, "auc").mean() == pytest.approx(0.5, abs=0.01)
    assert constant.summary()["sd"].min() > 0.25  # the uniform prior's is 0.29


@pytest.mark.parametrize("labelled", [True, False])
def test_dirichlet_with_named_columns(labelled):
    rng, alpha, names = np.random.default_rng(0), np.array([1.0, 0.6, 0.4]), np.array(["a", "b", "c"])
    scores, y = dirichlet_scores(alpha, 2000, alpha / 2, rng)
    target, _ = dirichlet_scores(alpha, 2000, [0.1, 0.2, 0.7], rng)
    model = bs.BetaModel().fit(
        pd.DataFrame(scores, columns=names)[["c", "a", "b"]], names[y] if labelled else None
    )
    post = model.adapt(pd.DataFrame(target, columns=names))
    assert_near(draws_of(post, "target_prevalence"), [0.1, 0.2, 0.7])
    assert_near(draws_of(post, "concentration"), 2)
    assert_near(draws_of(post, "auc"), bs.BetaFamily(alpha, 2 - alpha).auc)
    assert_near(model.family(post, positive="c").prevalence, 0.2)


def test_a_score_may_speak_for_the_first_class(model):
    named = bs.BetaModel().fit(SCORES, np.where(LABELS, "ill", "well"), positive="ill")
    for name in ("prevalence", "concentration"):
        ours, theirs = getattr(named.family(), name), getattr(model.family(), name)
        assert abs(ours.mean() - theirs.mean()) < 4 * ours.std() * (2 / len(ours)) ** 0.5


def test_weights_select_rows_and_have_no_scale():
    weighted = bs.BetaModel().fit(np.r_[SCORES, TARGET], weights=np.repeat([7.0, 0], 2000)).family()
    assert_allclose(weighted.a, bs.BetaModel().fit(SCORES).family().a, rtol=1e-4)


def test_each_prior_moves_the_posterior():
    plain = bs.BetaModel().fit(SCORES[:30]).family()
    flat = bs.BetaModel(concentration=(20, 25)).fit(SCORES[:30])
    common = bs.BetaModel(prior=bs.Prior(source_prevalence=[100, 900])).fit(SCORES[:30])
    assert draws_of(flat.adapt(), "concentration").mean() > plain.concentration.max()
    assert common.family().prevalence.mean() > plain.prevalence.max()


def test_saved_models_and_posteriors_give_the_same_answers(tmp_path):
    model = bs.BetaModel(concentration=(1, 5)).fit(SCORES, LABELS)
    post = model.adapt(TARGET, draws=400)
    model.save(tmp_path / "model.nc")
    post.save(tmp_path / "post.nc")
    for again in (bs.load(tmp_path / "model.nc").adapt(TARGET, draws=400), bs.load(tmp_path / "post.nc")):
        assert_array_equal(again.predict_proba(TARGET[:5]), post.predict_proba(TARGET[:5]))
        assert_array_equal(model.family(again).a, model.family(post).a)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: bs.BetaModel().fit([-2.3, 0.4, 5.1], [0, 0, 1]), "not -2.3; use ScoreModel"),
        (lambda model: bs.BetaModel().fit([[0.2, 0.3], [0.5, 0.5]]), "summing to 1"),
        (lambda model: bs.BetaModel().fit([0.0, 0.0]), "class 1 is 0"),
        (lambda model: bs.BetaModel(concentration=5), "must be a range"),
        (lambda model: model.adapt([0.5, 1.5]), "not 1.5"),
        (lambda model: model.family(SCORES), "BetaModel's adapt"),
    ],
)
def test_mistakes_are_named(model, mistake, message):
    with pytest.raises(bs.InputError, match=message):
        mistake(model)


def test_the_default_path_compiles_nothing():
    code = (
        "import sys, bayesshift as bs; p, y = bs.BetaFamily(1, 2).sample(200);"
        "post = bs.BetaModel().fit(p, y).adapt(p); post.checks, post.predict_proba(p);"
        "sys.exit('pytensor.link.numba.dispatch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_default_draws_match_pm_sample():
    import arviz as az

    from bayesshift.sampling.backend import pm

    # Few rows, rounded zeros and firm priors take the posterior far from its Laplace approximation.
    model = bs.BetaModel(concentration=(0.3, 30), prior=bs.Prior(source_prevalence=[3, 1]))
    model.fit(np.r_[SCORES[:7], 0, 0])
    with model.pymc_model(drift=0):
        trace = pm.sample(2000, chains=2, cores=1, random_seed=0, progressbar=False, nuts_sampler="nutpie")
    ours, theirs = model.adapt(), model.from_idata(trace)
    for name in ("concentration", "source_prevalence"):
        assert_array_equal(theirs.idata["posterior"][name], trace["posterior"][name])
        a, b = (draws_of(post, name).reshape(4000, -1)[:, 0] for post in (ours, theirs))
        ess = float(az.ess(trace, var_names=[name])[name].min())
        for level in (0.05, 0.5, 0.95):
            error = np.sqrt(level * (1 - level) * (1 / ess + 1 / len(a)))
            assert abs(np.mean(b < np.quantile(a, level)) - level) < 4 * error


def test_joint(model):
    post, moments = model.adapt(TARGET, method="joint", draws=1000), model.adapt(TARGET)
    assert_near(draws_of(post, "target_prevalence"), [0.3, 0.7])
    assert_near(draws_of(post, "concentration"), 2)
    assert draws_of(post, "auc").std() < draws_of(moments, "auc").std()  # the target's rows count too
    assert all(check.passed is not False for check in post.checks)

    # Each draw's risk is the family's closed form, up to the width of a slice of the scores.
    risk = post.risk(COSTS).sel(policy="unadapted").to_numpy().ravel()
    family, prevalence = model.family(post), draws_of(post, "target_prevalence")[:, 1]
    cut = bs.correct(COSTS.threshold, source=LABELS.mean(), target=family.prevalence.mean())
    assert_allclose(risk, family.risk(COSTS, prevalence, cut), atol=0.005)


def test_joint_says_when_it_cannot_be_trusted():
    post = (
        bs.BetaModel()
        .fit(overconfident(SCORES), LABELS)
        .adapt(overconfident(TARGET), method="joint", draws=400)
    )
    assert verdicts(post) == (False, False)


def test_the_family_of_many_classes_is_recovered(rng):
    alpha = rng.uniform(0.2, 1, 26)
    drawn = bs.BetaModel().fit(rng.dirichlet(alpha, 2_000)).adapt().idata["posterior"]
    found = (drawn["source_prevalence"] * drawn["concentration"]).to_numpy().reshape(-1, 26)
    assert (np.abs(found.mean(0) - alpha) < 5 * found.std(0)).all()
    assert (found.std(0) < 2 * alpha / np.sqrt(2_000)).all()  # a row holds a unit of information on log α

"""Targets that are not pure prior shifts, with a history and without."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bayesshift as bs

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)


@pytest.fixture
def site(rng):
    """Rows whose log odds move by `move`, of which a `covariate` share shows in the scores as they stand."""

    def make(n, move, covariate, noise=0.0):
        share = expit(logit(0.25) + (1 - covariate) * move)
        s = rng.normal(1.5 * (rng.random(n) < share) + covariate * move / 1.5)
        odds = logit(share) + 1.5 * s - 1.125 + rng.normal(0, noise)
        return pd.DataFrame({"s": s, "y": (rng.random(n) < expit(odds)).astype(int)})

    return make


@pytest.fixture
def sites(site, rng):
    def make(count, covariate, n=1_000, noise=0.0):
        return pd.concat(
            [site(n, rng.normal(0, 0.6), covariate, noise).assign(g=g) for g in range(count)],
            ignore_index=True,
        )

    return make


def batch(post):
    return post.summary(batch=True).loc[1, ["mean", "lower", "upper"]].to_numpy()


@pytest.mark.parametrize(
    ("covariate", "words"), [(0, "prior shift:|mostly a prior"), (1, "mostly a covariate")]
)
def test_groups_teach_how_much_to_correct(covariate, words, sites, site):
    target = site(4_000, 0.9, covariate)
    post = bs.estimate(sites(20, covariate), target, label="y", score="s", groups="g")
    mean, lower, upper = batch(post)
    assert abs(mean - target.y.mean()) < upper - lower < 0.16
    assert abs(post.predict_proba(target)[:, 1].mean() - mean) < 0.01
    assert pd.Series([repr(post)]).str.contains(words).all() and "Taken as a pure prior shift" in repr(post)
    if covariate:  # the textbook counts the move twice
        assert batch(post.without_drift())[1] > target.y.mean() + 0.1


def test_intervals_cover_a_mixed_shift(sites, site, rng, covers):
    found, truth = [], []
    for seed in range(300):
        if seed % 10 == 0:
            model = bs.fit(sites(10, 0.5, 500, 0.15), label="y", score="s", groups="g")
        target = site(500, rng.normal(0, 0.6), 0.5, 0.15)
        found.append(batch(model.adapt(target, draws=400, seed=seed)))
        truth.append(target.y.mean())
    assert covers(found, np.array(truth), slack=1.9)  # ten sites leave much doubt of how they vary


@pytest.mark.parametrize("exact", [True, False])
def test_balanced_sites_are_no_prior(exact, rng):
    y = np.arange(4_000) % 2 if exact else rng.integers(2, size=4_000)
    model = bs.ScoreModel().fit(rng.normal(1.5 * y), y, groups=np.arange(4_000) // 500)
    shares = np.array([0.03, 0.1, 0.3, 0.7, 0.9])
    found = pd.DataFrame(
        [model.adapt(rng.normal(1.5 * (rng.random(2_000) < share))).summary().loc[1] for share in shares]
    )
    assert (np.abs(found["mean"] - shares) < 4 * found.sd).all() and found.sd.median() < 0.1


def test_a_sharp_score_with_no_positives_finds_none(rng):
    y = (rng.random(800) < 0.3).astype(int)
    post = bs.ScoreModel().fit(rng.normal(6 * y), y).adapt(rng.normal(size=1_000))
    assert post.summary().loc[1, "upper"] < 0.03


def test_under_a_pure_shift_the_default_covers_and_costs_little(rows, rng, covers):
    found, truth = [], rng.uniform(size=300)
    for seed, share in enumerate(truth):
        post = (
            bs.ScoreModel()
            .fit(*rows(500, [0.7, 0.3]))
            .adapt(rows(1_000, [1 - share, share])[0], draws=400, seed=seed)
        )
        found.append(post.summary().loc[1, ["mean", "lower", "upper"]])
    assert covers(found, truth, slack=1.7)


def test_the_users_prior_wins_over_the_history(sites, site):
    source, prior = sites(8, 1), bs.Prior(target_prevalence=[300, 700])
    post = bs.estimate(source, site(30, 0, 1), label="y", score="s", groups="g", prior=prior)
    assert post.summary().loc[1, "mean"] == pytest.approx(0.7, abs=0.03)


def test_too_few_positive_looking_rows_do_not_mean_many_positives(rng):
    y = (rng.random(5_000) < 0.06).astype(int)
    target = rng.normal(1.5 * (rng.random(5_000) < 0.004) - 0.8, 0.8)
    post = bs.ScoreModel().fit(rng.normal(1.5 * y), y).adapt(target)
    assert post.summary().loc[1, "mean"] < 0.05
    assert (post.decide(target, COSTS).action == "act").mean() < 0.06


@pytest.mark.parametrize("move", [-1.0, 0.7])
def test_the_advice_is_never_priced_above_another_policy(move, sites, site):
    post = bs.estimate(
        sites(8, 0.7, noise=0.2), site(2_000, move, 0.7, 0.2), label="y", score="s", groups="g"
    )
    for miss in (0.5, 2, 10):
        risk = post.risk(bs.Costs.binary(false_positive=1, false_negative=miss), threshold=1.0)
        saving = risk - risk.sel(policy="adapted")
        assert (saving.mean(("chain", "draw")) >= -4 * saving.std(("chain", "draw")) / np.sqrt(400)).all()


def test_nor_is_it_under_a_pure_shift_with_few_labels(rows, rng):
    for share in rng.uniform(0.02, 0.8, 25):
        post = (
            bs.ScoreModel()
            .fit(*rows(200, [0.7, 0.3], 1.2))
            .adapt(rows(1_000, [1 - share, share], 1.2)[0], draws=1_000)
        )
        risk = post.risk(COSTS)
        saving = risk - risk.sel(policy="adapted")
        assert (
            saving.mean(("chain", "draw")) >= -4 * saving.std(("chain", "draw")) / np.sqrt(400) - 1e-3
        ).all()


def test_stated_error_rates_are_taken_as_stated():
    post = bs.true_prevalence(3_000, 10_000, sensitivity=0.9, specificity=0.95)
    assert post.without_drift() is post and post.summary().loc[1, "sd"] < 0.006


def test_many_labels_recalibrate_as_well_as_a_multinomial_regression(rng):
    """The classifier never saw the last of eight classes, which shows only in the others' scores."""
    centres = rng.normal(0, 1.2, (8, 10))

    def rows(n):
        y = rng.integers(8, size=n)
        fit = -0.5 * ((rng.normal(centres[y])[:, None] - centres[:7]) ** 2).sum(2)
        return np.column_stack([softmax(fit / 3, axis=1), np.full(n, 1e-6)]), y

    (p, y), (new, truth) = rows(8_000), rows(4_000)
    post = bs.ScoreModel().fit(p, y).adapt(prevalence=np.full(8, 1 / 8), draws=200)
    plain = LogisticRegression(max_iter=1_000).fit(np.log(p), y).predict_proba(np.log(new))
    assert log_loss(truth, post.predict_proba(new)) < 1.03 * log_loss(truth, plain)


@pytest.mark.parametrize("scale", [lambda s: s, expit], ids=["margins", "probabilities"])
def test_the_threshold_is_the_rule_that_decide_deploys(scale, sites, site):
    source, target = (t.assign(s=scale(t.s)) for t in (sites(6, 0.5), site(1_500, 0.5, 0.5)))
    post = bs.estimate(source, target, label="y", score="s", groups="g")
    assert ((target.s >= post.threshold(COSTS)) == (post.decide(target, COSTS).action == "act")).all()
    with pytest.raises(bs.InputError, match="the same for every row"):
        post.threshold(bs.Costs.binary(false_positive=1, false_negative="s"))


def test_a_threshold_on_features_is_on_the_unadapted_probability():
    model = bs.GaussianModel.from_params([0, 2], 1, [0.5, 0.5])
    assert model.adapt(prevalence=[0.9, 0.1]).threshold(COSTS) == pytest.approx(9 / 13)
    assert model.adapt(prevalence=[1, 0]).threshold(COSTS) == np.inf


def test_chance_above(site):
    target = pd.concat([site(2_000, -2, 0).assign(r="low"), site(2_000, 1, 0).assign(r="high")])
    model = bs.fit(site(2_000, 0, 0), label="y", score="s")
    post = model.adapt(target, drift=0)
    assert post.chance_above(float(post.summary().loc[1, "upper"])) == pytest.approx(0.025, abs=0.002)
    assert model.adapt(target, by="r", drift=0).chance_above(0.25).round().to_dict() == {"high": 1, "low": 0}
    with pytest.raises(bs.InputError, match=r"5% as 0\.05"):
        post.chance_above(5)


def test_a_backtest_of_groups_never_sees_their_labels(sites):
    source = sites(4, 0.5, 400)
    options = {"label": "y", "score": "s", "groups": "g", "costs": COSTS, "draws": 400}
    found = bs.backtest(source, **options)
    assert found.truth.tolist() == source.groupby("g").y.mean().tolist()
    own = source[source.g == 2]
    post = bs.estimate(source[source.g != 2], own, label="y", score="s", groups="g", draws=400)
    act = post.decide(own, COSTS).action == "act"
    assert found.loc[2, ["mean", "lower", "upper"]].tolist() == pytest.approx(batch(post))
    assert found.cost_adapted[2] == pytest.approx(np.where(act, 1 - own.y, 4 * own.y).mean())


def test_the_report_leads_with_advice_and_the_track_record(sites, site, tmp_path):
    source = sites(5, 1, 600)
    post = bs.estimate(source, site(600, 0, 1), label="y", score="s", groups="g", draws=1_000)
    page = post.report(tmp_path / "r.html", costs=COSTS, positive_name="fraud <b>", currency="€").read_text(
        "utf-8"
    )
    assert (
        page.index("What to do")
        < page.index("How common")
        < page.index("Track record")
        < page.index("Policies")
    )
    assert "Keep your rule, and label" in page and "Act on" not in page
    assert "fraud &lt;b&gt;" in page and "€0." in page and "Plot: Estimates beside the truth" in page

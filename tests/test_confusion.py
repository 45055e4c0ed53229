"""Hard results: the exact sampler against independent answers, and what users may give it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesshift as bs

SIGMAS = 4
COUNTS = np.array([[90, 10], [20, 80]])
TARGET = [0] * 620 + [1] * 380


def rows(counts):
    """Results and labels with these counts (K, J)."""
    y, results = np.nonzero(counts)
    return results.repeat(counts[y, results]), y.repeat(counts[y, results])


def draws(post):
    return post.draws.prevalence[:, 1]


def assert_same(values, ess, reference, weights=None):
    """Draws (S, F) have the mean and the spread of weighted reference draws, within both sides' error."""
    weights = np.ones(len(reference)) if weights is None else weights
    weights = weights / weights.sum()
    centre = weights @ reference
    for power in (1, 2):
        ours, theirs = (values - centre) ** power, (reference - centre) ** power
        error = np.sqrt(ours.var(0) / ess + weights**2 @ (theirs - weights @ theirs) ** 2)
        assert (np.abs(ours.mean(0) - weights @ theirs) <= SIGMAS * error).all()


def failed(post):
    return [check.name for check in post.checks if check.passed is False]


@pytest.fixture(scope="module")
def model():
    return bs.ConfusionModel().fit(*rows(COUNTS))


@pytest.mark.parametrize(
    ("counts", "results"),
    [
        ([[2, 1], [0, 2]], [0, 1]),
        ([[8, 2], [3, 7]], [70, 30]),
        ([[9, 3, 0], [2, 4, 6]], [20, 15, 5]),
        ([[9, 1, 0], [5, 5, 0], [1, 9, 0]], [45, 15, 0]),
        ([[9, 1, 0], [1, 7, 2], [0, 2, 8]], [30, 9, 1]),
    ],
)
def test_the_exact_model_matches_plain_importance_sampling(counts, results):
    rng, counts, n = np.random.default_rng(0), np.array(counts), 300_000
    prior = bs.Prior(target_prevalence=0.7)
    post = (
        bs.ConfusionModel(prior=prior)
        .fit(*rows(counts))
        .adapt(np.repeat(range(len(results)), results), drift=0)
    )
    prevalence = rng.dirichlet(np.full(len(counts), 0.7), n)
    rates = np.stack([rng.dirichlet(own + 2 / len(own), n) for own in counts], 1)
    weights = (np.einsum("nk,nkj->nj", prevalence, rates) ** results).prod(1)
    ours = np.c_[post.draws.prevalence, np.concatenate(post.idata.posterior["result_rates"].values)[..., 0]]
    assert_same(ours, post.draws.diagnostics.ess, np.c_[prevalence, rates[:, :, 0]], weights)


@pytest.mark.parametrize("share", [0.3, 0.06])
@pytest.mark.parametrize(
    ("specificity", "distribution"),
    [((90, 100), stats.beta(91, 11)), ("0.85..0.97", stats.uniform(0.85, 0.12))],
)
def test_a_billion_results_match_the_limit(share, specificity, distribution):
    """The apparent rate is then known, and the rates' posterior gains a Jacobian."""
    rng = np.random.default_rng(0)
    found, false = rng.beta(81, 21, 200_000), 1 - distribution.rvs(200_000, random_state=rng)
    prevalence = (share - false) / (found - false)
    weights = ((prevalence > 0) & (prevalence < 1)) / np.abs(found - false)
    post = bs.true_prevalence(round(share * 1e9), 10**9, sensitivity=(80, 100), specificity=specificity)
    assert post.problem.is_exact
    ours = np.c_[draws(post), post.idata.posterior["specificity"].values.ravel()]
    assert_same(ours, post.draws.diagnostics.ess, np.c_[prevalence, 1 - false], weights)


def test_stated_rates_have_a_pymc_model():
    made = bs.ConfusionModel.from_rates(sensitivity="0.6..1", specificity=0.9).pymc_model(TARGET)
    assert {rv.name for rv in made.free_RVs} == {"target_prevalence", "sensitivity"}
    np.testing.assert_allclose(
        made["result_rates"].eval({"sensitivity": 0.8}, mode="FAST_COMPILE"), [[0.9, 0.1], [0.2, 0.8]]
    )


def test_counts_compile_nothing():
    code = (
        "import sys, bayesshift as bs; bs.true_prevalence(5, 30, sensitivity=.9, specificity='9/10').checks"
    )
    subprocess.run([sys.executable, "-c", f"{code}; assert 'nutpie' not in sys.modules"], check=True)


def test_rows_counts_and_stated_rates_agree(model):
    rates = {"sensitivity": "80/100", "specificity": stats.beta(91, b=11)}
    post = model.adapt(TARGET, drift=0)
    for other in (
        bs.true_prevalence(380, 1000, **rates, seed=1),
        bs.ConfusionModel.from_rates(**rates).adapt(np.array(TARGET, bool), seed=2),
        model.adapt(TARGET, weights=np.full(1000, 7.0), drift=0),
    ):
        assert_same(other.draws.prevalence, other.draws.diagnostics.ess / 2, post.draws.prevalence)
        assert other.summary().loc[1, "naive"] == pytest.approx(0.38)


def test_without_drift_is_the_exact_posterior_too():
    model = bs.ConfusionModel().fit(*rows(np.array([[19, 1], [4, 16]])))
    still, exact = model.adapt([0] * 57 + [1] * 3).without_drift(), model.adapt([0] * 57 + [1] * 3, drift=0)
    assert still.problem.is_exact
    assert_same(still.draws.prevalence, still.draws.diagnostics.ess / 2, exact.draws.prevalence)


def test_the_batch_share_of_a_perfect_test_is_its_count():
    post = bs.true_prevalence(7, 20, sensitivity=1, specificity=1, audits=(1, 5))
    np.testing.assert_allclose(post.batch_prevalence.sel({"class": 1}), 8 / 25)
    assert np.isnan(post.summary()["source"]).all()


def test_rows_and_risk_come_from_the_same_draws(model):
    post = model.adapt(TARGET, drift=0, draws=1000)
    found, spared = (post.idata.posterior[name].values.ravel() for name in ("sensitivity", "specificity"))
    hits, alarms = draws(post) * found, (1 - draws(post)) * (1 - spared)
    assert post.predict_proba([1])[0, 1] == pytest.approx((hits / (hits + alarms)).mean())
    risk = post.risk(bs.Costs.binary(false_positive=1, false_negative=1)).sel(policy="unadapted")
    np.testing.assert_allclose(risk.values.ravel(), draws(post) - hits + alarms)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 5), st.integers(0, 2**32))
def test_the_naive_share_is_the_raw_share(k, seed):
    rng = np.random.default_rng(seed)
    counts = (rng.integers(8, size=(k, k)) + 20 * np.eye(k, dtype=int)) * rng.integers(1, 30, size=(k, 1))
    target = rng.integers(k, size=50)
    post = bs.ConfusionModel().fit(*rows(counts)).adapt(target, draws=100)
    np.testing.assert_allclose(post.summary()["naive"], np.bincount(target, minlength=k) / 50)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.integers(0, 12),
    st.floats(0, 1),
    *2 * [st.sampled_from([0, 0.5, 0.9, 1, "0/5", "7/7", "9000/10000", "0..1", "0.899..0.901"])],
)
def test_any_counts_give_a_prevalence(power, share, sensitivity, specificity):
    post = bs.true_prevalence(
        round(share * 10**power), 10**power, sensitivity=sensitivity, specificity=specificity, draws=200
    )
    row = post.summary().loc[1]
    assert 0 <= row.lower <= row.upper <= 1
    assert all("nan" not in check.message for check in post.checks)


def test_several_columns_count_as_their_combination():
    results, y = rows(np.array([[200, 40, 50, 10], [10, 50, 40, 200]]))
    frame = pd.DataFrame({"judge": np.where(results // 2, "yes", "no"), "match": results % 2 == 1})
    together = bs.ConfusionModel().fit(frame, y).adapt(frame[["match", "judge"]][100:], drift=0)
    np.testing.assert_allclose(
        draws(together), draws(bs.ConfusionModel().fit(results, y).adapt(results[100:], drift=0)), atol=0.005
    )
    assert together.idata.posterior["result"].values.tolist() == ["no | 0", "no | 1", "yes | 0", "yes | 1"]


def test_a_result_that_only_the_target_gives_is_counted(model):
    few, many = (model.adapt(TARGET + [7] * n, drift=0) for n in (2, 300))
    assert few.problem.summary.rows == 1002
    assert few.idata.posterior["result"].values.tolist() == ["0", "1", "(other)"]
    np.testing.assert_allclose(few.batch_prevalence * 1002, (few.batch_prevalence * 1002).round())
    assert (failed(few), failed(many)) == ([], ["new_results"])


def test_many_rows_are_merged_without_loss(model):
    target = np.tile(TARGET, 50)
    post, counted = (
        model.adapt(target, drift=0),
        bs.true_prevalence(19_000, 50_000, sensitivity="80/100", specificity="90/100"),
    )
    assert post.summary().loc[1, "naive"] == pytest.approx(0.38)
    assert_same(post.draws.prevalence, post.draws.diagnostics.ess / 2, counted.draws.prevalence)


def test_intervals_hold_with_many_results_and_few_labels(rng, covers):
    found = []
    for seed in range(300):
        rates = rng.dirichlet(np.ones(40), 2)
        model = bs.ConfusionModel().fit(*rows(rng.multinomial(100, rates)))
        row = model.adapt(rng.choice(40, 2000, p=[0.9, 0.1] @ rates), draws=400, seed=seed).summary().loc[1]
        found.append(row[["mean", "lower", "upper"]])
    assert covers(found, 0.1)


def test_both_modes_of_a_doubtful_test_have_their_weight():
    rng = np.random.default_rng(0)
    found, false = rng.beta(3, 2, 200_000), rng.beta(8, 14, 200_000)
    prevalence = (0.4 - false) / (found - false)
    weights = ((prevalence > 0) & (prevalence < 1)) / np.abs(found - false)
    post = bs.true_prevalence(4 * 10**8, 10**9, sensitivity="2/3", specificity="13/20")
    assert post.problem.is_exact
    ours = np.c_[draws(post), post.idata.posterior["sensitivity"].values.ravel() > 0.4]
    assert_same(ours, post.draws.diagnostics.ess, np.c_[prevalence, found > 0.4], weights)


@pytest.mark.parametrize("drift", [0, None])
def test_auditing_flagged_rows_does_not_bias_the_answer(model, drift):
    results, y = rows(np.array([[1080, 120], [160, 640]]))
    audited = np.arange(2000) % np.where(results, 4, 40) == 0
    post = model.adapt(results, labels=np.where(audited, y, np.nan), audit="score", drift=drift)
    row = post.summary().loc[1]
    assert row.lower < 0.4 < row.upper < y[audited].mean()
    assert row.sd < model.adapt(results).summary().loc[1, "sd"]


def test_saving_keeps_the_model_and_the_posterior(model, tmp_path):
    post = model.adapt(TARGET, draws=400)
    model.save(tmp_path / "model.nc")
    post.save(tmp_path / "post.nc")
    np.testing.assert_array_equal(draws(bs.load(tmp_path / "model.nc").adapt(TARGET, draws=400)), draws(post))
    np.testing.assert_array_equal(
        bs.load(tmp_path / "post.nc").predict_proba([0, 1]), post.predict_proba([0, 1])
    )


def test_drift_widens_the_interval():
    still, moved = (
        bs.true_prevalence(380, 1000, sensitivity=0.8, specificity=0.9, drift=d) for d in (None, 0.2)
    )
    assert draws(moved).std() > 2 * draws(still).std()


def test_regions_align_by_name_and_add_up_by_population():
    positives, total = pd.Series({"north": 0, "south": 600}), {"south": 2000, "north": 50}
    options = {"sensitivity": 0.9, "specificity": 0.99, "population": {"north": 3, "south": 1}}
    post = bs.true_prevalence(positives, total, **options)
    by_region = post.summary().xs(1, level="class")
    assert by_region["naive"].tolist() == pytest.approx([0, 0.3])
    assert by_region.loc["north", "lower"] == 0 < by_region.loc["north", "upper"]
    assert by_region.loc["south", "lower"] < 0.29 / 0.89 < by_region.loc["south", "upper"]
    assert float(post.total.sel({"class": 1}).mean()) == pytest.approx(by_region["mean"] @ [0.75, 0.25])
    assert post.difference("south", "north").loc[1, "chance_positive"] > 0.99
    audited = bs.true_prevalence(positives, total, audits={"north": "0/500"}, **options)
    assert audited.summary().loc[("north", 1), "upper"] < by_region.loc["north", "upper"] / 3


def test_a_nearly_empty_region_bounds_the_false_positives_of_the_others():
    positives, total = {"a": 5, "b": 100, "c": 400}, {"a": 5000, "b": 2000, "c": 2000}
    post = bs.true_prevalence(positives, total, sensitivity=0.9, specificity="95/100")
    row = post.summary().loc[("b", 1)]
    assert 0.02 < row.lower < 0.049 / 0.899 < row.upper
    assert "stratum_range" in failed(post)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sensitivity": (0.8, 0.9)}, r"'0\.8\.\.0\.9'"),
        ({"sensitivity": (0, 1)}, "could be a range or counts"),
        ({"sensitivity": 90}, "write 90% as 0.9"),
        ({"sensitivity": "80..90"}, "write 90% as 0.9"),
        ({"sensitivity": "0.9..0.8"}, "lower end first"),
        ({"sensitivity": np.nan}, "between 0 and 1"),
        ({"specificity": (122, 103)}, "a part and then its whole"),
        ({"specificity": stats.uniform(0.8, 0.9)}, "the start and the width"),
        ({"specificity": stats.norm(0.9, 0.01)}, "is not a rate"),
        ({"specificity": stats.beta(2, 2, scale=0.5)}, "is not a rate"),
        ({"positives": 101}, "cannot be"),
        ({"positives": 0.3}, "give counts"),
        ({"positives": 0, "total": 0}, "a total from 1"),
        ({"total": 10**30}, "a total from 1"),
        ({"positives": {"a": 1, "b": 2}}, "two dicts"),
        ({"positives": {"a": 1, "b": 2}, "total": {"a": 9, "c": 9}}, "same two or more"),
        ({"positives": {"a": 1, "A ": 2}, "total": {"a": 9, "b": 9}}, "a name, once"),
        (
            {"positives": {"a": 1, "b": 2}, "total": {"a": 9, "b": 9}, "audits": {"c": (1, 2)}},
            "audits names 'c'",
        ),
        ({"audits": {"a": (1, 2)}}, "as positives are"),
        ({"audits": (10, 3)}, "a part and then its whole"),
        ({"population": {"a": 1}}, "describe regions"),
        ({"prior": bs.Prior(source_prevalence=2)}, "no source rows"),
    ],
)
def test_bad_counts_are_refused(changes, message):
    with pytest.raises(bs.InputError, match=message):
        bs.true_prevalence(
            **{"positives": 30, "total": 100, "sensitivity": 0.9, "specificity": 0.9} | changes
        )


def test_bad_rows_are_refused(model):
    with pytest.raises(bs.InputError, match="use ScoreModel"):
        bs.ConfusionModel().fit(np.linspace(0, 1, 100), [0, 1] * 50)
    with pytest.raises(bs.InputError, match="from_rates"):
        bs.ConfusionModel().fit([0, 1])
    with pytest.raises(bs.InputError, match="blank"):
        model.adapt([0, 1, None])
    with pytest.raises(bs.InputError, match="write them the same way"):
        model.adapt(["no", "yes"] * 20)
    with pytest.raises(bs.InputError, match="write them the same way"):
        bs.ConfusionModel.from_rates(sensitivity=0.9, specificity=0.9).adapt([0, 1, 2])

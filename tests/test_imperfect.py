"""Pools, validation studies and error rates by stratum, against published figures and quadrature."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import bayesshift as bs
from bayesshift.cli import main

LEVELS = np.array([0.5, 0.025, 0.975])
GRID = np.linspace(0, 1, 20_001)[1:-1]
PERFECT = {"sensitivity": 1, "specificity": 1}
# Gelman and Carpenter (2020)
FOUND = [(78, 85), (27, 37), (25, 35)]
SPARED = [(368, 371), (30, 30), (70, 70), (1102, 1102), (300, 300), (311, 311), (500, 500), (198, 200)]
SPARED += [(99, 99), (29, 31), (146, 150), (105, 108), (50, 52)]
HERDS = pd.DataFrame([[80, 210, 0.6, 0.9], [100, 189, 0.65, 0.95], [50, 124, 0.7, 0.99]], [*"cab"])


def assert_quantiles(post, wanted, levels=LEVELS, **where):
    """The draws lie below each wanted value as often as they should, within four Monte Carlo errors."""
    found = (post.prevalence.sel(where).values[..., 1].reshape(-1, 1) < wanted).mean(0)
    assert (abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / post.draws.diagnostics.ess)).all()


def quantiles(density, grid=GRID, levels=LEVELS):
    return np.interp(levels, (density.cumsum() - density / 2) / density.sum(), grid)


@pytest.mark.parametrize(
    ("positives", "total", "found", "wanted"),
    [(22, 42, 1, [0.1412, 0.0925, 0.2024]), (10, 20, 0.9, [0.1609, 0.0826, 0.2860])],
)
def test_pools_match_the_epitools_examples(positives, total, found, wanted):
    post = bs.true_prevalence(positives, total, sensitivity=found, specificity=1, pool_size=5)
    assert_quantiles(post, wanted)
    assert post.summary().loc[1, "naive"] == pytest.approx(positives / total / 5)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(0.001, 0.3), st.lists(st.integers(2, 50), min_size=2, max_size=2, unique=True))
def test_mixed_pools_match_quadrature(share, sizes):
    def chance(p):
        return 0.9 - 0.88 * (1 - np.c_[p]) ** [1, *sizes]

    positives = np.rint(40 * chance(share)[0])
    post = bs.true_prevalence(positives, 40, sensitivity=0.9, specificity=0.98, pool_size=[1, *sizes])
    assert_quantiles(post, quantiles(stats.binom.pmf(positives, 40, chance(GRID)).prod(1)))


def test_when_every_pool_is_positive_any_high_prevalence_fits():
    post = bs.true_prevalence(50, 50, pool_size=10, **PERFECT)
    assert_quantiles(post, quantiles((1 - (1 - GRID) ** 10) ** 50))


def test_a_row_for_each_pool_is_the_same_as_their_counts():
    pools = pd.DataFrame({"size": [5] * 20 + [10] * 10, "hit": [1] * 3 + [0] * 17 + [1] * 4 + [0] * 6})
    rows = bs.true_prevalence(pools.hit, 1, pool_size=pools["size"], **PERFECT)
    assert rows.summary().equals(bs.true_prevalence([3, 4], [20, 10], pool_size=[5, 10], **PERFECT).summary())
    assert rows.batch_prevalence[..., 1].min() == pytest.approx(7 / 200)  # a case in each positive pool


def test_empty_sites_do_not_add_up_to_a_prevalence():
    none = dict.fromkeys("abcdefgh", 0)
    post = bs.true_prevalence(none, 10, pool_size=5, **PERFECT)
    assert post.summary(total=True).loc[1, "mean"] < 0.5 / 52  # a flat prior on each site would give 1 / 52


def test_a_diluted_test_fails_the_check_of_counts():
    post = bs.true_prevalence([30, 5], 100, pool_size=[2, 20], **PERFECT)
    assert [check.name for check in post.checks if check.passed is False] == ["counts"]


def test_herds_with_their_own_rates_match_epir(tmp_path):
    flat = bs.Prior(target_prevalence=1)
    post = bs.true_prevalence(HERDS[0], HERDS[1], sensitivity=HERDS[2], specificity=HERDS[3], prior=flat)
    published = [(0.56, 0.43, 0.70), (0.80, 0.68, 0.92), (0.57, 0.45, 0.70)]
    for (name, (positives, total, found, spared)), figures in zip(HERDS.iterrows(), published, strict=True):
        exact = quantiles(stats.binom.pmf(positives, total, GRID * found + (1 - GRID) * (1 - spared)))
        assert exact == pytest.approx(figures, abs=0.01)
        assert_quantiles(post, exact, stratum=name)
    post.save(tmp_path / "herds.nc")
    post = bs.load(tmp_path / "herds.nc")
    measures = post.performance(strata=True)["mean"].unstack()
    assert np.allclose(measures.sensitivity, HERDS[2].sort_index())
    assert np.allclose(post.predict_proba([1, 1, 1], by=[*"abc"])[:, 1], measures.precision, atol=0.003)


def new_site(studies, scale, odds):
    """The chance of each log odds at one more site, with every parameter on a grid."""
    mean, sd = np.linspace(-4, 10, 71)[:, None], np.linspace(0.05, 4, 80)
    kernel = stats.norm.pdf(odds, mean[..., None], sd[:, None])
    kernel /= kernel.sum(2, keepdims=True)
    fit = (kernel @ stats.binom.pmf(*np.transpose(studies), expit(odds)[:, None])).prod(2)
    return np.einsum("ms,msx->x", fit * stats.norm.pdf(mean, 4, 2) * stats.norm.pdf(sd, 0, scale), kernel)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_several_studies_match_gelman_and_carpenters_model(scale):
    odds, grid = np.linspace(-8, 16, 241), np.geomspace(1e-4, 1, 150)
    found, spared, rate = new_site(FOUND, scale, odds), new_site(SPARED, scale, odds), expit(odds)
    chances = (p * rate[:, None] + (1 - p) * (1 - rate) for p in grid)
    density = [found @ np.exp(50 * np.log(q) + 3280 * np.log1p(-q)) @ spared for q in chances] * grid
    post = bs.true_prevalence(50, 3330, sensitivity=FOUND, specificity=SPARED, study_sd=scale)
    assert_quantiles(post, quantiles(density, grid))
    if scale == 1:
        assert quantiles(density, grid)[0] == pytest.approx(0.016, abs=0.0005)
    else:
        assert post.summary(ci_kind="hdi").loc[1, "upper"] == pytest.approx(0.021, abs=0.001)


def test_a_second_distribution_is_not_given_the_firsts_density():
    for centre in 0.2, 0.7:
        belief = pm.LogitNormal.dist(np.log(centre / (1 - centre)), 0.05)
        post = bs.true_prevalence(
            1, 2, sensitivity=belief, specificity=1, prior=bs.Prior(target_prevalence=belief)
        )
        assert post.idata["posterior"]["sensitivity"].mean() == pytest.approx(centre, abs=0.01)
        assert post.summary().loc[1, "mean"] == pytest.approx(centre, abs=0.01)


def test_fractions_are_counts_and_words_are_results():
    assert_quantiles(bs.true_prevalence(4.6, 31.5, **PERFECT), stats.beta.ppf(LEVELS, 5.6, 27.9))
    model = bs.ConfusionModel.from_rates(sensitivity="80.5/90.2", specificity=0.95)
    words = model.adapt(["Positive"] * 30 + ["negative"] * 70).summary()
    pd.testing.assert_frame_equal(words, model.adapt([1] * 30 + [0] * 70).summary())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pool_size": 2.5}, "whole number of cases"),
        ({"pool_size": [2, 5, 9], "positives": [1, 2]}, "one length"),
        ({"positives": [1, 2]}, "need pool_size="),
        ({"pool_size": 5, "drift": 0.1}, "do not go with pools"),
        ({"study_sd": 0.3}, "needs a list of validation studies"),
        ({"sensitivity": {"a": 0.9, "b": 0.8}}, "same two or more"),
        ({"positives": 0.015}, "cannot be"),
    ],
)
def test_bad_counts_are_refused(changes, message):
    with pytest.raises(bs.InputError, match=message):
        bs.true_prevalence(**{"positives": 3, "total": 20} | PERFECT | changes)


def test_the_command_line_reads_pools_and_rates_from_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "site,size,positives,total,found\nn,5,3,20,90/100\nn,10,6,20,90/100\ns,5,1,30,0.8\n"
    (tmp_path / "pools.csv").write_text(rows)
    words = "counts pools.csv --by site --pool-size size --sensitivity found --specificity 1"
    assert (
        main([*words.split(), "--json", "--report", "pools.html", "--false-positive=1", "--false-negative=9"])
        == 0
    )
    given = {"n": [3, 6], "s": 1}, {"n": 20, "s": 30}
    rates = {"sensitivity": {"n": (90, 100), "s": 0.8}, "specificity": 1}
    post = bs.true_prevalence(*given, pool_size={"n": [5, 10], "s": 5}, **rates)
    found = json.loads(capsys.readouterr().out)["strata"]["n"]
    assert (found["rows"], found["prevalence"]["1"]["mean"]) == (300, post.summary().loc[("n", 1), "mean"])
    with pytest.raises(bs.InputError, match="not forecast"):
        post.forecast(target_rows=100)

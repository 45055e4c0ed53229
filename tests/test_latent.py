"""Several tests and no gold standard."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesshift as bs
from bayesshift.cli import main

# Joseph, Gyorkos and Coupal (1995)
JOSEPH = pd.DataFrame({"stool": [*"++--"], "serology": [*"+-+-"], "n": [38, 2, 87, 35]})
FOUND = {"stool": "beta(4.44,13.31)", "serology": "beta(21.96,5.49)"}
SPARED = {"stool": "beta(71.25,3.75)", "serology": "beta(4.1,1.76)"}
TEXTBOOK = bs.LatentClassModel(independent=True)


def results(y, m, right, rng, k=2):
    wrong = (y[:, None] + rng.integers(1, k, (len(y), m))) % k
    return pd.DataFrame(np.where(rng.random(wrong.shape) < right, y[:, None], wrong), columns=[*"abcdef"[:m]])


def verdicts(post):
    return {check.name: check.passed for check in post.checks}


def holds(table, truth):
    return bool((abs(table["mean"] - truth) < 3.5 * table["sd"]).all())


def test_strongyloides_matches_the_published_posterior():
    post = bs.LatentClassModel(FOUND, SPARED, independent=True).adapt(JOSEPH, counts="n", draws=20_000)
    draws, levels = post.idata["posterior"], np.array([0.5, 0.025, 0.975, 0.5, 0.5])
    below = [(draws["target_prevalence"].sel({"class": "+"}) < x).mean() for x in (0.773, 0.517, 0.923)]
    below += [*(draws["sensitivity"] < [0.305, 0.888]).mean(["chain", "draw"])]
    # The reference was itself sampled, by slowly mixing chains: taken here as worth 1,000 draws.
    error = np.sqrt(levels * (1 - levels) * (1 / post.draws.diagnostics.ess + 1 / 1_000))
    assert (abs(np.array(below) - levels) < 3 * error).all()
    assert post.positive == "+" and verdicts(post)["identified"] is None


def test_dependence_matches_dendukuri_and_josephs_covariances():
    rng, n = np.random.default_rng(0), 400_000
    share, chance = rng.random(n), 0
    for weight, rates, order in (share, FOUND, 1), (1 - share, SPARED, -1):
        a, b = (rng.beta(*map(float, rate[5:-1].split(",")), n) for rate in rates.values())
        c = rng.random(n) * (np.minimum(a, b) - a * b)
        cells = [a * b + c, a * (1 - b) - c, (1 - a) * b - c, (1 - a) * (1 - b) + c]
        chance = chance + weight * np.array(cells[::order])
    weights = np.exp((logs := JOSEPH.n.to_numpy() @ np.log(chance)) - logs.max())
    post = bs.LatentClassModel(FOUND, SPARED).adapt(JOSEPH, counts="n")
    row, worth = post.summary().loc["+"], weights.sum() ** 2 / (weights @ weights)
    error = row["sd"] * np.sqrt(1 / worth + 1 / post.draws.diagnostics.ess)
    assert row["mean"] == pytest.approx(np.average(share, weights=weights), abs=4 * error)


def test_two_tests_need_priors_or_populations_that_differ():
    rng = np.random.default_rng(0)
    alone = TEXTBOOK.adapt(JOSEPH, counts="n")
    message = next(check.message for check in alone.checks if check.name == "identified")
    assert verdicts(alone)["identified"] is False and "2 more rates" in message and "by=" in message
    y = (rng.random(3_000) < np.repeat([0.1, 0.6], 1_500)).astype(int)
    table = results(y, 2, np.array([0.9, 0.8]), rng)
    post = TEXTBOOK.adapt(table, by=np.repeat(["low", "high"], 1_500))
    assert verdicts(post)["identified"] and holds(post.summary().xs(1, level="class"), [0.6, 0.1])
    assert post.error_rates()["mean"].to_numpy() == pytest.approx([0.9, 0.9, 0.8, 0.8], abs=0.05)
    low, high = post.predict_proba(table[:1].assign(a=1, b=0).loc[[0, 0]], by=["low", "high"])[:, 1]
    assert low < 0.35 and high > 0.65
    assert verdicts(TEXTBOOK.adapt(table, by=np.arange(3_000) % 2))["identified"] is False


def test_three_classes_with_blanks_keep_their_names():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 1_000, p=[0.6, 0.3, 0.1])
    table = results(y, 3, 0.85, rng, k=3).map(["cat", "dog", "fox"].__getitem__)
    post = TEXTBOOK.adapt(table.mask(rng.random(table.shape) < 0.1))
    assert post.classes.tolist() == ["cat", "dog", "fox"] and holds(post.summary(), [0.6, 0.3, 0.1])
    assert (post.error_rates().lower > 0.5).all()


def test_a_copied_test_is_named():
    rng = np.random.default_rng(0)
    table = results((rng.random(2_000) < 0.3).astype(int), 5, 0.8, rng)
    assert verdicts(TEXTBOOK.adapt(table))["pairs"]
    copied = TEXTBOOK.adapt(table.assign(e=table.e.where(rng.random(2_000) < 0.6, table.d)))
    check = next(check for check in copied.checks if check.name == "pairs")
    assert check.passed is False and "“d” and “e”" in check.message


def test_a_reversed_test_is_named():
    rng = np.random.default_rng(0)
    table = results((rng.random(500) < 0.3).astype(int), 5, 0.85, rng)
    checks = TEXTBOOK.adapt(table.assign(c=1 - table.c)).checks
    assert any(check.passed is False and "“c” does worse than chance" in check.message for check in checks)


def test_the_default_allows_for_shared_errors_and_labels_measure_them():
    rng = np.random.default_rng(0)
    y = (rng.random(2_000) < 0.5).astype(int)
    table = results(y * (rng.random(2_000) > 0.2), 4, 0.8, rng)  # all miss the same fifth of the positives
    labels = np.where(np.arange(2_000) < 200, y, np.nan)
    posts = TEXTBOOK.adapt(table), *(bs.LatentClassModel().adapt(table, labels=own) for own in (None, labels))
    textbook, default, labelled = (post.summary().loc[1] for post in posts)
    assert textbook.upper < 0.5 and default.lower < 0.5 < default.upper
    assert holds(posts[2].summary(), 0.5) and labelled["sd"] < default["sd"] / 3


def test_rows_and_counts_agree_from_python_and_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = JOSEPH.loc[JOSEPH.index.repeat(JOSEPH.n), ["stool", "serology"]]
    post = bs.LatentClassModel(FOUND, SPARED).adapt(rows)
    JOSEPH.to_csv("counts.csv", index=False)
    stated = {"sensitivity": FOUND, "specificity": SPARED}
    words = [f"--{name}={test}={rate}" for name, own in stated.items() for test, rate in own.items()]
    words += ["--count", "n", "--json", "--save", "post.nc", "--report", "report.html"]
    words += ["--false-positive=1", "--false-negative=1"]
    assert main(["latent", "counts.csv", *words]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["prevalence"]["+"]["mean"] == pytest.approx(post.summary().loc["+", "mean"])
    assert found["error_rates"]["stool"]["sensitivity"]["mean"] == post.error_rates()["mean"].iloc[0]
    assert np.allclose(bs.load("post.nc").predict_proba(rows), post.predict_proba(rows))
    assert "serology" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {}, "'n' are not the same two or more classes"),
        ({}, {"tests": "stool"}, "two or more tests"),
        ({"sensitivity": 0.9}, {"counts": "n"}, "must name each test"),
        ({"sensitivity": {"n": 0.9}}, {"counts": "n"}, "the tests are"),
        ({}, {"counts": "n", "population": {"a": 1}}, "by="),
        ({}, {"counts": "n", "labels": [None] * 4}, "holds no label"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.LatentClassModel(**model).adapt(JOSEPH, **options)

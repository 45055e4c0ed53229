"""What was labelled is known; and judges' verdicts, as they come."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesshift as bs

ENDS = ["mean", "lower", "upper"]


def test_reading_every_flagged_row_and_sampling_the_rest():
    flagged = np.arange(10_000) < 500
    read = np.where(np.arange(10_000) < 622, np.arange(10_000) < 200, np.nan)
    post = bs.estimate(pd.DataFrame({"flag": flagged, "y": read}), label="y", result="flag")
    found = post.performance()
    np.testing.assert_allclose(found.loc["precision"], 0.4, rtol=1e-5)
    assert 0.4 < found.loc["sensitivity", "lower"] < 0.6 and found.loc["sensitivity", "upper"] > 0.99
    assert float(post.batch_prevalence.sel({"class": 1}).min()) == pytest.approx(0.02)


@pytest.mark.parametrize("by", [None, "half"])
def test_a_target_that_is_all_labelled_gives_its_counts(by, rows):
    model, (s, y) = (
        bs.ScoreModel().fit(pd.DataFrame({"s": (source := rows(500, [0.5, 0.5], 3))[0]}), source[1]),
        rows(400, [0.7, 0.3], 1),
    )
    post = model.adapt(pd.DataFrame({"s": s, "half": np.arange(400) % 2}), labels=y, by=by)
    hits, flagged = ((s >= 1) & (y == 1)).sum(), s >= 1
    counts = {
        "precision": hits / flagged.sum(),
        "sensitivity": hits / y.sum(),
        "accuracy": np.mean(flagged == y),
    }
    counts["f1"] = 2 * hits / (flagged.sum() + y.sum())
    np.testing.assert_allclose(
        post.performance(threshold=1).loc[[*counts]].T, [[*counts.values()]] * 3, rtol=1e-6
    )
    cost = post.compare(bs.Costs.binary(false_positive=1, false_negative=4), threshold=1).loc["threshold"]
    np.testing.assert_allclose(cost[:3], np.mean((flagged > y) + 4 * (flagged < y)), rtol=1e-6)
    if by:
        own = post.performance(threshold=1, strata=True).loc[(1, "accuracy")]
        np.testing.assert_allclose(own, np.mean((flagged == y)[1::2]), rtol=1e-6)


def test_error_rates_of_a_drifted_target_are_covered(rows, covers):
    model, found, truths = bs.ScoreModel().fit(*rows(1_000, [0.5, 0.5])), [], []
    for seed in range(300):
        s, y = rows(1_500, [0.7, 0.3], 1.4)
        post = model.adapt(s, labels=np.where(np.arange(1_500) < 150, y, np.nan), draws=400, seed=seed)
        found.append(post.performance(threshold=1).loc[["precision", "sensitivity"]])
        truths.append([y[s >= 1].mean(), np.mean(s[y == 1] >= 1)])
    assert all(covers(np.array(found)[:, j], np.array(truths)[:, j]) for j in range(2))


@pytest.mark.parametrize("kind", ["score", "result"])
def test_precision_is_a_number_under_heavy_drift(kind, rows):
    (s, y), target = rows(500, [0.5, 0.5]), rows(2_000, [0.98, 0.02])[0] - 1
    source, target = (pd.DataFrame({"x": x if kind == "score" else x > 1}) for x in (s, target))
    found = bs.estimate(source.assign(y=y), target, label="y", **{kind: "x"}).performance()
    assert np.isfinite(found.to_numpy()).all()


def test_a_hard_result_is_its_own_rule_in_each_stratum(rows):
    (s, y), target = (
        rows(4_000, [0.5, 0.5]),
        np.append(rows(3_000, [0.97, 0.03])[0], rows(3_000, [0.5, 0.5])[0]),
    )
    post = bs.ConfusionModel().fit(s > 1, y).adapt(target > 1, by=np.repeat(["rare", "even"], 3_000), drift=0)
    found = post.performance(strata=True)
    truth = {("rare", "sensitivity"): 0.841, ("rare", "precision"): 0.141, ("even", "precision"): 0.841}
    assert all(abs(found["mean"][key] - value) < np.ptp(found.loc[key]) < 0.3 for key, value in truth.items())


def test_one_table_is_right_when_labels_follow_the_score(rows, rng, covers):
    found = []
    for seed in range(300):
        s, y = rows(3_000, [0.85, 0.15])
        p = expit(2 * s - 2 + np.log(0.15 / 0.85))
        table = pd.DataFrame({"p": p, "y": np.where(rng.random(3_000) < 0.02 + 0.06 * p, y, np.nan)})
        found.append(bs.estimate(table, label="y", score="p", draws=400, seed=seed).summary().loc[1, ENDS])
    assert covers(found, 0.15)


def test_one_table_whose_labels_are_all_of_one_class(rows):
    p = expit(2 * rows(2_000, [0.99, 0.01])[0] - 6.6)
    row = (
        bs.estimate(pd.DataFrame({"p": p, "y": pd.Series([0] * 60)}, range(2_000)), label="y", score="p")
        .summary()
        .loc[1]
    )
    assert row.lower < 0.01 < row.upper < 0.08


def test_labelled_weeks_show_their_counts(rows):
    s, y = rows(1_600, [0.7, 0.3])
    week = np.arange(1_600) // 200
    table = pd.DataFrame({"s": s, "week": week, "y": np.where(week < 6, y, np.nan)})
    found = bs.estimate(table, label="y", score="s", by="week").summary(batch=True).xs(1, level="class")
    counted = np.bincount(week, y) / 200
    np.testing.assert_allclose(found[ENDS][:6].T, [counted[:6]] * 3, atol=1e-6)
    assert (abs(found["mean"] - counted) < 4 * found.sd)[6:].all() and found.sd.max() < 0.08


def test_known_chances_undo_picking_by_what_the_score_misses(rows, rng, holds):
    model, (s, y) = bs.ScoreModel().fit(*rows(300, [0.5, 0.5], 1)), rows(20_000, [0.7, 0.3], 1)
    chance = np.where(rng.normal(2 * y) > 1, 0.2, 0.03)
    labels = np.where(rng.random(20_000) < chance, y, np.nan)
    assert holds(model.adapt(s, labels=labels, chance=chance), [0.7, 0.3], sd=0.02)
    assert not holds(model.adapt(s, labels=labels), [0.7, 0.3], sd=1)


def test_a_small_stratum_unlike_the_rest_gets_a_wide_interval(rows, rng):
    model, by, held = (
        bs.ScoreModel().fit(*rows(1_000, [0.5, 0.5])),
        np.repeat(range(21), [200] * 20 + [5]),
        [],
    )
    for seed in range(100):
        scores = rng.normal(2 * (rng.random(len(by)) < np.where(by < 20, 0.1, 0.6)))
        row = model.adapt(scores, by=by, draws=1_000, seed=seed).summary().loc[(20, 1)]
        held.append(row.lower <= 0.6 <= row.upper)
    assert np.mean(held) >= 0.9 - 3.5 * np.sqrt(0.9 * 0.1 / 100)


def test_an_error_matrix_gives_olofssons_areas():
    """Olofsson et al. (2014), whose intervals are symmetric and leave out errors that were never seen."""
    names = ["loss", "gain", "forest", "other"]
    counts = pd.DataFrame([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]], names, names)
    post = bs.from_audit(counts, dict(zip(names, [200_000, 150_000, 3_200_000, 6_450_000], strict=True)))
    found = 900_000 * post.summary().loc[names]
    area, margin = np.array([21_158, 11_686, 285_770, 581_386]), np.array([6_158, 3_756, 15_510, 16_282])
    assert (abs(found["mean"] - area) < 0.2 * margin).all() and (
        abs(1.96 * found.sd / margin - 1) < 0.2
    ).all()
    assert post.performance(positive="loss").loc["precision", "mean"] == pytest.approx(66 / 75, abs=0.01)
    assert not [check for check in post.checks if check.passed is False]


@pytest.mark.parametrize(
    ("counts", "sizes", "words"),
    [
        ([[9, 1], [2, 8]], [100], "each of the results"),
        ([[9, 1], [2, 8]], [0.9, 0.1], "not shares"),
        ([[9, 1], [0, 0]], [100, 50], "was reviewed"),
        ([[9.5, 1], [2, 8]], [100, 50], "whole numbers"),
        ([[9, 0], [2, 0]], [100, 50], "No reviewed row"),
        ([["a", 1], [2, 8]], [100, 50], "table of numbers"),
    ],
)
def test_a_bad_error_matrix_is_refused(counts, sizes, words):
    with pytest.raises(bs.InputError, match=words):
        bs.from_audit(counts, sizes)


def test_a_source_that_was_sampled_by_result_is_pointed_to_the_audit_route():
    model = bs.ConfusionModel().fit([1] * 100 + [0] * 100, [1] * 62 + [0] * 136 + [1] * 2)
    with pytest.raises(bs.InputError, match="from_audit"):
        model.adapt([1] * 100 + [0] * 9_900)
    row = bs.from_audit([[98, 2], [38, 62]], [9_900, 100]).summary().loc[1]
    assert row.lower < 0.026 < row.upper < 0.08


def judges(rng, n, share, count=3):
    """Grades from 1 to 5, some of them blank."""
    grade = rng.choice(np.arange(1, 6), n, p=share)
    given = np.clip(np.rint(rng.normal(grade[:, None], 0.9, (n, count))), 1, 5)
    return (
        pd.DataFrame(np.where(rng.random(given.shape) < 0.08, np.nan, given))
        .add_prefix("j")
        .assign(grade=grade)
    )


@pytest.mark.parametrize(
    ("kind", "count"), [("score", 1), ("score", 3), ("score", 5), ("result", 1), ("result", 3)]
)
def test_judges_with_grades_and_blanks(kind, count, rng):
    share = np.array([0.05, 0.1, 0.15, 0.3, 0.4])
    source, target = judges(rng, 700, [0.2] * 5, count), judges(rng, 2_000, share, count)
    named = {kind: [f"j{j}" for j in range(count)], "drift": 0}
    mean, lower, upper = bs.estimate(source, target, label="grade", **named).mean_grade().loc["total"]
    assert abs(mean - share @ np.arange(1, 6)) < upper - lower < 0.5
    good = (
        bs.estimate(source.assign(good=source.grade > 3), target, label="good", **named).summary().loc[True]
    )
    assert abs(good["mean"] - 0.7) < 0.12 + 4 * good.sd < 0.3  # grades also shift within "good"


def test_the_mean_grade_by_stratum_and_its_difference(rng):
    target = pd.concat([judges(rng, 900, s) for s in ([0.2] * 5, [0, 0, 0.2, 0.4, 0.4])], ignore_index=True)
    table = target.assign(
        system=np.repeat(["old", "new"], 900), grade=target.grade.where(target.index % 9 == 0)
    )
    post = bs.estimate(table, label="grade", score=["j0", "j1", "j2"], by="system")
    assert post.mean_grade().index.tolist() == ["new", "old", "total"]
    gap = post.mean_grade(difference=("new", "old")).iloc[0]
    assert abs(gap["mean"] - 1.2) < gap.upper - gap.lower < 0.6 and gap.chance_positive > 0.99
    with pytest.raises(bs.InputError, match="grades="):
        bs.ConfusionModel().fit(["a", "b"] * 20, ["a", "b", "b", "b"] * 10).adapt(["a", "b"] * 9).mean_grade()


def test_far_more_blanks_than_the_source_had_are_refused(rng):
    source, target = judges(rng, 400, [0.2] * 5, 1), judges(rng, 400, [0.2] * 5, 1)
    for kind in ("score", "result"):
        with pytest.raises(bs.InputError, match="far more than in the source"):
            bs.estimate(
                source.assign(y=source.grade > 3), target.where(target.j0 < 3), label="y", **{kind: "j0"}
            )


def test_the_report_of_one_table_speaks_of_no_source(tmp_path):
    matrix = pd.DataFrame([[298, 2], [300, 200]], index=[0, 1], columns=[0, 1])
    bs.from_audit(matrix, {0: 9_500, 1: 500}).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "10,000 rows, 800 of them labelled" in page and "a fair sample" in page
    assert "more source rows" not in page and "learnt from" not in page

import numpy as np
import pandas as pd
import pytest

import bayesshift as bs


def audited(y, picked):
    return np.where(picked, y, np.nan)


def sd(post):
    return post.summary().loc[1, "sd"]


def test_random_audits_sharpen_and_are_counted_once(rows):
    model, (target, y) = bs.ScoreModel().fit(*rows(60, [0.5, 0.5], 1)), rows(400, [0.7, 0.3], 1)
    assert sd(model.adapt(target, labels=audited(y, np.arange(400) < 100))) < sd(model.adapt(target))
    post = model.adapt(target, labels=y)
    assert sd(post) == pytest.approx(np.sqrt(y.mean() * (1 - y.mean()) / 403), rel=4 / np.sqrt(2 * 4_000))
    assert np.allclose(post.batch_prevalence.sel({"class": 1}), y.mean())


@pytest.mark.parametrize(
    "rates", [(0.05, 0.05), (0.02, 0.4), (0, 0.6)], ids=["random", "mostly flagged", "only flagged"]
)
def test_audits_cover_however_scores_pick_them(rates, rows, rng, covers):
    found = []
    for seed in range(300):
        model, (target, y) = bs.ScoreModel().fit(*rows(200, [0.5, 0.5], 1.5)), rows(1_500, [0.7, 0.3], 1.5)
        labels = audited(y, rng.random(1_500) < np.where(target > 1.2, rates[1], rates[0]))
        post = model.adapt(target, labels=labels, audit="score", draws=400, seed=seed)
        found.append(post.summary().loc[1, ["mean", "lower", "upper"]])
    assert covers(found, 0.3, slack=1.3 if rates[0] else 1.6)  # unaudited scores may have drifted


def test_a_sample_that_is_not_random_is_noticed_and_corrected(rows, rng, verdict, holds):
    model, (target, y) = bs.ScoreModel().fit(*rows(200, [0.5, 0.5])), rows(3_000, [0.8, 0.2])
    post = model.adapt(
        target, labels=audited(y, rng.random(3_000) < np.where(target > 1, 0.5, 0.03)), audit="random"
    )
    assert verdict(post, "audit_selection") is False and holds(post, [0.8, 0.2], sd=0.035)


def test_auditing_only_flagged_rows_leaves_the_rest_untested(rows, verdict):
    model, (target, y) = bs.ScoreModel().fit(*rows(200, [0.5, 0.5])), rows(1_000, [0.8, 0.2])
    post = model.adapt(target, labels=audited(y, target > 1.5), audit="score")
    assert verdict(post, "audit_selection") is None


def test_audits_correct_a_drifted_target(rows, holds, verdict):
    scores, y = rows(4_000, [0.5, 0.5])
    model, (target, truth) = bs.ConfusionModel().fit(scores > 1, y), rows(4_000, [0.5, 0.5], gap=0.8)
    assert not holds(model.adapt(target > 1), [0.5, 0.5], sd=1)
    post = model.adapt(target > 1, labels=audited(truth, np.arange(4_000) < 200))
    assert holds(post, [0.5, 0.5], sd=0.04) and verdict(post, "audit_agreement") is False


@pytest.mark.parametrize("kind", ["score", "result"])
@pytest.mark.parametrize("audit", [None, "random", "score"])
def test_one_table_with_mostly_blank_labels(kind, audit, rows, rng, holds):
    scores, y = rows(6_000, [0.7, 0.3], 1.5)
    rate = np.where(scores > 1, 0.3, 0.04) if audit != "random" else 0.05
    table = pd.DataFrame(
        {"judge": scores if kind == "score" else scores > 1, "human": audited(y, rng.random(6_000) < rate)}
    )
    post = bs.estimate(table, label="human", audit=audit, **{kind: "judge"})
    assert holds(post, [0.7, 0.3], sd=0.03)
    if audit == "random":
        assert np.sqrt(0.21 / 6_000) < sd(post) < np.sqrt(0.21 / table.human.count())


def test_one_table_may_stack_a_source_on_a_shifted_target(rows, holds):
    (source, y), target = rows(600, [0.5, 0.5]), rows(2_000, [0.9, 0.1])[0]
    table = pd.DataFrame({"x": np.append(source, target), "y": np.append(y, np.full(2_000, np.nan))})
    assert holds(bs.estimate(table, label="y", audit="class"), [0.9, 0.1], sd=0.028)


def test_survey_weights_undo_oversampling_on_either_side(rows, rng, holds):
    (source, y), target = rows(6_000, [0.5, 0.5]), rows(12_000, [0.8, 0.2])[0]
    chance = [np.where(part > 1, 0.8, 0.15) for part in (source, target)]
    kept = [rng.random(len(p)) < p for p in chance]
    model = bs.ScoreModel().fit(source[kept[0]], y[kept[0]], weights=1 / chance[0][kept[0]])
    assert holds(model.adapt(target[kept[1]], weights=1 / chance[1][kept[1]]), [0.8, 0.2], sd=0.022)
    assert not holds(model.adapt(target[kept[1]], drift=0), [0.8, 0.2], sd=1)

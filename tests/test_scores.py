from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

import bayesshift as bs
from bayesshift.decisions.intervals import interval, row_interval


@pytest.mark.parametrize(
    ("truth", "labels", "n", "gap", "width"),
    [
        ([0.7, 0.3], 400, 500, 2, None),
        ([1, 0], 400, 500, 2, 0.08),
        ([0.7, 0.3], 400, 5, 2, 0.85),
        ([0.6, 0.4, 0, 0, 0], 500, 500, 2, None),
        ([0.1, 0.2, 0.3, 0.2, 0.2], 500, 500, 0, 0.85),  # as wide as the prior
    ],
    ids=["usual", "prevalence 0", "five rows", "most absent", "useless"],
)
def test_intervals_cover(truth, labels, n, gap, width, rows, covers):
    found, k = [], len(truth)
    for seed in range(300):
        model = bs.ScoreModel().fit(*rows(labels, [1 / k] * k, gap))
        found.append(
            model.adapt(rows(n, truth, gap)[0], drift=0, draws=400, seed=seed)
            .summary()
            .loc[1, ["mean", "lower", "upper"]]
        )
    assert covers(found, truth[1], width=width)


def test_row_and_risk_intervals_cover(rows, covers):
    probabilities, risks, truths, grid = [], [], [], np.linspace(-1, 3, 201)
    costs = bs.Costs.binary(false_positive=1, false_negative=4)
    for seed in range(300):
        post = (
            bs.ScoreModel()
            .fit(*rows(500, [0.5, 0.5]))
            .adapt(rows(800, [0.8, 0.2])[0], drift=0, draws=400, seed=seed)
        )
        probabilities.append([post.predict_proba([1.5])[0, 1], *post.predict_interval([1.5])[0, 1]])
        cut = grid[(post.decide(grid, costs).action == "act").to_numpy().argmax()]
        risks.append(post.compare(costs).loc["adapted"][:3])
        truths.append(0.8 * norm.sf(cut) + 0.2 * 4 * norm.cdf(cut - 2))
    assert covers(probabilities, expit(1 + np.log(0.25))) and covers(risks, np.array(truths))


@pytest.mark.parametrize("distort", [lambda s: expit(5 * s), lambda s: 1e4 + 300 * s, lambda s: -s, np.exp])
def test_any_monotone_score_gives_the_right_probabilities(distort, rows, holds):
    (scores, y), target = rows(6_000, [0.5, 0.5]), rows(4_000, [0.8, 0.2])[0]
    post, x = bs.ScoreModel().fit(distort(scores), y).adapt(distort(target)), np.array([0.0, 1, 2])
    assert holds(post, [0.8, 0.2], sd=0.013)
    p, width = post.predict_proba(distort(x))[:, 1], np.diff(post.predict_interval(distort(x))[:, 1])[:, 0]
    assert (np.abs(p - expit(2 * x - 2 + np.log(0.25))) < width).all()


def test_score_columns_align_by_class_name(rows, holds):
    (scores, y), target = rows(600, [1 / 3] * 3), rows(600, [0.7, 0.2, 0.1])[0]
    names = np.array(["a", "b", "c"])
    source, target = (pd.DataFrame(part, columns=names) for part in (scores, target))
    assert holds(
        bs.ScoreModel().fit(source[["c", "a", "b"]], names[y]).adapt(target[["b", "c", "a"]]),
        [0.7, 0.2, 0.1],
        sd=0.045,
    )


def test_score_columns_in_another_order_are_matched_or_refused(rows):
    scores, y = rows(300, [1 / 3] * 3)
    names, order = np.array(["bird", "cat", "dog"]), [1, 2, 0]
    frame = pd.DataFrame(scores, columns=names).add_prefix("p_")
    posts = [bs.ScoreModel().fit(part, names[y]).adapt(frame) for part in (frame, frame.iloc[:, order])]
    assert posts[0].prevalence.equals(posts[1].prevalence)
    np.testing.assert_array_equal(posts[1].predict_proba(scores[:, order]), posts[0].predict_proba(scores))
    with pytest.raises(bs.InputError, match="seems to be 2, 0, 1"):
        bs.ScoreModel().fit(scores[:, order], names[y])


def test_a_single_score_needs_to_know_its_class(rows):
    scores, y = rows(200, [0.5, 0.5])
    names = np.array(["no_disease", "disease"])[y]
    with pytest.raises(bs.InputError, match="positive="):
        bs.ScoreModel().fit(scores, names)
    assert (
        bs.ScoreModel().fit(scores, names, positive="disease").adapt(scores).predict_proba([4.0])[0, 0] > 0.9
    )


def test_a_lone_column_of_another_name_is_not_taken_for_the_score(rows):
    scores, y = rows(200, [0.5, 0.5])
    with pytest.raises(bs.InputError, match="'score'"):
        bs.ScoreModel().fit(pd.Series(scores, name="score"), y).adapt(pd.DataFrame({"age": scores}))


def test_scores_on_another_scale_are_refused(rows):
    scores, y = rows(200, [0.5, 0.5])
    with pytest.raises(bs.InputError, match="one scale"):
        bs.ScoreModel().fit(expit(scores), y).adapt(100 * expit(scores))


def test_trained_prevalence_is_what_unadapted_assumes(rows):
    scores, y = rows(2_000, [0.9, 0.1])
    p = expit(2 * scores - 2)
    told, untold = (bs.ScoreModel(trained_prevalence=t).fit(p, y).adapt(p) for t in ([0.5, 0.5], None))
    costs = bs.Costs.binary(false_positive=1, false_negative=1)
    assert (
        told.summary().loc[1, "naive"] == untold.summary().loc[1, "naive"] == pytest.approx(np.mean(p >= 0.5))
    )
    assert told.compare(costs).loc["unadapted", "risk"] == pytest.approx(np.mean((p >= 0.5) != y), abs=0.03)
    assert untold.compare(costs).loc["unadapted", "risk"] < 0.1


def test_constant_scores_give_the_prior_back(verdict):
    post = bs.ScoreModel().fit(np.full(100, 0.3), np.arange(100) % 2).adapt(np.full(500, 0.3))
    assert post.summary().loc[1, "upper"] - post.summary().loc[1, "lower"] > 0.9
    assert verdict(post, "separation") is False


def test_in_sample_scores_are_noticed(verdict):
    table = pd.read_csv(files("bayesshift") / "data" / "telecom_churn.csv").sample(frac=1, random_state=0)
    X, y, target = table.iloc[:1_500, :-1], table.churned.iloc[:1_500], table.iloc[1_500:, :-1]
    forest = RandomForestClassifier(50, random_state=0).fit(X, y)
    seen, held_out = forest.predict_proba(X), cross_val_predict(forest, X, y, method="predict_proba")
    target = forest.predict_proba(target)
    assert verdict(bs.ScoreModel().fit(held_out, y).adapt(target), "in_sample")
    with pytest.raises(bs.InputError, match="in-sample"):
        bs.ScoreModel().fit(seen, y).adapt(target)
    assert verdict(bs.ScoreModel().fit(seen, y).adapt(target, confirm=[0]), "in_sample") is False


@pytest.mark.parametrize("k", [2, 3])
def test_row_intervals_are_arvizs(k, rng):
    p = rng.dirichlet(np.ones(k), (500, 7))
    np.testing.assert_allclose(row_interval(p, 0.9, "eti"), interval(p, 0.9, "eti"))


def test_many_rows_are_interpolated_without_loss(rows):
    scores, y = rows(500, [0.5, 0.5])
    post, many = bs.ScoreModel().fit(scores, y).adapt(scores), rows(50_000, [0.5, 0.5])[0]
    np.testing.assert_allclose(post.predict_proba(many)[:300], post.predict_proba(many[:300]), atol=1e-3)
    exact = post.predict_interval(many[:300])
    # An end's Monte Carlo error, from 1,000 draws, is 2% of the interval's width.
    assert (np.abs(post.predict_interval(many)[:300] - exact) < 0.02 * np.diff(exact) + 1e-5).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "joint"}, "no method"),
        ({"prevalence": [0.5, 0.5]}, "both given"),
        ({"audit": "random"}, "labels="),
        ({"ordered": True}, "by="),
        ({"method": "em", "drift": 0.2}, "does not take drift"),
        ({"draws": 10**7}, "100,000"),
        ({"drift": -1}, "drift=-1"),
        ({"weights": -np.ones(50)}, "0 or more"),
        ({"by": [1, 2]}, "2 values for 50 rows"),
        ({"labels": [None] * 50}, "no label"),
        ({"features": np.ones((50, 2))}, "features="),
    ],
)
def test_bad_or_idle_arguments_are_refused(options, words, rows):
    with pytest.raises(bs.InputError, match=words):
        bs.ScoreModel().fit(*rows(100, [0.5, 0.5])).adapt(np.zeros(50), **options)

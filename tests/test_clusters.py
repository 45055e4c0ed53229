"""Rows that share a unit count as that unit, and strata that share units are compared in pairs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesshift as bs
from bayesshift.problem.clusters import correlated, design_effect


def questions(rng, count, repeats):
    """A judge's score for repeated answers to questions, which are mostly always right or always wrong."""
    question = np.repeat(np.arange(count), repeats)
    y = 1 * (rng.random(len(question)) < rng.beta(0.3, 0.2, count)[question])
    score = 2.5 * y + rng.normal(0, 0.7, count)[question] + rng.normal(0, 0.7, len(y))
    return pd.DataFrame({"item": question, "s": score, "y": y})


def ends(post, **options):
    return post.summary(**options).loc[1, ["mean", "lower", "upper"]]


@pytest.mark.parametrize("design", ["target", "source", "audits"])
def test_clustered_designs_cover(design, rng, covers):
    found = []
    for seed in range(300):
        source = questions(rng, *{"source": (40, 15)}.get(design, (1_500, 1)))
        target = questions(rng, *{"source": (1_500, 1)}.get(design, (80, 10)))
        labels = target.y.where(target.item < 30) if design == "audits" else None
        options = {"label": "y", "score": "s", "cluster": "item", "labels": labels, "drift": 0}
        found.append(ends(bs.estimate(source, target, **options, draws=400, seed=seed)))
    assert covers(found, 0.6)


def test_schools_in_districts_get_the_surveys_standard_error():
    """R's `apiclus1`: survey gives .787, with a standard error of .046, or .051 by the jackknife."""
    met = [10, 34, 2, 10, 13, 2, 1, 2, 9, 16, 4, 8, 30, 1, 2]
    schools = [13, 34, 4, 13, 16, 2, 1, 4, 12, 21, 9, 11, 37, 2, 4]
    results = np.concatenate([np.arange(n) < k for k, n in zip(met, schools, strict=True)])
    model = bs.ConfusionModel.from_rates(sensitivity=1, specificity=1)
    row = model.adapt(results, cluster=np.repeat(np.arange(15), schools)).summary().loc[1]
    assert row["mean"] == pytest.approx(0.787, abs=0.015) and 0.044 < row.sd < 0.054


def test_a_repeated_id_is_the_cluster_unless_the_user_says_not(rng):
    source, target = (questions(rng, 60, 10).rename(columns={"item": "prompt_id"}) for _ in range(2))
    found, named, plain = (
        bs.estimate(source, target, label="y", score="s", cluster=cluster, drift=0)
        for cluster in (None, "prompt_id", False)
    )
    assert found.summary().equals(named.summary())
    assert ends(found).diff().iloc[-1] > 1.5 * ends(plain).diff().iloc[-1]
    assert repr(found).count("'prompt_id' were taken as one cluster") == 1 and "cluster" not in repr(plain)


def test_a_saved_model_looks_for_its_cluster_in_the_target(rng, tmp_path):
    source, target = questions(rng, 60, 5), questions(rng, 20, 30)
    (model := bs.fit(source, label="y", score="s", cluster="item")).save(tmp_path / "model.nc")
    assert (
        bs.load(tmp_path / "model.nc")
        .adapt(target)
        .summary()
        .equals(model.adapt(target, cluster="item").summary())
    )


def test_a_classifier_is_not_scored_on_clusters_that_it_has_learnt(rng):
    from sklearn.neighbors import KNeighborsClassifier

    patient = np.repeat(np.arange(100), 6)
    X, y = (
        rng.normal(size=(100, 5))[patient] + rng.normal(0, 0.01, (600, 5)),
        rng.integers(2, size=100)[patient],
    )
    source = bs.ClassifierModel(KNeighborsClassifier(3)).fit(X, y, cluster=patient).fit_.source
    assert np.mean(source.log_ratio.argmax(1) == y) < 0.5 + 4 * 0.05


@pytest.mark.parametrize("audited", [False, True])
def test_a_difference_uses_the_pairing(audited, rng, covers):
    found, unpaired = [], []
    model = bs.ScoreModel().fit(*questions(rng, 20_000, 1)[["s", "y"]].to_numpy().T)
    for seed in range(300):
        ease, noise = rng.random(300), rng.normal(0, 0.9, 300)
        y = 1 * np.append(ease < 0.6, ease < 0.5)
        score = 2.5 * y + np.tile(noise, 2) + rng.normal(0, 0.4, 600)
        options = {"by": np.repeat(["new", "old"], 300), "draws": 400, "seed": seed, "drift": 0}
        options["labels"] = np.where(np.arange(600) % 300 < 100, y, np.nan) if audited else None
        post = model.adapt(score, cluster=np.tile(np.arange(300), 2), **options)
        found.append(post.difference("new", "old").loc[1, ["mean", "lower", "upper"]])
        if seed < 10:
            unpaired.append(model.adapt(score, **options).difference("new", "old").loc[1].diff()["upper"])
    assert covers(found, 0.1, width=0.75 * np.mean(unpaired))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 6), st.integers(0, 2**32))
def test_copies_are_worth_one_row_and_reordering_keeps_margins(copies, seed):
    rng = np.random.default_rng(seed)
    cluster, ones = np.repeat(np.arange(400), copies), np.ones(400 * copies)
    effect = design_effect(rng.normal(size=(400, 2))[cluster], ones, ones, cluster, 0 * cluster)
    assert effect == pytest.approx(copies, rel=0.02)
    draws = rng.dirichlet([20, 30], (500, copies))
    moved = correlated(draws, np.full((2, copies, copies), 0.5 * draws[..., 1].var()))
    np.testing.assert_allclose(np.sort(moved, 0), np.sort(draws, 0))
    assert np.corrcoef(moved[:, 0, 1], moved[:, 1, 1])[0, 1] > 0.3


def test_mistakes_are_named(rng):
    table = questions(rng, 30, 4).assign(p=0.5)
    for options, words in [
        ({"cluster": "nothing"}, "nothing"),
        ({"cluster": table.item}, "names a column"),
        ({"cluster": "item", "method": "em"}, "cluster="),
        ({"chance": "p"}, "give labels="),
    ]:
        with pytest.raises(bs.InputError, match=words):
            bs.estimate(table, table, label="y", score="s", **options)
    with pytest.raises(bs.InputError, match="cluster is blank"):
        bs.estimate(
            table, table.assign(item=table.item.where(table.item > 0)), label="y", score="s", cluster="item"
        )

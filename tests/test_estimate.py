import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import bayesshift as bs


@pytest.fixture
def table(rng):
    def make(n, share, gap=1.5):
        y = rng.random(n) < share
        frame = pd.DataFrame({"a": rng.normal(gap * y), "b": rng.normal(size=n)})
        return frame.assign(
            plan=np.where(rng.random(n) < 0.3 + 0.2 * gap * y, "gold", "basic"), y=np.where(y, "yes", "no")
        )

    return make


def test_gaussian_classes_get_a_gaussian_model(table, holds):
    post = bs.estimate(table(800, 0.5).drop(columns="plan"), table(800, 0.2), label="y")
    assert post.model.startswith("Gaussian") and "log loss" in post.model and holds(post, [0.8, 0.2], sd=0.05)


def test_trees_are_chosen_when_clearly_better(rng, holds):
    def stripes(n, share):
        y = rng.random(n) < share
        return pd.DataFrame({"x": 2 * rng.integers(4, size=n) + y + rng.normal(0, 0.3, n), "y": y})

    source, target = stripes(1_000, 0.5), stripes(1_000, 0.2)
    post = bs.estimate(source, target, label="y")
    assert post.model.startswith("boosted") and holds(post, [0.8, 0.2], sd=0.05)
    assert bs.estimate(source, target, label="y", model="gaussian").model.startswith("Gaussian")


@pytest.mark.parametrize("model", [None, "gaussian_per_class", "trees", LogisticRegression()])
def test_text_and_blanks(model, table, holds):
    source, target = table(600, 0.5), table(600, 0.2)
    source.loc[::9, "a"] = target.loc[::9, "a"] = target.loc[3, "b"] = np.nan
    target.loc[5, "plan"] = "never seen"
    post = bs.estimate(source, target, label="y", model=model)
    assert holds(post, [0.8, 0.2], sd=0.05) and np.isfinite(post.predict_proba(target)).all()


def test_a_pipeline_gets_the_columns_as_they_are(table, holds):
    prepare = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["a"]))
    model = bs.ClassifierModel(make_pipeline(prepare, LinearSVC())).fit(table(600, 0.5), "y")
    assert holds(model.adapt(table(600, 0.2)[["plan", "b", "a"]]), [0.8, 0.2], sd=0.05)
    with pytest.raises(bs.InputError, match="not a classifier"):
        bs.ClassifierModel(LinearRegression()).fit(table(60, 0.5), "y")


@pytest.mark.parametrize(
    "ids",
    [
        {"customer_id": np.arange(400) // 2},
        {"n": 1_000 + 7 * np.arange(400)},
        {"ref": [f"C{i}" for i in range(400)]},
        {"when": pd.date_range("2020-01-01", periods=400)},
    ],
    ids=lambda ids: next(iter(ids)),
)
def test_ids_and_a_leftover_label_teach_nothing(ids, table):
    source, target = table(400, 0.5).sort_values("y"), table(400, 0.2)
    plain = bs.estimate(source, target.drop(columns="y"), label="y")
    assert bs.estimate(
        source.assign(**ids), target.assign(y="yes"), label="y", cluster=False
    ).prevalence.equals(plain.prevalence)


def test_paths_give_the_frames_result(table, tmp_path):
    source, target = table(300, 0.5), table(300, 0.2)
    source.to_csv(tmp_path / "s.csv", index=False, sep=";", decimal=",")
    target[["plan", "b", "a"]].rename(columns=str.upper).to_parquet(tmp_path / "t.parquet")
    from_files = bs.estimate(tmp_path / "s.csv", tmp_path / "t.parquet", label="Y")
    np.testing.assert_allclose(
        from_files.summary(), bs.estimate(source, target, label="y").summary(), atol=1e-9
    )


def test_a_class_of_one_row_gives_a_wide_answer(table):
    source = table(60, 0.0)
    source.loc[0, "y"] = "yes"
    found = bs.estimate(source, table(200, 0.3), label="y").summary().loc["yes"]
    assert found.upper - found.lower > 0.5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"label": "why"}, "why"),
        ({"label": "a"}, "continuous"),
        ({"score": "a"}, "positive="),
        ({"score": "a", "result": "plan"}, "give one"),
        ({"model": "beta"}, "score="),
        ({"model": "forest"}, "choose from"),
        ({"weights": "w"}, "'w'"),
        ({"features": ["y"]}, "one role"),
        ({"trained_prevalence": [0.5, 0.5]}, "score="),
        ({"target": None}, "Every row"),
        ({"target": pd.DataFrame({"a": [1.0]})}, "'b'"),
        ({"target": pd.DataFrame({"a": [], "b": [], "plan": []})}, "no rows"),
    ],
)
def test_mistakes_are_named(change, words, table):
    with pytest.raises(bs.InputError, match=words):
        bs.estimate(**{"source": table(100, 0.5), "target": table(100, 0.5), "label": "y"} | change)

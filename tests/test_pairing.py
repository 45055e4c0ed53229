"""Whatever has an index pairs by it, at every entry; and nothing goes back to input that may have changed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesshift as bs
from bayesshift.io import stored

BY_VALUE = bs.Costs.binary(false_positive=1, false_negative="value")


def frame(rng, shares, size, start=0):
    g = np.repeat(list(shares), size)
    y = (rng.random(len(g)) < np.repeat(list(shares.values()), size)).astype(int)
    columns = {"s": rng.normal(2 * y), "v": rng.random(len(g)), "g": g, "w": rng.uniform(1, 3, len(g))}
    columns |= {"value": rng.exponential(np.where(y, 400, 20)), "y": y}
    return pd.DataFrame(columns, start + np.arange(len(g)))


@pytest.fixture
def source(rng):
    return frame(rng, {"x": 0.5, "z": 0.5}, 400, 10_000)


@pytest.fixture
def target(rng):
    return frame(rng, {"a": 0.8, "b": 0.05}, 500)


@pytest.fixture
def model(source):
    return bs.fit(source, label="y", score="s")


def shuffled(column):
    return column.sample(frac=1, random_state=1)


def test_strata_follow_the_index_of_a_sorted_target(source, target, holds):
    post = bs.estimate(source, target.sort_values("v"), label="y", score="s", by=target.g)
    assert holds(post, [0.2, 0.8, 0.95, 0.05], sd=0.05)


@pytest.mark.parametrize("role", ["by", "labels", "weights"])
@pytest.mark.parametrize("way", ["rows sorted", "values sorted", "some rows", "dask"])
def test_adapt_pairs_each_argument(role, way, model, target):
    values = {"by": target.g, "labels": target.y.where(target.v < 0.1), "weights": target.w}[role]
    rows = {"rows sorted": target.sort_values("v"), "some rows": target[target.w > 1.5]}.get(way, target)
    expected = model.adapt(rows, **{role: values[rows.index].to_numpy()}, draws=200)
    rows = dd.from_pandas(rows, npartitions=2) if way == "dask" else rows
    values = values if way == "rows sorted" else shuffled(values)
    assert model.adapt(rows, **{role: values}, draws=200).prevalence.equals(expected.prevalence)


def test_labels_may_be_given_for_the_audited_rows_alone(model, target):
    some = shuffled(target.y)[:60]
    whole = model.adapt(target, labels=some.reindex(target.index), draws=200)
    assert model.adapt(target, labels=some, draws=200).prevalence.equals(whole.prevalence)


def test_fit_pairs_each_argument(source, target):
    def answer(order):
        given = {"groups": order(source.g), "weights": order(source.w), "features": order(source[["v"]])}
        model = bs.ScoreModel().fit(source.s, order(source.y), **given)
        return model.adapt(target.s, features=order(target[["v"]]), draws=200).prevalence

    assert answer(shuffled).equals(answer(lambda column: column))
    named, paired = (bs.fit(source, label="y", score="s", groups=g) for g in ("g", shuffled(source.g)))
    assert named.adapt(target, draws=200).prevalence.equals(paired.adapt(target, draws=200).prevalence)


def test_one_table_pairs_its_strata(target):
    table, options = (
        target.assign(y=target.y.where(target.v < 0.3)),
        {"label": "y", "score": "s", "draws": 200},
    )
    named, paired = (bs.estimate(table, by=by, audit="random", **options) for by in ("g", shuffled(table.g)))
    assert named.prevalence.equals(paired.prevalence)


def test_row_answers_pair_strata_and_costs(model, target, tmp_path):
    post, rows = model.adapt(target, by="g", draws=200), target.sort_values("v")
    np.testing.assert_array_equal(post.predict_proba(rows.s, by=target.g), post.predict_proba(rows))
    np.testing.assert_array_equal(post.predict_interval(rows.s, by=target.g), post.predict_interval(rows))
    costs = bs.Costs.binary(false_positive=shuffled(target.w), false_negative=target.value)
    named = bs.Costs.binary(false_positive="w", false_negative="value")
    assert post.decide(rows, costs, capacity=90).equals(post.decide(rows, named, capacity=90))
    for name, given_costs in {"a.csv": costs, "b.csv": named}.items():
        post.write(rows, tmp_path / name, costs=given_costs)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_risk_pairs_a_cost_series(model, source, target):
    post = model.adapt(target, draws=200)

    def risk(values, **options):
        return post.risk(bs.Costs.binary(false_positive=1, false_negative=values), **options)

    assert risk(shuffled(source.value)).equals(post.risk(BY_VALUE))
    assert risk(shuffled(pd.concat([source, target]).value)).equals(post.risk(BY_VALUE))
    assert risk(shuffled(target.value)).equals(risk(target.value.to_numpy()))
    assert risk(shuffled(target.value), X=target).equals(risk(target.value.to_numpy(), X=target))


def test_the_classifier_and_its_pipeline_pair(source, target):
    def answer(order):
        pipeline = make_pipeline(StandardScaler(), bs.ShiftClassifier(LogisticRegression()))
        pipeline.fit(source[["s"]], source.y)
        bs.ShiftClassifier.adapt_pipeline(pipeline, target[["s"]], by=order(target.g), draws=200)
        alone = bs.ShiftClassifier(LogisticRegression())
        alone.fit(source[["s"]], order(source.y), sample_weight=order(source.w))
        return pipeline[-1].posterior_.prevalence.values.ravel(), alone.predict_proba(target[["s"]]).ravel()

    np.testing.assert_array_equal(*(np.concatenate(answer(order)) for order in (shuffled, lambda c: c)))


def test_the_formulas_pair_rows_and_classes(target):
    q, shares = pd.Series(expit(2 * target.s - 2)), pd.Series({"spam": 0.7, "ham": 0.3})
    weighted = bs.em(q, source=0.5, weights=target.w.to_numpy()).prevalence
    np.testing.assert_array_equal(bs.em(q, source=0.5, weights=shuffled(target.w)).prevalence, weighted)
    expected = bs.correct(np.c_[1 - q, q], source=[0.3, 0.7], target=[0.5, 0.5])
    np.testing.assert_allclose(bs.correct(np.c_[1 - q, q], source=shares, target=[0.5, 0.5]), expected)
    columns = pd.DataFrame({"p_spam": q, "p_ham": 1 - q})
    np.testing.assert_allclose(bs.correct(columns, source=shares, target=[0.5, 0.5]), expected[:, ::-1])
    a, b = (
        bs.GaussianModel.from_params({"ham": 0, "spam": 2}, variances, shares).adapt(prevalence=shares)
        for variances in ([1, 4], pd.Series({"spam": 4, "ham": 1}))
    )
    np.testing.assert_array_equal(a.predict_proba([3.0]), b.predict_proba([3.0]))


@pytest.mark.parametrize(
    ("rows", "index", "words"),
    [
        ([7, 5, 6, 8], [0, 1, 2, 3], "differ in their indexes"),
        ([5, 6, 7, 8], [6, 7, 8, 9], "differ in their indexes"),
        ([0, 1, 0, 1], [0, 1, 2, 3], "repeats a label"),
        ([0, 1, 2, 3], [0, 1, 2, 3, 4, 5], "6 values for 4 rows"),
    ],
)
def test_indexes_that_leave_the_pairing_in_doubt_are_refused(rows, index, words, model):
    with pytest.raises(bs.InputError, match=words):
        model.adapt(pd.Series([0.0, 1, 2, 3], rows), weights=pd.Series(1.0, index))


def test_two_orders_beside_an_array_are_refused(source):
    with pytest.raises(bs.InputError, match="two orders"):
        bs.ScoreModel().fit(source.s.to_numpy(), source.y, weights=shuffled(source.w))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=8), st.permutations(range(13)), st.integers(1, 13))
def test_a_row_gets_its_own_cost_or_an_error(rows, labels, count):
    post = bs.GaussianModel.from_params([0, 2], 1, [0.5, 0.5]).adapt(prevalence=0.5, draws=100)
    values = pd.Series([1.0 + label for label in labels[:count]], labels[:count])
    try:
        found = post.decide(pd.Series(1.0, rows), bs.Costs.binary(false_positive=99, false_negative=values))
    except bs.InputError:
        assert not (len(set(rows)) == len(rows) and set(rows) == set(values.index))
    else:
        by_position = not set(rows) <= set(values.index) and values.index.is_monotonic_increasing
        np.testing.assert_allclose(2 * found.expected_loss, values if by_position else values[rows])


@pytest.mark.parametrize("kind", ["frame", "array", "csv", "parquet", "dask"])
def test_changing_the_inputs_afterwards_changes_nothing(kind, source, target, tmp_path):
    tables = [t[["s", "value", "y"]].reset_index(drop=True).astype(float) for t in (source, target)]
    tables[1] = tables[1].rename(columns={"y": "stake"})
    arrays = [t.to_numpy(copy=True) for t in tables]
    paths = [tmp_path / f"{name}.{'csv' if kind == 'csv' else 'parquet'}" for name in ("source", "target")]

    def store(order):
        for table, path in zip(tables, paths, strict=True):
            order(table).to_csv(path, index=False) if kind == "csv" else order(table).to_parquet(path)

    store(lambda table: table)
    inputs = {
        "frame": tables,
        "array": [
            pd.DataFrame(a, columns=t.columns, copy=False) for a, t in zip(arrays, tables, strict=True)
        ],
        "dask": [dd.read_parquet(paths[0]) if kind == "dask" else None, tables[1]],
    }.get(kind, paths)
    post, stakes = (
        bs.estimate(*inputs, label="y", score="s", draws=400),
        bs.Costs.binary(false_positive=1, false_negative="stake"),
    )
    twin = bs.estimate(*(t.copy() for t in tables), label="y", score="s", draws=400)
    store(lambda table: 2 * table.sort_values("value"))
    for table, array in zip(tables, arrays, strict=True):
        table.iloc[:] = table.sort_values("value").to_numpy()
        array.sort(0)
    for costs in (BY_VALUE, stakes):
        pd.testing.assert_frame_equal(post.compare(costs), twin.compare(costs))
    never = post.compare(BY_VALUE).loc["never"]
    assert abs(never.risk - 0.425 * 400) < never.risk_upper - never.risk_lower < 80


def test_a_file_too_large_to_keep_is_refused_once_changed(source, target, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 100)
    source.to_csv(path := tmp_path / "source.csv", index=False)
    post = bs.estimate(path, target, label="y", score="s", draws=200)
    assert post.compare(BY_VALUE).risk["never"] > 100
    source.sort_values("v").to_csv(path, index=False)
    with pytest.raises(bs.InputError, match="has changed since"):
        post.compare(BY_VALUE)

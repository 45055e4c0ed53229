"""Evidence that cannot be true is handled, or stops with its cause. Sound evidence is left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import bayesshift as bs
from bayesshift.cli import main

X = list("abcdef")


@pytest.fixture
def table(rng):
    def make(n, share, gap=0.3):
        y = (rng.random(n) < share).astype(int)
        return pd.DataFrame(rng.normal(size=(n, 6)) + gap * y[:, None], columns=X).assign(y=y)

    return make


def note(post, name):
    return next((check.message for check in post.checks if check.name == name), None)


LEAKS = {
    "an amount": (lambda y, r: y * r.gamma(2, 30, len(y)), 0),
    "for some positives": (lambda y, r: y * (r.random(len(y)) < 0.5) * 1.0, 0),
    "with slips": (lambda y, r: y ^ (r.random(len(y)) < 0.04), 0),
    "for negatives": (lambda y, r: (1 - y) * r.gamma(2, 30, len(y)), 0),
    "a reason": (lambda y, r: np.where(y, r.choice(["late", "lost", "broken"], len(y)), None), None),
    "a status": (lambda y, r: np.where(y, "refunded", "kept"), "open"),
    "blank as yet": (lambda y, r: r.normal(5 * y), np.nan),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_filled_in_after_the_outcome_stops(kind, table, rng, holds):
    source, target = table(800, 0.3), table(1_000, 0.4)
    source["refund"], target["refund"] = LEAKS[kind][0](source.y.to_numpy(), rng), LEAKS[kind][1]
    with pytest.raises(
        bs.InputError, match=r"'refund' gives away.*exclude=\['refund'\].*confirm=\['refund'\]"
    ):
        bs.estimate(source, target, label="y", model="gaussian")
    assert holds(
        bs.estimate(source, target, label="y", model="gaussian", exclude="refund"), [0.6, 0.4], sd=0.12
    )
    assert (
        bs.estimate(source, target, label="y", model="gaussian", confirm="refund", draws=100).classes.size
        == 2
    )


def test_a_leak_that_still_varies_is_outvoted_by_the_other_columns(table, rng):
    source, target = table(2_000, 0.3, 0.7), table(2_000, 0.5, 0.7)
    source["calls"], target["calls"] = rng.poisson(1 + 15 * source.y), rng.poisson(1, 2_000)
    with pytest.raises(bs.InputError, match=r"'calls'.*contradicts"):
        bs.estimate(source, target, label="y", model="gaussian")


def test_a_saved_model_meets_its_leak_on_the_command_line(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(600, 0.3).assign(refund=lambda t: 40 * t.y).to_csv("source.csv", index=False)
    table(600, 0.4).assign(refund=0).to_csv("target.csv", index=False)
    assert main(["fit", "source.csv", "--label", "y", "--save", "model.nc"]) == 0
    assert main(["adapt", "model.nc", "target.csv"]) == 2
    assert "--exclude refund" in (error := capsys.readouterr().err) and "--confirm refund" in error
    assert main(["adapt", "model.nc", "target.csv", "--confirm", "refund"]) == 0


@pytest.mark.parametrize("share", [0, 0.02, 0.4])
def test_a_true_marker_does_not_stop(share, table, rng, holds):
    source, target = (t.assign(marker=rng.normal(6 * t.y)) for t in (table(800, 0.3), table(1_000, share)))
    assert holds(bs.estimate(source, target, label="y", model="gaussian"), [1 - share, share], sd=0.025)


OVERFIT = {
    "a tree's verdicts": (DecisionTreeClassifier(), "predict", "result"),
    "a tree's 0 and 1": (DecisionTreeClassifier(), "predict", "score"),
    "a pruned tree's leaves": (DecisionTreeClassifier(max_depth=8), "predict_proba", "score"),
    "histogram boosting": (HistGradientBoostingClassifier(max_iter=60), "predict_proba", "score"),
    "boosting": (GradientBoostingClassifier(max_depth=4), "predict_proba", "score"),
    "a forest": (RandomForestClassifier(30), "predict_proba", "score"),
    "margins": (SVC(gamma=2, C=10), "decision_function", "score"),
}


@pytest.mark.parametrize("kind", OVERFIT)
def test_in_sample_evidence_stops_and_held_out_evidence_does_not(kind, table, rng):
    (classifier, method, role), source, target = OVERFIT[kind], table(1_200, 0.3), table(2_000, 0.6)
    classifier.set_params(random_state=int(rng.integers(99))).fit(source[X], source.y)

    def last(values):
        return values if values.ndim == 1 else values[:, 1]

    source["p"], target["p"] = (last(getattr(classifier, method)(t[X])) for t in (source, target))
    with pytest.raises(bs.InputError, match=r"'p' looks in-sample.*confirm=\['p'\]"):
        bs.estimate(source, target, label="y", **{role: "p"})
    assert bs.estimate(source, target, label="y", confirm="p", draws=100, **{role: "p"}).classes.size == 2
    other = table(1_200, 0.3)
    other["p"] = last(getattr(classifier, method)(other[X]))
    assert bs.estimate(other, target, label="y", draws=100, **{role: "p"}).classes.size == 2


def test_a_frozen_classifier_is_not_taken_for_cross_fitted(table):
    source = table(600, 0.3)
    frozen = FrozenEstimator(RandomForestClassifier(30, random_state=0).fit(source[X], source.y))
    with pytest.raises(bs.InputError, match="in-sample"):
        bs.estimate(source, table(1_000, 0.6), label="y", model=frozen)


def test_sound_scores_that_are_timid_or_flawless_do_not_stop(table, rng, holds):
    for make in (lambda t: expit(0.3 * rng.normal(2 * t.y)), lambda t: expit(rng.normal(12 * t.y - 6))):
        source, target = (t.assign(p=make(t)) for t in (table(1_000, 0.5), table(2_000, 0.2)))
        assert holds(bs.estimate(source, target, label="y", score="p"), [0.8, 0.2], sd=0.035)
    source["p"] = cross_val_predict(DecisionTreeClassifier(random_state=0), source[X], source.y)
    assert bs.fit(source, label="y", result="p").classes_.size == 2


@pytest.mark.parametrize("options", [{}, {"model": "trees"}, {"score": "a"}], ids=str)
def test_a_class_repeated_whole_gives_the_answer_without_the_repeats(options, table):
    source, target = table(400, 0.25), table(600, 0.5)
    repeated = pd.concat([source, *[source[source.y == 1]] * 3]).reset_index(drop=True).reset_index()
    plain, post = (bs.estimate(t, target, label="y", draws=400, **options) for t in (source, repeated))
    assert post.prevalence.equals(plain.prevalence)
    assert note(post, "repeats").startswith(f"{3 * source.y.sum()} of") and not note(plain, "repeats")
    costs = bs.Costs.binary(false_positive=1, false_negative="b")
    assert post.risk(costs).equals(plain.risk(costs))


@pytest.mark.parametrize("options", [{"model": "trees"}, {"model": "gaussian"}, {"score": "a"}], ids=str)
def test_rows_oversampled_at_random_count_once(options, table, rng, holds):
    source, target = table(600, 0.25, 0.5), table(2_000, 0.5, 0.5)
    more = source[source.y == 1].sample(600, replace=True, random_state=rng)
    plain, post = (
        bs.estimate(t, target, label="y", drift=0, **options) for t in (source, pd.concat([source, more]))
    )
    sd = plain.summary().loc[1, "sd"]
    assert holds(post, [0.5, 0.5], sd=2 * sd) and post.summary().loc[1, "sd"] > 0.6 * sd
    assert note(post, "repeats").startswith("600 of")


@pytest.mark.parametrize("kind", ["whole numbers", "votes", "leaves", "rows of zeros"])
def test_rows_that_repeat_by_chance_are_cases(kind, table, rng):
    source = table(3_000, 0.3, 0.8)
    if kind == "rows of zeros":
        source.loc[:500, X] = 0
    options = (
        {"features": X[:4], "model": "gaussian"}
        if kind in ("whole numbers", "rows of zeros")
        else {"score": "p"}
    )
    source["p"] = (
        expit(2 * source.a).round(2)
        if kind == "votes"
        else expit(rng.random(60))[(10 * source.a).astype(int) % 60]
    )
    source = source.round() if kind == "whole numbers" else source
    assert not note(bs.estimate(source, source, label="y", draws=100, **options), "repeats")


@pytest.mark.parametrize(
    ("names", "stray", "count"),
    [
        (["no", "yes"], "yes.", 1),
        (["no", "yes"], "Y", 8),
        (["no", "yes"], "1", 60),
        (["no", "yes"], "maybe", 5),
        (["ham", "spam"], "spma", 3),
        (["ham", "spam"], "?", 4),
        (["ham", "spam"], "#REF!", 4),
        (["not spam", "spam"], "not_spam", 90),
        (["cat", "dog", "horse"], "hors", 2),
        ([0, 1], 99, 6),
        ([0, 1], -1, 12),
        ([0, 1], 2, 1),
    ],
)
def test_a_stray_label_is_named(names, stray, count, rng):
    y = pd.Series(rng.choice(names, 600)).astype(object)
    y[100 : 100 + count] = stray
    source = pd.DataFrame({"x": rng.normal(size=600), "y": y})
    with pytest.raises(bs.InputError, match=r"row 100: the label.*confirm=") as error:
        bs.fit(source, label="y", model="gaussian")
    assert repr(stray) in str(error.value)
    assert len(bs.fit(source, label="y", model="gaussian", confirm=[stray]).classes_) == len(names) + 1


@pytest.mark.parametrize(
    "counts",
    [
        {"O+": 220, "A+": 200, "B+": 50, "A-": 35, "AB+": 20, "B-": 9},
        {"O": 260, "A": 250, "B": 60, "AB": 20},
        {"gas1": 300, "gas2": 280, "gas10": 12},
        {"yes": 300, "no": 200, "unknown": 100},
        {"M": 300, "Y": 280, "F": 10, "N": 10},
        {-1: 60, 0: 300, 1: 280},
        {0: 300, 1: 280, 2: 2},
    ],
    ids=str,
)
def test_a_rare_class_is_no_stray(counts, rng):
    y = np.repeat(list(counts), list(counts.values()))
    assert len(bs.GaussianModel().fit(rng.normal(size=len(y)), y).classes_) == len(counts)


def test_confirm_names_something(table):
    with pytest.raises(bs.InputError, match="no column of evidence"):
        bs.fit(table(100, 0.5), label="y", confirm="refund")


@pytest.mark.parametrize(
    ("column", "pattern", "people"),
    [
        ("email", "ann{}@example.org", 150),
        ("contact", "ann{}@example.org", 10),
        ("who", "Ann {}son", 150),
        ("customer", "ann-{}", 12),
        ("ref", "ann{:05}", 32),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_a_repeated_id_is_never_saved(column, pattern, people, named, table, tmp_path):
    source = table(720, 0.5).assign(**{column: [pattern.format(i % people) for i in range(720)]})
    model = bs.fit(source, label="y", model="gaussian", features=[*X, column] if named else None)
    post = model.adapt(source, draws=100)
    for saved in (model, post):
        saved.save(tmp_path / "saved.nc")
        content = (tmp_path / "saved.nc").read_bytes().lower()
        assert not any(value.lower().encode() in content for value in source[column])
    assert repr(column) in note(post, "columns")


def test_code_and_remark_columns_are_skipped_and_named(table, rng, tmp_path, capsys):
    source, target = table(400, 0.5), table(400, 0.2)
    plain = bs.estimate(source, target, label="y", model="gaussian")
    for frame in (source, target):
        frame["ticket"] = [f"{'PC ' * (i % 4 == 0)}{17_000 + 7 * i}" for i in rng.permutation(400).tolist()]
    source["Remarks"] = pd.Series({3: "called twice", 40: "12", 41: "15", 77: "checked", 90: "3"})
    source.to_csv(first := tmp_path / "s.csv", index=False)
    target.to_csv(second := tmp_path / "t.csv", index=False)
    post = bs.estimate(first, second, label="y", model="gaussian")
    np.testing.assert_allclose(post.summary(), plain.summary(), atol=1e-9)
    assert "'ticket', 'Remarks'" in repr(post)
    assert main(["estimate", str(first), str(second), "--label", "y"]) == 0
    assert "'ticket', 'Remarks'" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["margins", "probabilities", "two scales", "opposite", "three judges"])
def test_several_judges_are_all_used(kind, table, holds, tmp_path):
    source, target = table(2_000, 0.5, 1), table(2_000, 0.2, 1)
    for frame in (source, target):
        frame[X] = expit(frame[X] - 0.5) if kind == "probabilities" else frame[X]
        frame["b"] *= {"two scales": 20, "opposite": -30}.get(kind, 1)
        frame[["judge_0", "judge_1"]] = frame[["a", "b"]]
    judges = {"three judges": X[:3], "opposite": X[:2]}.get(kind, ["judge_0", "judge_1"])
    one, all_ = (bs.estimate(source, target, label="y", score=s, drift=0) for s in ("a", judges))
    assert holds(all_, [0.8, 0.2], sd=0.85 * one.summary().loc[1, "sd"])
    all_.save(tmp_path / "post.nc")
    np.testing.assert_array_equal(
        bs.load(tmp_path / "post.nc").predict_proba(target), all_.predict_proba(target)
    )

"""Which rows to label, how many, and the sheet that carries them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import bayesshift as bs
from bayesshift.cli import main


@pytest.fixture
def table(rows):
    def make(n, share):
        s, y = rows(n, [1 - share, share], 2.5)
        return pd.DataFrame({"p": expit(2.5 * s - 3.1), "y": y}, np.arange(n) + 7)

    return make


def width(post):
    return np.diff(post.summary().loc[1, ["lower", "upper"]])[0]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 60), st.integers(0, 2**32))
def test_exactly_n_distinct_rows_are_picked(n, seed):
    scores = np.random.default_rng(seed).beta(0.2, 1, 60)
    picked = bs.pick_audits(pd.DataFrame({"p": scores}, np.arange(60) * 3), n, score="p", seed=seed)
    assert len(picked) == n and picked.index.is_unique and picked.chance.between(0, 1, "right").all()
    np.testing.assert_array_equal(picked.p, scores[picked.index // 3])


def test_rows_come_up_as_often_as_their_chances_say(table):
    rows = table(40, 0.2)
    picks = pd.concat([bs.pick_audits(rows, 10, score="p", seed=seed) for seed in range(400)]).groupby(
        level=0
    )
    chance = picks.chance.first()
    assert (
        len(chance) == 40
        and (abs(picks.size() / 400 - chance) < 4.5 * np.sqrt(chance * (1 - chance) / 400) + 1e-9).all()
    )


def test_picked_rows_beat_random_ones_and_the_plan_comes_true(table):
    model, target = bs.fit(table(400, 0.5), label="y", score="p"), table(20_000, 0.05)
    before = model.adapt(target)
    needed = {audit: before.audits_needed(0.03, audit=audit) for audit in ("score", "random")}
    assert needed["score"] < 0.8 * needed["random"]
    for audit, n in needed.items():
        picks = (
            before.pick_audits(target, n, seed=i) if audit == "score" else target.sample(n, random_state=i)
            for i in range(12)
        )
        reached = [width(model.adapt(target, labels=rows.y, draws=1_000)) for rows in picks]
        assert abs(np.mean(reached) - 0.03) < 0.15 * 0.03 + 3 * np.std(reached) / np.sqrt(12)
    assert before.audits_needed(0.9) == 0
    with pytest.raises(bs.InputError, match="batch=True"):
        before.audits_needed(0.001)


def test_a_second_round_builds_on_the_first(table, tmp_path):
    model, target = bs.fit(table(200, 0.5), label="y", score="p"), table(300, 0.3)
    first = model.adapt(target).pick_audits(target, 150)
    post = model.adapt(target, labels=first.y, chance=first.chance)
    assert post.pick_audits(target, 150).index.union(first.index).equals(target.index)
    post.save(tmp_path / "post.nc")
    with pytest.raises(bs.InputError, match="labels="):
        bs.load(tmp_path / "post.nc").pick_audits(target, 10)
    with pytest.raises(bs.InputError, match="1 to 150"):
        post.pick_audits(target, 151)


def test_goals_share_the_labels_among_strata(table):
    sizes = {"a": 400, "b": 400, "c": 3_200}
    target = pd.concat(
        [table(n, 0.3).assign(by=name, prompt=np.arange(n)) for name, n in sizes.items()], ignore_index=True
    )
    post = bs.fit(table(300, 0.5), label="y", score="p").adapt(target, by="by", cluster="prompt")
    total, each, pair = (post.pick_audits(target, 60, goal=goal) for goal in ("total", "strata", ("a", "b")))
    assert total.by.value_counts()["c"] > 40 and each.by.value_counts().between(19, 21).all()
    assert set(pair.by) == {"a", "b"} and (pair.groupby("prompt").size() == 2).all()
    for goal in ("each", ("a", "z"), ("a", "a")):
        with pytest.raises(bs.InputError, match=r"goal=|no stratum"):
            post.pick_audits(target, 10, goal=goal)


@pytest.mark.parametrize("source", [False, True])
def test_sheets_go_out_and_come_back(source, table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    target = table(1_000, 0.3).reset_index(drop=True).assign(text="=1+1")
    target.drop(columns="y").to_csv("rows.csv", index=False)
    table(100, 0.5).to_csv("source.csv", index=False)
    given = ["source.csv"] * source + ["rows.csv", "--label", "y", "--score", "p"]

    def fill(name):
        sheet = pd.read_csv(name)
        assert sheet.y.isna().all() and (sheet.text == "'=1+1").all()
        sheet.assign(y=target.y[sheet.audit_row - 1].to_numpy()).sample(frac=1).round(3).to_csv(
            name, index=False
        )
        return set(sheet.audit_row)

    assert main(["pick", *given, "--rows", "60", "--output", "one.csv"]) == 0
    assert (
        main(["estimate", *given, "--sheet", "one.csv"]) == 2 and "fill those in" in capsys.readouterr().err
    )
    first = fill("one.csv")
    assert main(["pick", *given, "--rows", "60", "--output", "one.csv"]) == 2
    assert main(["pick", *given, "--sheet", "one.csv", "--width", "0.09", "--output", "two.csv"]) == 0
    second = fill("two.csv")
    capsys.readouterr()
    assert main(["estimate", *given, "--sheet", "one.csv", "--sheet", "two.csv", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    found = answer["prevalence"]["1"]
    assert not first & second and answer["audited_rows"] == len(first | second)
    assert abs(found["mean"] - 0.3) < found["upper"] - found["lower"] < 0.12
    target.drop(columns="y").sort_values("p").to_csv("rows.csv", index=False)
    assert main(["estimate", *given, "--sheet", "one.csv"]) == 2 and "not that row" in capsys.readouterr().err


def test_labels_are_planned_for_the_population_not_the_sample():
    counts = {"north": 30, "south": 90}, {"north": 1000, "south": 1200}
    people = {"north": 52_000, "south": 18_000}
    post = bs.true_prevalence(*counts, sensitivity=(103, 122), specificity=(399, 401), population=people)
    now, few, many = (
        post.forecast(audits=1).width[1],
        *(post.forecast(audits=n).forecast[1] for n in (1, 500)),
    )
    assert few == pytest.approx(now) and many < 0.9 * now
    assert post.audits_needed(float(many), audit="random") == pytest.approx(500, rel=0.1)

"""`time=`: a table of periods, labelled as far as the labels have come."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesshift as bs
from bayesshift.cli import main

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
ROLES = {"label": "y", "score": "s", "time": "week", "draws": 1_000}


@pytest.fixture
def weeks(rng):
    """Sixteen weeks whose prevalence climbs steadily, under a weak score."""
    week = np.repeat(np.arange(1, 17), 1_000)
    y = (rng.random(len(week)) < expit(-3 + 0.15 * week)).astype(int)
    return pd.DataFrame({"week": week, "s": rng.normal(0.7 * y), "y": y})


def until(table, last):
    return table.assign(y=table.y.where(table.week <= last))


def shares(post):
    return post.summary(batch=True).xs(1, level="class")


def test_labelled_weeks_are_counted_and_the_rest_estimated(weeks):
    post, truth = (
        bs.estimate(until(weeks, 14).sample(frac=1, random_state=0), **ROLES),
        weeks.groupby("week").y.mean(),
    )
    found = shares(post)
    assert found.index.tolist() == truth.index.tolist()
    for end in ("mean", "lower", "upper"):
        np.testing.assert_allclose(found[end][:14], truth[:14])
    assert (np.abs(found["mean"] - truth)[14:] < 4 * found.sd[14:]).all() and found.sd.max() < 0.07
    assert post.latest.summary().equals(post.summary().loc[16].assign(naive=post.latest.summary().naive))
    assert post.chance_above(0.15)[[1, 16]].round().tolist() == [0, 1]
    p = pd.Series(post.predict_proba(weeks)[:, 1]).groupby(weeks.week).mean()
    np.testing.assert_allclose(p, found["mean"], atol=0.02)


def test_order_counts_and_a_gap_widens(weeks):
    source, rows = weeks[weeks.week < 16], weeks[weeks.week == 16].drop(columns="y")[:50]
    model = bs.fit(source, label="y", score="s", time="week")
    next_week, undated, later = (
        model.adapt(t).summary().loc[1] for t in (rows, rows[["s"]], rows.assign(week=24))
    )
    unordered = bs.fit(source, label="y", score="s", groups="week").adapt(rows).summary().loc[1]
    assert next_week.equals(undated)
    assert next_week["sd"] < 0.8 * later["sd"] and next_week["mean"] > unordered["mean"]


@pytest.mark.parametrize(
    "rename",
    [
        lambda week: pd.Timestamp("2024-11-04") + pd.to_timedelta(7 * week, "D"),
        lambda week: (pd.Timestamp("2024-11-04") + pd.to_timedelta(7 * week, "D")).dt.strftime("%d.%m.%Y"),
        lambda week: (pd.Timestamp("2024-11-04") + pd.to_timedelta(7 * week, "D")).dt.strftime("%b %d, %Y"),
        lambda week: "week " + week.astype(str),
        lambda week: pd.Categorical.from_codes(week - 1, list("zyxwvutsrqponmlk"), ordered=True),
    ],
    ids=["dates", "day first", "month by name", "text", "categories"],
)
def test_periods_may_be_written_in_any_plain_way(rename, weeks):
    table = until(weeks, 14)
    found, plain = (shares(bs.estimate(t, **ROLES)) for t in (table.assign(week=rename(table.week)), table))
    np.testing.assert_allclose(found, plain, atol=1e-6)


def test_labels_that_come_early_for_one_class_do_not_mislead(weeks):
    table = until(weeks, 15)
    table.loc[(weeks.week == 16) & (weeks.y == 1) & (weeks.index % 2 == 0), "y"] = 1
    found, truth = shares(bs.estimate(table, **ROLES)).loc[16], weeks.y[weeks.week == 16].mean()
    assert (
        abs(found["mean"] - truth) < 4 * found.sd and found.lower >= table.y[table.week == 16].sum() / 1_000
    )


def test_random_audits_sharpen_their_week(weeks):
    table = weeks.assign(y=weeks.y.where((weeks.week < 15) | ((weeks.week == 16) & (weeks.index % 2 == 0))))
    plain, audited = (shares(bs.estimate(table, **ROLES, audit=audit)) for audit in (None, "random"))
    assert audited.sd[16] < min(plain.sd[16] / 1.5, 0.015) < audited.sd[15]


def test_a_sample_of_each_week_is_a_history_unless_scores_picked_it(weeks):
    found = shares(bs.estimate(until(weeks.assign(y=weeks.y.where(weeks.index % 4 == 0)), 15), **ROLES))
    assert (np.abs(found["mean"] - weeks.groupby("week").y.mean()) < 4.5 * found.sd).all() and found.sd[
        :15
    ].max() < 0.035
    with pytest.raises(bs.InputError, match="no random sample"):
        bs.estimate(until(weeks.assign(y=weeks.y.where(weeks.s > 0.5)), 15), **ROLES)


@pytest.mark.parametrize("kind", ["posterior", "model"])
def test_a_saved_file_keeps_its_periods(kind, weeks, tmp_path):
    model, target = bs.fit(weeks[weeks.week < 15], label="y", score="s", time="week"), weeks[weeks.week >= 15]
    live = model.adapt(target)
    (live if kind == "posterior" else model).save(tmp_path / "saved.nc")
    loaded = bs.load(tmp_path / "saved.nc")
    loaded = loaded if kind == "posterior" else loaded.adapt(target)
    assert loaded.summary().equals(live.summary()) and loaded.threshold(COSTS) == live.threshold(COSTS)
    np.testing.assert_array_equal(loaded.predict_proba(target[::50]), live.predict_proba(target[::50]))


def test_a_backtest_sees_only_the_past(weeks):
    table = weeks[weeks.week <= 6]
    found = bs.backtest(table, **ROLES)
    changed = bs.backtest(table.assign(y=table.y.where(table.week < 5, 1 - table.y)), **ROLES)
    assert found.index.tolist() == [3, 4, 5, 6]
    assert found["mean"][:3].equals(changed["mean"][:3]) and found["mean"][6] != changed["mean"][6]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda t: t, {}, "Every period"),
        (lambda t: until(t, 1), {}, "two labelled periods"),
        (lambda t: until(t, 14), {"groups": "week"}, "two kinds of history"),
        (lambda t: until(t, 14).assign(r=t.index % 2), {"by": "r"}, "by= takes one"),
        (
            lambda t: until(t, 14).assign(week=t.week.map(lambda w: f"{w % 9 + 1}/{w // 9 + 1}/2024")),
            {},
            "not plain",
        ),
    ],
)
def test_mistakes_are_named(change, options, words, weeks):
    with pytest.raises(bs.InputError, match=words):
        bs.estimate(change(weeks), **ROLES, **options)


def test_the_weekly_job_is_one_command(weeks, tmp_path, capsys):
    (folder := tmp_path / "weeks").mkdir()
    for week, rows in weeks.groupby("week"):
        rows.drop(columns=[] if week < 15 else "y").to_csv(folder / f"{week}.csv", index=False)
    (folder / "notes.md").write_text("Not a table.")
    job = f"estimate {folder} --label y --score s --time week --false-positive 1 --false-negative 4".split()
    assert main([*job, "--alert-above", "0.1", "--json", "--chart", str(tmp_path / "weeks.png")]) == 4
    answer, post = json.loads(capsys.readouterr().out), bs.estimate(folder, label="y", score="s", time="week")
    assert answer["period"] == "16" and answer["threshold"] == post.threshold(COSTS)
    assert [answer["strata"][week]["labelled"] for week in ("14", "15")] == [True, False]
    assert (tmp_path / "weeks.png").read_bytes().startswith(b"\x89PNG")
    assert main([*job, "--alert-above", "0.9"]) == 0
    assert "acts on scores of" in capsys.readouterr().out
    (folder / "16.csv").write_text("week,s\n16,0.5\n16,\n")
    assert main(job) == 2 and "16.csv" in capsys.readouterr().err


def test_the_command_line_backtests(weeks, tmp_path, capsys):
    weeks[weeks.week <= 4].to_csv(path := tmp_path / "weeks.csv", index=False)
    job = f"backtest {path} --label y --score s --time week --false-positive 1 --false-negative 4".split()
    assert main([*job, "--json"]) == 0
    expected = bs.backtest(path, label="y", score="s", time="week", costs=COSTS)
    assert json.loads(capsys.readouterr().out)["4"]["cost_adapted"] == expected.cost_adapted.iloc[-1]
    assert main(job) == 0 and "times of 2" in capsys.readouterr().out

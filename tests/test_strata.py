import numpy as np
import pandas as pd
import pytest

import bayesshift as bs


@pytest.fixture
def model(rows):
    return bs.ScoreModel().fit(pd.DataFrame({"s": (source := rows(300, [0.5, 0.5]))[0]}), source[1])


@pytest.fixture
def table(rng):
    def make(shares, size):
        by = np.repeat(list(shares), size)
        return pd.DataFrame(
            {"s": rng.normal(2 * (rng.random(len(by)) < np.repeat(list(shares.values()), size))), "by": by}
        )

    return make


def test_each_stratum_gets_a_prevalence_and_they_share_the_sources_error(model, table, holds):
    post = model.adapt(table({"north": 0.2, "south": 0.3}, 20_000), by="by", drift=0)
    assert post.prevalence.dims == ("chain", "draw", "stratum", "class")
    assert holds(post, [0.8, 0.2, 0.7, 0.3], sd=0.035)
    gap, single = post.difference("south", "North").loc[1], post.summary().loc["north", 1]
    assert gap.chance_positive > 0.99 and gap.upper - gap.lower < single.upper - single.lower


def test_the_total_follows_the_population(model, table, holds):
    target = table({"north": 0.1, "south": 0.7}, 2_000)
    assert holds(model.adapt(target, by="by"), [0.6, 0.4], sd=0.035, total=True)
    assert holds(
        model.adapt(target, by="by", population={"south": 1e5, "north": 9e5}),
        [0.84, 0.16],
        sd=0.04,
        total=True,
    )
    with pytest.raises(bs.InputError, match="one size for each"):
        model.adapt(target, by="by", population={"north": 1})


def test_small_strata_borrow_strength_and_periods_more(model, table):
    target = table({week: 0.1 + 0.015 * week for week in range(40)}, 40)
    alone = model.adapt(target[target.by == 20]).summary().loc[1, "sd"]
    pooled, smooth = (
        model.adapt(target, by="by", ordered=o).summary().loc[(20, 1), "sd"] for o in (False, True)
    )
    assert smooth < pooled < alone


def test_rows_take_their_own_stratums_prevalence(model, table):
    post = model.adapt(table({"low": 0.05, "high": 0.9}, 1_000), by="by")
    rows = pd.DataFrame({"s": [1.0, 1.0, 1.0], "by": ["high", "low", "high"]})
    p = post.predict_proba(rows)[:, 1]
    assert p[1] < 0.2 < 0.7 < p[0] == p[2]
    np.testing.assert_array_equal(post.predict_proba(rows[["s"]], by=rows.by)[:, 1], p)
    with pytest.raises(bs.InputError, match="no stratum"):
        post.predict_proba(rows.assign(by="middle"))


@pytest.mark.parametrize(
    ("names", "ordered", "expected"),
    [
        (["week 10", "week 2", "week 1"], True, ["week 1", "week 2", "week 10"]),
        (["2024-10", "2023-11", "2024-02"], True, ["2023-11", "2024-02", "2024-10"]),
        (["Mar", "Jan", "Feb"], ["Jan", "Feb", "Mar"], ["Jan", "Feb", "Mar"]),
        (["Mar", "Jan", "Feb"], True, None),
        (["01/02/2024", "02/01/2024"], True, None),
    ],
)
def test_periods_are_in_time_order_or_refused(names, ordered, expected, model, table):
    target = table(dict.fromkeys(names, 0.3), 30)
    if expected is None:
        with pytest.raises(bs.InputError, match="not plain"):
            model.adapt(target, by="by", ordered=ordered)
    else:
        assert model.adapt(target, by="by", ordered=ordered, draws=100).strata.tolist() == expected


def test_dates_name_their_strata(model, table):
    days = pd.date_range("2024-01-01", periods=2)
    post = model.adapt(table(dict(zip(days, [0.1, 0.8], strict=True)), 200), by="by", ordered=True)
    assert post.difference(days[1], "2024-01-01").loc[1, "lower"] > 0


def test_three_classes_and_a_stratum_of_one_row(rows, holds):
    shares = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.3, 0.3, 0.4]]
    target = np.vstack([rows(n, share)[0] for n, share in zip((500, 500, 1), shares, strict=True)])
    post = (
        bs.ScoreModel()
        .fit(*rows(600, [1 / 3] * 3))
        .adapt(target, by=np.repeat([0, 1, 2], (500, 500, 1)), draws=1_000)
    )
    assert holds(post, shares, sd=0.3)
    assert post.summary().loc[[0, 1], "sd"].max() < 0.1


def test_a_judge_whose_errors_vary_gives_no_confident_wrong_ranking(rng):
    truth, sensitivity = [0.61, 0.49, 0.5, 0.3, 0.7], [0.5, 0.9, 0.7, 0.3, 0.85]
    system = np.repeat(np.arange(5), 1_000)
    y = rng.random(5_000) < np.take(truth, system)
    judge = rng.random(5_000) < np.where(y, np.take(sensitivity, system), 0.03)
    table = pd.DataFrame(
        {"system": system, "judge": judge, "human": np.where(np.arange(5_000) % 10 == 0, y, np.nan)}
    )
    for audit in (None, "random"):
        gap = (
            bs.estimate(table, label="human", result="judge", by="system", audit=audit)
            .difference(0, 1)
            .loc[1]
        )
        assert gap.chance_positive > 0.025

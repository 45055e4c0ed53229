import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayesshift import Costs, InputError
from bayesshift.formulas.costs import best_action, expected_loss, risk

FOUR_TO_ONE = Costs.binary(false_positive=4, false_negative=1)


def pairs(p):
    return np.stack([1 - np.asarray(p), p], axis=-1)


def test_rows_are_the_truth():
    costs = Costs([[0, 1], [10, 0]])
    assert_array_equal(best_action(pairs([0.02, 0.08, 0.10, 0.95]), costs.table([0, 1])), [0, 0, 1, 1])
    assert costs.threshold == pytest.approx(1 / 11)


def test_three_classes():
    table = Costs([[0, 1, 1], [1, 0, 1], [10, 10, 0]]).table("abc")
    assert_allclose(expected_loss([0.5, 0.3, 0.2], table), [2.3, 2.5, 0.8])
    assert best_action([0.5, 0.3, 0.2], table) == 2


def test_binary_costs_act_on_whichever_class_is_positive():
    assert FOUR_TO_ONE.threshold == 0.8
    assert FOUR_TO_ONE.actions(["ill", "well"], 0) == ["do not act", "act"]
    assert_array_equal(FOUR_TO_ONE.table(["ham", "spam"], 1), [[0, 4], [1, 0]])
    assert_array_equal(FOUR_TO_ONE.table(["ill", "well"], 0), [[1, 0], [0, 4]])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(1, 1000), st.integers(1, 1000), st.integers(-50, 0), st.integers(-50, 0), st.booleans())
def test_acting_starts_exactly_at_the_threshold(fp, fn, tp, tn, flipped):
    costs = Costs.binary(false_positive=fp, false_negative=fn, true_positive=tp, true_negative=tn)
    p = pairs(costs.threshold + np.array([-1e-9, 0, 1e-9]))
    table = costs.table([0, 1], 0 if flipped else 1)
    assert_array_equal(best_action(p[:, ::-1] if flipped else p, table), [0, 1, 1])


def test_a_prohibitive_cost_does_not_blur_the_other_actions():
    assert_array_equal(best_action(pairs([0.4, 0.6]), [[0, 1, 1e30], [1, 0, 1e30]]), [0, 1])
    assert_array_equal(best_action(pairs([0, 1e-20]), [[0, 1], [1e30, 0]]), [0, 1])


def test_labelled_costs_align_by_name():
    nested = {" Spam": {"keep": 1, "review": 2, "bin": 0}, "HAM": {"bin": 20, "keep": 0, "review": 3}}
    for costs in (Costs(nested), Costs(pd.DataFrame.from_dict(nested, orient="index"))):
        assert costs.actions(["ham", "spam"]) == ["keep", "review", "bin"]
        assert_array_equal(costs.table(["ham", "spam"]), [[0, 3, 20], [1, 2, 0]])
    by_number = Costs({1.0: [5, 0], "0": [0, 1]})
    assert_array_equal(by_number.table(np.array([False, True])), [[0, 1], [5, 0]])
    assert by_number.actions([0, 1]) == ["action 0", "action 1"]


def test_default_action_names():
    assert Costs(pd.DataFrame([[0, 1], [1, 0]])).actions(["ham", "spam"]) == ["ham", "spam"]
    assert Costs([[0, 1, 2], [1, 0, 2]]).actions([0, 1]) == ["action 0", "action 1", "action 2"]


def test_a_cost_for_each_row():
    costs = Costs.binary(false_positive=pd.Series([1, 2, 30]), false_negative="value")
    assert (costs.per_row, costs.columns, costs.needs_positive) == (True, ["value"], True)
    table = costs.table([0, 1], 1, {"value": np.array([9, 1, 90])})
    assert_array_equal(table[2], [[0, 30], [90, 0]])
    assert_array_equal(Costs(table).table([0, 1]), table)
    draws = np.stack([pairs([0.5] * 3), pairs([0.2] * 3)])
    assert_array_equal(best_action(draws, table), [[1, 0, 1], [1, 0, 0]])


def test_risk_broadcasts_over_draws():
    rates = [[0.9, 0.1], [0.3, 0.7]]
    assert_allclose(risk(pairs([0, 0.5, 1]), rates, FOUR_TO_ONE.table([0, 1], 1)), [0.4, 0.35, 0.3])


def test_costs_cannot_change():
    matrix = np.array([[0.0, 1], [2, 0]])
    costs = Costs(matrix)
    matrix[0, 1] = costs.table([0, 1])[1, 0] = 99
    assert_array_equal(costs.table([0, 1]), [[0, 1], [2, 0]])
    with pytest.raises(dataclasses.FrozenInstanceError):
        costs._matrix = matrix


def test_words_and_repr():
    costs = Costs.binary(false_positive=1500, false_negative="value", true_positive=-2.5)
    assert repr(costs) == "Costs.binary(false_positive=1500, false_negative='value', true_positive=-2.5)"
    assert costs.describe(["churned", "stayed"], 0) == (
        "Acting on a case that is not “churned” costs 1,500. "
        "Missing a case that is “churned” costs that case's “value”. "
        "Acting on a case that is “churned” gains 2.5. Every other outcome costs nothing."
    )
    labelled = Costs({"spam": {"keep": 1, "bin": 0}, "ham": {"keep": 0, "bin": 20}})
    assert "Choosing “bin” for a case that is “ham” costs 20." in labelled.describe(["ham", "spam"])
    assert_array_equal(eval(repr(labelled)).table(["ham", "spam"]), labelled.table(["ham", "spam"]))
    assert "between 0 and 1" in Costs(1 - np.eye(26)).describe(range(26))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Costs([1, 2]), r"shape \(2,\)"),
        (lambda: Costs([[0, np.nan], [1, 0]]), "holds nan"),
        (lambda: Costs([[0, 1], [1, 0]], actions=["a", "a"]), "2 different names"),
        (lambda: Costs({"a": {"x": 1}, "b": {"x": 1, "y": 2}}), "no cost for"),
        (lambda: Costs({"a": {"x": 1, "y": 0}, "b": {"x": 1, "y": 2}}, ["u", "v"]), "leave out actions"),
        (lambda: Costs({"a": [0, 1], "b": [1, 0]}).table(["a", "c"]), "each true class"),
        (lambda: Costs([[0, 1], [1, 0]]).table("abc"), "has 2 rows"),
        (lambda: Costs.binary(false_positive=-4, false_negative=-1), "losses as positive numbers"),
        (lambda: Costs.binary(false_positive=1, false_negative="v").threshold, "no single threshold"),
        (lambda: Costs.binary(false_positive=1, false_negative="v").table([0, 1], 1), "column 'v'"),
        (lambda: Costs.binary(false_positive=[1, 2], false_negative=[1] * 3).table([0, 1], 1), r"\[2, 3\]"),
        (lambda: FOUR_TO_ONE.table(["a", "b"], None), "give positive="),
        (lambda: FOUR_TO_ONE.table("abc", 1), "needs 2 classes"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()

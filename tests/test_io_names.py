import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesshift.errors import InputError
from bayesshift.io.names import find_column, label_key, match_class, match_labels, read_labels
from bayesshift.io.tables import open_table


def test_columns_match_exactly_then_loosely():
    table = open_table({"Monthly  Spend": [1], "t": [1], "T": [1]})
    assert [find_column(table, name) for name in (" monthly spend", "T")] == ["Monthly  Spend", "T"]
    for name, message in [("monthly spent", "Did you mean 'Monthly"), ("t ", "could be"), ("zzz", "It has")]:
        with pytest.raises(InputError, match=message):
            find_column(table, name)


@pytest.mark.parametrize(
    ("values", "classes", "codes"),
    [
        ([10, 2, 10], [2, 10], [1, 0, 1]),
        ([1.0, np.nan, 0.0], [0, 1], [1, -1, 0]),
        (["10", "2.0", " 2", "", "NA"], [2, 10], [1, 0, 0, -1, -1]),
        (["yes ", "Yes", "Yes", "No", None, np.nan], ["No", "Yes"], [1, 1, 1, 0, -1, -1]),
        (["NA", "EU", "None"], ["EU", "NA", "None"], [1, 0, 2]),
        (["TRUE", "false", " "], [False, True], [1, 0, -1]),
        (pd.array([True, None, False]), [False, True], [1, -1, 0]),
        (["007", "7"], ["007", "7"], [0, 1]),
        (pd.Categorical(["c", "a"], categories=["c", "b", "a"]), ["a", "b", "c"], [2, 0]),
        (np.array([[1], [0]]), [0, 1], [1, 0]),
        (np.array([b"b", b"a"]), ["a", "b"], [1, 0]),
        ([None, None], [], [-1, -1]),
    ],
)
def test_read_labels(values, classes, codes):
    found, positions = read_labels(values)
    assert [(type(c), c) for c in found.tolist()] == [(type(c), c) for c in classes]
    assert positions.tolist() == match_labels(values, found).tolist() == codes


@pytest.mark.parametrize(
    "values", [[0.25, 1.0], ["0.25", "1"], ["0,25", "1"], [1, np.inf], np.arange(201), np.arange(10**6)]
)
def test_a_continuous_label_is_refused(values):
    with pytest.raises(InputError, match=r"column 'spend'.*continuous"):
        read_labels(pd.Series(values, name="spend"))


def test_labels_match_across_spellings():
    assert match_labels([1, 1.0, "1", "1.0", True, "TRUE", "0 ", None], np.array([0, 1])).tolist() == [
        *[1] * 6,
        0,
        -1,
    ]
    assert match_class("1", np.array([False, True])) == match_class(" SPAM", ["ham", "spam"]) == 1
    with pytest.raises(InputError, match=r"'eggs'.*'ham', 'spam'"):
        match_labels(["ham", "eggs"], np.array(["ham", "spam"]))
    with pytest.raises(InputError, match="not one of the classes"):
        match_class(None, [0, 1])


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text("aAb 01.é", max_size=3) | st.integers(-3, 3) | st.booleans() | st.none(), max_size=12)
)
def test_each_label_gets_the_class_that_it_spells(values):
    try:
        classes, codes = read_labels(values)
    except InputError:
        assert any("." in label_key(value) for value in values)
    else:
        assert classes.tolist() == np.unique(classes).tolist()
        assert [label_key(classes[k]) if k >= 0 else "" for k in codes] == [label_key(v) for v in values]

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from bayesshift.errors import InputError
from bayesshift.evidence.portable import Portable
from bayesshift.evidence.proof import proved_copy
from bayesshift.saving.archive import pack, unpack

TREES = {
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5),
    "forest": lambda: RandomForestClassifier(12, min_samples_leaf=3, random_state=0),
    "extra": lambda: ExtraTreesClassifier(12, class_weight="balanced", random_state=0),
    "tree": lambda: DecisionTreeClassifier(max_leaf_nodes=20, random_state=0),
    "scaled forest": lambda: make_pipeline(
        StandardScaler(with_mean=False), RandomForestClassifier(3, random_state=0)
    ),
}
ALL = TREES | {
    "logistic": lambda: LogisticRegression(fit_intercept=False),
    "scaled logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}


def rows(n, classes=2, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    X = (rng.normal(size=(n, 4)) + y[:, None] * [1, 0.5, 0, -1]).round(1)  # rounded, to land on thresholds
    return np.where(rng.random(X.shape) < missing, np.nan, X), y


def portable(classifier):
    return proved_copy(classifier, rows(60)[0])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ALL)
def test_a_saved_copy_predicts_as_the_original(name, classes):
    original = ALL[name]().fit(*rows(300, classes))
    copy = unpack(pack(portable(original)), Portable)
    X, _ = rows(9000, classes, seed=1)
    np.testing.assert_allclose(copy.predict_proba(X), original.predict_proba(X), rtol=0, atol=1e-14)
    assert copy.predict_proba(X[:0]).shape == (0, classes)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.sampled_from(list(TREES)), st.integers(6, 150), st.sampled_from([0, 0.3]), st.integers(0, 99))
def test_trees_agree_on_missing_values_whether_or_not_training_had_any(name, n, missing, seed):
    original = TREES[name]().fit(*rows(n, 3, missing, seed))
    X, _ = rows(200, 3, 0.3, seed + 1)
    np.testing.assert_allclose(portable(original).predict_proba(X), original.predict_proba(X), atol=1e-14)


def test_trees_without_a_split_are_saved():
    original = HistGradientBoostingClassifier(max_iter=2).fit(np.zeros((9, 1)), np.arange(9) % 2)
    copy = unpack(pack(proved_copy(original, np.zeros((9, 1)))), Portable)
    np.testing.assert_allclose(copy.predict_proba(np.ones((1, 1))), [[5 / 9, 4 / 9]], atol=1e-6)


class Subclass(LogisticRegression):
    pass


@pytest.mark.parametrize(
    "classifier",
    [
        GaussianNB(),
        Subclass(),
        make_pipeline(MinMaxScaler(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=2, categorical_features=[0]),
    ],
)
def test_other_classifiers_are_refused_with_the_remedy(classifier):
    X, y = rows(60)
    with pytest.raises(InputError, match=r"cannot be stored safely.*ScoreModel"):
        portable(classifier.fit(np.abs(X).round(), y))


def test_a_copy_that_would_predict_differently_is_refused():
    original = LogisticRegression().fit(*rows(60))
    original.predict_proba = lambda X: np.full((len(X), 2), 0.5)
    with pytest.raises(InputError, match="predicts differently"):
        portable(original)


def test_named_columns_raise_no_warning(recwarn):
    X, y = rows(60)
    portable(LogisticRegression().fit(pd.DataFrame(X, columns=list("abcd")), y))
    assert not recwarn.list


def test_a_tree_with_a_loop_cannot_be_built():
    trees = portable(DecisionTreeClassifier().fit(*rows(60))).trees
    with pytest.raises(ValueError, match="loop"):
        replace(trees, children=np.zeros_like(trees.children))


def test_rows_that_the_original_refuses_are_refused():
    copy = portable(LogisticRegression().fit(*rows(60)))
    with pytest.raises(InputError, match="4 columns"):
        copy.predict_proba(np.zeros((2, 3)))
    with pytest.raises(InputError, match="missing"):
        copy.predict_proba(np.full((2, 4), np.nan))

"""Copying a fitted scikit-learn classifier to plain arrays, and proving that the copy predicts as it does."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.portable import Portable, Trees

SPLITS = 1_000  # tried in each classifier, from the roots down


def proved_copy(estimator: Any, rows: Any) -> Portable:
    """The copy, if it agrees on real `rows` and on those rows moved to either side of its splits.

    Parameters
    ----------
    estimator : fitted classifier
        Exactly a `HistGradientBoostingClassifier`, `RandomForestClassifier`, `ExtraTreesClassifier`,
        `DecisionTreeClassifier` or `LogisticRegression` of numeric features, alone or in a `Pipeline`
        after a `StandardScaler`. A subclass may predict differently, so it is refused like any other.
    rows : array or frame, as the classifier takes them
    """
    try:
        copy = _convert(estimator)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            pairs = [
                (copy.predict_proba(X), estimator.predict_proba(X)) for X in (rows, *_at_splits(copy, rows))
            ]
    except InputError:
        raise
    except (AttributeError, ValueError) as error:  # text, or a scikit-learn that keeps its trees elsewhere
        raise _unsafe(f"{type(estimator).__name__} in this state") from error
    if not all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-5) for a, b in pairs):
        raise _unsafe(f"{type(estimator).__name__} whose copy predicts differently")
    return copy


def _at_splits(copy: Portable, rows: Any) -> list[np.ndarray]:
    """Rows with one value on a split point or next to it, in double and in single precision."""
    if copy.scalers:
        (centre, scale), rest = copy.scalers[0], replace(copy, scalers=copy.scalers[1:])
        inner = _at_splits(rest, (pd.DataFrame(rows).to_numpy(float) - centre) / scale)
        return [(X * scale + centre).astype(X.dtype) for X in inner]
    if copy.trees is None or not (finite := np.isfinite(copy.trees.threshold)).any():
        return []
    trees, values, found = copy.trees, pd.DataFrame(rows).to_numpy(float), []
    # Rows are likeliest to reach the splits that come first in their tree.
    starts, splits = np.sort(trees.roots[trees.roots >= 0]), np.flatnonzero(finite)
    splits = splits[np.argsort(splits - starts[starts.searchsorted(splits, "right") - 1], kind="stable")][
        :SPLITS
    ]
    for kind in (np.float64, np.float32):
        at = trees.threshold[splits].astype(kind)
        X = values[np.arange(3 * len(at)) % len(values)].astype(kind)
        points = np.concatenate([np.nextafter(at, kind(-np.inf)), at, np.nextafter(at, kind(np.inf))])
        X[np.arange(len(X)), np.tile(trees.feature[splits], 3)] = points
        found.append(X)
    return found


def _unsafe(what: str) -> InputError:
    return InputError(
        f"This classifier ({what}) cannot be stored safely, since that would take a pickle, which runs code "
        "when opened; save its held-out scores and use ScoreModel."
    )


def _convert(estimator: Any) -> Portable:
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    kind = type(estimator)
    if getattr(estimator, "is_categorical_", None) is not None:
        raise _unsafe(f"{kind.__name__} with categorical features")
    if kind is HistGradientBoostingClassifier:
        return _boosting(estimator)
    if kind in (RandomForestClassifier, ExtraTreesClassifier):
        return _forest([member.tree_ for member in estimator.estimators_])
    if kind is DecisionTreeClassifier:
        return _forest([estimator.tree_])
    if kind is LogisticRegression and isinstance(estimator.coef_, np.ndarray):
        slopes = estimator.coef_.astype(float)
        return Portable(slopes.shape[1], slopes, np.array(estimator.intercept_, float, ndmin=1))
    if kind is not Pipeline:
        raise _unsafe(kind.__name__)
    *scalers, last = (step for _, step in estimator.steps)
    copy = _convert(last)
    for scaler in reversed(scalers):
        if type(scaler) is not StandardScaler:
            raise _unsafe(f"Pipeline with a {type(scaler).__name__}")
        centre = scaler.mean_ if scaler.with_mean else np.zeros(copy.n_features)
        scale = scaler.scale_ if scaler.with_std else np.ones(copy.n_features)
        copy = replace(copy, scalers=(np.stack([centre, scale]), *copy.scalers))
    probe = StandardScaler().fit([[0.1]]).transform(np.array([[0.1]], np.float32))
    return replace(copy, rounds_scalers=bool(probe[0, 0] == 0))


def _forest(members: list[Any]) -> Portable:
    fields = ("children_left", "children_right", "feature", "threshold", "missing_go_to_left")
    trees = _join([(*(getattr(t, field) for field in fields), t.children_left < 0) for t in members])
    shares = np.concatenate([t.value[t.children_left < 0, 0] for t in members])
    return Portable(members[0].n_features, shares, None, trees)


def _boosting(estimator: Any) -> Portable:
    members = [predictor.nodes for turn in estimator._predictors for predictor in turn]
    fields = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left")
    trees = _join([(*(nodes[field] for field in fields), nodes["is_leaf"] == 1) for nodes in members])
    steps = np.concatenate([nodes["value"][nodes["is_leaf"] == 1] for nodes in members])
    return Portable(estimator.n_features_in_, steps, estimator._baseline_prediction.ravel(), trees)


def _join(members: list[tuple[np.ndarray, ...]]) -> Trees:
    """Renumber trees, each as (left, right, feature, threshold, missing goes left, is a leaf) by node."""
    left, right, feature, threshold, missing_left, leaf = map(np.concatenate, zip(*members, strict=True))
    sizes = np.array([len(member[0]) for member in members])
    firsts = np.cumsum(sizes) - sizes
    node = np.where(leaf, -np.cumsum(leaf), np.cumsum(~leaf) - 1).astype(np.int32)
    children = (np.column_stack([left, right]) + np.repeat(firsts, sizes)[:, None])[~leaf]
    return Trees(
        node[firsts],
        node[children],
        feature[~leaf].astype(np.int32),
        threshold[~leaf],
        missing_left[~leaf] == 0,
    )

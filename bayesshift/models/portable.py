"""Fitted scikit-learn classifiers as plain arrays, evaluated in NumPy.

A saved file then needs no pickle, and outlives the version of scikit-learn that made it.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from bayesshift.errors import InputError
from bayesshift.io.records import record

_ROWS = 4096  # rows evaluated together
_PAIRS = 1 << 15  # (tree, row) pairs that descend together: few enough to stay in the cache


@record
class PortableTrees:
    """The splits of many trees. A node is a split's index, or the bitwise complement of a leaf's."""

    roots: np.ndarray  # (trees,)
    children: np.ndarray  # (splits, 2): left, right
    feature: np.ndarray  # (splits,)
    threshold: np.ndarray  # (splits,): left if at most this
    missing_right: np.ndarray  # (splits,)

    def __post_init__(self) -> None:
        # With every child after its parent, a descent ends whatever a file holds.
        own = np.arange(len(self.feature))[:, None]
        if self.children.shape != (len(own), 2) or not np.all((self.children < 0) | (self.children > own)):
            raise ValueError("A tree has a loop.")

    def leaves(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """For each tree in turn, the leaf that each row reaches, (n,)."""
        cells, children, has_missing = X.ravel(), self.children.ravel(), np.isnan(X).any()
        together = max(1, _PAIRS // len(X))
        for first in range(0, len(self.roots), together):
            roots = self.roots[first : first + together]
            reached = np.repeat(roots, len(X)).astype(np.intp)
            pair = np.flatnonzero(reached >= 0)
            node, start = reached[pair], pair % len(X) * X.shape[1]
            while len(pair):
                value = cells.take(start + self.feature.take(node))
                right = value > self.threshold.take(node)
                if has_missing:
                    right |= np.isnan(value) & self.missing_right.take(node)
                reached[pair] = node = children.take(2 * node + right).astype(np.intp)
                going = np.flatnonzero(node >= 0)
                pair, node, start = pair.take(going), node.take(going), start.take(going)
            yield from ~reached.reshape(len(roots), len(X))


@record
class PortableForest:
    """The mean of the trees' class shares."""

    n_features: int
    trees: PortableTrees
    shares: np.ndarray  # (leaves, K)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities (n, K) of rows (n, d)."""
        return _in_blocks(self._mean_share, _rows(X, self.n_features), self.shares.shape[1])

    def _mean_share(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            X = X.astype(np.float32)  # as scikit-learn's trees see it
        total = np.zeros((len(X), self.shares.shape[1]))
        for leaf in self.trees.leaves(X):  # in the original's order, so that tied scores stay tied
            total += self.shares.take(leaf, axis=0)
        return total / len(self.trees.roots)


@record
class PortableBoosting:
    """A sum of trees on the log scale. Trees take turns among the margins: one for two classes, else K."""

    n_features: int
    trees: PortableTrees
    steps: np.ndarray  # (leaves,)
    baseline: np.ndarray  # (margins,)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities (n, K) of rows (n, d)."""
        return _probabilities(_in_blocks(self._margins, _rows(X, self.n_features), len(self.baseline)))

    def _margins(self, X: np.ndarray) -> np.ndarray:
        margins = np.repeat(self.baseline[:, None], len(X), axis=1)
        for turn, leaf in enumerate(self.trees.leaves(X)):
            margins[turn % len(margins)] += self.steps.take(leaf)
        return margins.T


@record
class PortableLogistic:
    """Logistic regression."""

    slopes: np.ndarray  # (margins, d)
    intercepts: np.ndarray  # (margins,)

    @property
    def n_features(self) -> int:
        return self.slopes.shape[1]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities (n, K) of rows (n, d)."""
        X = _rows(X, self.n_features)
        if not np.isfinite(X).all():
            raise InputError("A logistic regression cannot score a missing or infinite value; fill it in.")
        return _probabilities(X @ self.slopes.T + self.intercepts)


@record
class PortableScaled:
    """A classifier of standardised features."""

    centre: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)
    classifier: "Portable"

    @property
    def n_features(self) -> int:
        return len(self.centre)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities (n, K) of rows (n, d)."""
        return self.classifier.predict_proba((_rows(X, self.n_features) - self.centre) / self.scale)


type Portable = PortableForest | PortableBoosting | PortableLogistic | PortableScaled


def portable(estimator: Any) -> Portable:
    """Turn a fitted scikit-learn classifier into a record of plain arrays with the same `predict_proba`.

    Parameters
    ----------
    estimator : fitted classifier
        Exactly a `HistGradientBoostingClassifier` of numeric features, `RandomForestClassifier`,
        `ExtraTreesClassifier`, `DecisionTreeClassifier` or `LogisticRegression`, alone or in a `Pipeline`
        after a `StandardScaler`. A subclass may predict differently, so it is refused like any other.
    """
    try:
        copy = _convert(estimator)
    except AttributeError as error:  # not fitted, or a scikit-learn that keeps its trees elsewhere
        raise _unsafe(f"{type(estimator).__name__} in this state") from error
    rng = np.random.default_rng(0)
    probe = rng.normal(size=(64, copy.n_features)) * np.logspace(-2, 4, 64)[:, None]
    if isinstance(copy, PortableScaled):
        probe = copy.centre + probe * copy.scale
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        expected = np.asarray(estimator.predict_proba(probe))
    found = copy.predict_proba(probe)
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=1e-6):
        raise _unsafe(f"{type(estimator).__name__} whose copy predicts differently")
    return copy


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
    if kind is HistGradientBoostingClassifier:
        return _boosting(estimator)
    if kind in (RandomForestClassifier, ExtraTreesClassifier):
        return _forest([member.tree_ for member in estimator.estimators_])
    if kind is DecisionTreeClassifier:
        return _forest([estimator.tree_])
    if kind is LogisticRegression and isinstance(estimator.coef_, np.ndarray):
        return PortableLogistic(estimator.coef_.astype(float), np.array(estimator.intercept_, float, ndmin=1))
    if kind is not Pipeline:
        raise _unsafe(kind.__name__)
    *scalers, last = (step for _, step in estimator.steps)
    copy = _convert(last)
    for scaler in reversed(scalers):
        if type(scaler) is not StandardScaler:
            raise _unsafe(f"Pipeline with a {type(scaler).__name__}")
        centre = scaler.mean_ if scaler.with_mean else np.zeros(copy.n_features)
        copy = PortableScaled(centre, scaler.scale_ if scaler.with_std else np.ones(copy.n_features), copy)
    return copy


def _forest(members: list[Any]) -> PortableForest:
    trees = _join(
        [
            (
                t.children_left,
                t.children_right,
                t.feature,
                t.threshold,
                t.missing_go_to_left,
                t.children_left < 0,
            )
            for t in members
        ]
    )
    shares = np.concatenate([t.value[t.children_left < 0, 0] for t in members])
    return PortableForest(members[0].n_features, trees, shares)


def _boosting(estimator: Any) -> PortableBoosting:
    if estimator.is_categorical_ is not None:
        raise _unsafe("HistGradientBoostingClassifier with categorical features")
    members = [predictor.nodes for turn in estimator._predictors for predictor in turn]
    fields = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left")
    trees = _join([(*(nodes[field] for field in fields), nodes["is_leaf"] == 1) for nodes in members])
    steps = np.concatenate([nodes["value"][nodes["is_leaf"] == 1] for nodes in members])
    return PortableBoosting(estimator.n_features_in_, trees, steps, estimator._baseline_prediction.ravel())


def _join(members: list[tuple[np.ndarray, ...]]) -> PortableTrees:
    """Renumber trees, each as (left, right, feature, threshold, missing goes left, is a leaf) by node."""
    left, right, feature, threshold, missing_left, leaf = map(np.concatenate, zip(*members, strict=True))
    sizes = np.array([len(member[0]) for member in members])
    firsts = np.cumsum(sizes) - sizes
    node = np.where(leaf, -np.cumsum(leaf), np.cumsum(~leaf) - 1).astype(np.int32)
    children = (np.column_stack([left, right]) + np.repeat(firsts, sizes)[:, None])[~leaf]
    return PortableTrees(
        node[firsts],
        node[children],
        feature[~leaf].astype(np.int32),
        threshold[~leaf],
        missing_left[~leaf] == 0,
    )


def _rows(X: np.ndarray, n_features: int) -> np.ndarray:
    X = np.asarray(X, dtype=float)
    if X.ndim != 2 or X.shape[1] != n_features:
        raise InputError(f"The rows have shape {X.shape}; give the classifier's {n_features} columns.")
    return X


def _in_blocks(evaluate: Callable[[np.ndarray], np.ndarray], X: np.ndarray, width: int) -> np.ndarray:
    values = np.empty((len(X), width))
    for first in range(0, len(X), _ROWS):
        values[first : first + _ROWS] = evaluate(X[first : first + _ROWS])
    return values


def _probabilities(margins: np.ndarray) -> np.ndarray:
    if margins.shape[1] > 1:
        return softmax(margins, axis=1)
    positive = expit(margins)
    return np.hstack([1 - positive, positive])

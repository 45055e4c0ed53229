"""Fitted scikit-learn classifiers as plain arrays, evaluated in NumPy.

A saved file then needs no pickle, and outlives the version of scikit-learn that made it.
"""

from collections.abc import Callable, Iterator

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
        X = _rows(X, self.n_features)  # scikit-learn scales in the rows' own precision
        return self.classifier.predict_proba((X - self.centre.astype(X.dtype)) / self.scale.astype(X.dtype))


type Portable = PortableForest | PortableBoosting | PortableLogistic | PortableScaled


def _rows(X: np.ndarray, n_features: int) -> np.ndarray:
    kinds = X.dtypes.tolist() if hasattr(X, "dtypes") else [np.asarray(X).dtype]
    kind = np.result_type(*kinds) if all(isinstance(kind, np.dtype) for kind in kinds) else None
    X = np.asarray(X, dtype=kind if kind in (np.float32, np.float16) else float)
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

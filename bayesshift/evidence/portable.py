"""Fitted scikit-learn classifiers as plain arrays, evaluated in NumPy.

A saved file then needs no pickle, and outlives the version of scikit-learn that made it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, softmax

from bayesshift.errors import InputError
from bayesshift.io.records import record

_ROWS = 4096  # rows evaluated together
_PAIRS = 1 << 15  # (tree, row) pairs that descend together: few enough to stay in the cache


@record
class Trees:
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
class Portable:
    """A linear model; the mean of a forest's class shares; or a sum of boosted trees on the log scale.

    There is one margin for two classes, and else K. Boosted trees take turns among the margins.
    """

    n_features: int
    weights: np.ndarray  # slopes (margins, d), each leaf's shares (leaves, K), or its step (leaves,)
    intercepts: np.ndarray | None  # (margins,); None for a forest
    trees: Trees | None = None
    scalers: tuple[np.ndarray, ...] = ()  # each a centre and a scale (2, d), applied first and in turn
    rounds_scalers: bool = True  # to the rows' precision first, as scikit-learn has since 1.8

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities (n, K) of rows (n, d)."""
        X = _rows(X, self.n_features)
        for scaler in self.scalers:  # scikit-learn scales in the rows' own precision
            centre, scale = scaler.astype(X.dtype if self.rounds_scalers else float)
            X = ((X - centre).astype(X.dtype) / scale).astype(X.dtype)
        if self.trees is None:
            if not np.isfinite(X).all():
                raise InputError(
                    "A logistic regression cannot score a missing or infinite value; fill it in."
                )
            return _probabilities(X @ self.weights.T + self.intercepts)
        blocks = [slice(first, first + _ROWS) for first in range(0, len(X), _ROWS)]
        if self.intercepts is None:
            with np.errstate(over="ignore"):
                X = X.astype(np.float32)  # as scikit-learn's forests see it
            total = np.zeros((len(X), self.weights.shape[1]))
            for block in blocks:
                for leaf in self.trees.leaves(X[block]):  # in the original's order, so that ties stay tied
                    total[block] += self.weights.take(leaf, axis=0)
            return total / len(self.trees.roots)
        margins = np.repeat(self.intercepts[:, None], len(X), axis=1)
        for block in blocks:
            for turn, leaf in enumerate(self.trees.leaves(X[block])):
                margins[turn % len(margins), block] += self.weights.take(leaf)
        return _probabilities(margins.T)


def _rows(X: np.ndarray, n_features: int) -> np.ndarray:
    kinds = X.dtypes.tolist() if hasattr(X, "dtypes") else [np.asarray(X).dtype]
    kind = np.result_type(*kinds) if all(isinstance(kind, np.dtype) for kind in kinds) else None
    X = np.asarray(X, dtype=kind if kind in (np.float32, np.float16) else float)
    if X.ndim != 2 or X.shape[1] != n_features:
        raise InputError(f"The rows have shape {X.shape}; give the classifier's {n_features} columns.")
    return X


def _probabilities(margins: np.ndarray) -> np.ndarray:
    if margins.shape[1] > 1:
        return softmax(margins, axis=1)
    positive = expit(margins)
    return np.hstack([1 - positive, positive])

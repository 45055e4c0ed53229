"""The default classifier: boosted trees sized to the data, and their blend with other evidence."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from bayesshift.evidence.calibration import fitting_rows
from bayesshift.problem.source import Labels

MOST_WORK = 30_000_000  # rows times features times trees in a round; beyond it, rows are sampled
ROWS_A_CLASS = 100
WIDE = 60  # features
THREADED_CELLS = 500_000  # below this, threads cost more than they save


def affordable(n_rows: int, n_features: int, n_classes: int) -> bool:
    return min(n_rows, ROWS_A_CLASS * n_classes) * n_features * _trees(n_classes) <= MOST_WORK


def boosted_trees(values: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    counts = np.bincount(y)
    n_classes = int(np.count_nonzero(counts))
    share = MOST_WORK / (values.size * _trees(n_classes))
    if share < 1:
        keep = np.random.default_rng(0).random(len(y)) < np.maximum(share, ROWS_A_CLASS / counts[y])
        values, y, weights = values[keep], y[keep], None if weights is None else weights[keep]
    # Hundreds of columns over many rows get fewer and bolder rounds.
    haste = float(np.clip(min(values.shape[1] / WIDE, values.size / THREADED_CELLS), 1, 5))
    trees = HistGradientBoostingClassifier(
        max_iter=int(np.clip(3 * np.sqrt(len(y)), 30, 150) / haste) if n_classes == 2 else 30,
        learning_rate=0.1 * min(haste, 3) if n_classes == 2 else 0.2,
        max_leaf_nodes=int(np.clip(np.sqrt(len(y) / n_classes) / 2, 6, 31)),
        min_samples_leaf=int(np.clip(len(y) / n_classes / 10, 3, 20)),
        l2_regularization=1.0,
        max_features=0.4,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1 if values.size < THREADED_CELLS else None, "openmp"):
        return trees.fit(values, y, None if weights is None else weights / weights.mean())


def _trees(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def blend_weights(parts: np.ndarray, labels: Labels) -> np.ndarray:
    """Weights of 0 or more for out-of-fold log ratios (M, n, K), pulled toward equal while labels are few."""
    from scipy.optimize import minimize

    rows, weights = fitting_rows(labels)
    parts, y, even = parts[:, rows], labels.y[rows], np.full(len(parts), 1 / len(parts))
    truth, offset = np.eye(parts.shape[2])[y], np.log(np.bincount(y, weights))

    def loss(blend: np.ndarray) -> tuple[float, np.ndarray]:
        log_p, uneven = log_softmax(np.tensordot(blend, parts, 1) + offset, axis=1), blend - blend.mean()
        slope = np.tensordot(parts, (np.exp(log_p) - truth) * weights[:, None], 2)
        return 10 * uneven @ uneven - weights @ log_p[truth > 0], slope + 20 * uneven

    return minimize(loss, even, jac=True, bounds=[(1e-3, None)] * len(parts)).x

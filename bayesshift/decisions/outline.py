"""A column's outline: how it varies in each class and band of the score, with no row's own value.

A saved file holds this of each feature, so that one which is also a cost can be priced without the source.
"""

import numpy as np
from scipy.special import ndtri

from bayesshift.problem.source import Source

MOST_BINS, BIN_ROWS = 16, 5
GROWTH = 1.25  # from one band's edge to the next
BENDS = np.linspace(-3, 3, 24)  # of exp(bend · z), the shapes that a bin may take


def outline(source: Source, values: np.ndarray) -> np.ndarray:
    """Each bin's mean, deviation and skew, then each band's mean and rank correlation with the score."""
    band, weights, score = _bands(source)
    position = _position(band, values, weights)
    cell, count = _cells(band, position)
    mean, sd, skew = _moments(cell, values, weights, count)
    filled = np.bincount(cell, minlength=count) > 0  # a heavy row may span bins
    mean = mean[np.maximum.accumulate(np.arange(count) * filled)]
    level, tie = (_means(band, part, weights) for part in (values, 12 * (position - 0.5) * (score - 0.5)))
    return np.concatenate([mean, sd, skew, level, tie]).astype(np.float32)


def filled_in(source: Source, stored: np.ndarray) -> np.ndarray:
    """Values (n,) for the source's rows that have this outline."""
    band, weights, score = _bands(source)
    bins, bands = np.split(stored.astype(float), [-2 * (band.max() + 1)])
    (mean, sd, skew), (level, tie) = bins.reshape(3, -1), bands.reshape(2, -1)
    tie, noise = np.clip(tie, -1, 1)[band], np.random.default_rng(0).standard_normal(len(band))
    position = _position(band, tie * ndtri(score) + np.sqrt(1 - tie**2) * noise, weights)
    cell = _cells(band, position)[0]
    z = ndtri(_position(cell, position, weights))
    # One large cost among small ones is acted on and the rest are not, so a bin's skew moves the risk.
    skews = [_moments(cell, np.exp(bend * z) / bend, weights, len(mean))[2] for bend in BENDS]
    bend = BENDS[np.abs(skews - skew).argmin(0)][cell]
    centre, spread, _ = _moments(cell, shape := np.exp(bend * z) / bend, weights, len(mean))
    values = mean[cell] + sd[cell] * (shape - centre[cell]) / (spread[cell] + 1e-12)
    values = np.maximum(values, 0) if mean.min() >= 0 else values
    return values + (level - _means(band, values, weights))[band]


def _bands(source: Source) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's band, its weight, and the position of its score in the band.

    Bands are narrowest among the rows that look like the other class, since those make the risk.
    """
    labels, score = source.labels, np.diff(source.log_ratio)[:, 0]
    weights, sizes = labels.weights + 1e-9, np.bincount(labels.y)[labels.y]
    rank = _position(labels.y, np.where(labels.y, score, -score), np.ones(len(score))) * sizes
    edges = BIN_ROWS * np.append([1, 2, 3], 4 * GROWTH ** np.arange(100))
    band = 2 * np.minimum(edges.searchsorted(rank), edges.searchsorted(sizes - BIN_ROWS, "right")) + labels.y
    band = (np.cumsum(np.bincount(band) > 0) - 1)[band]
    return band, weights, _position(band, score, weights)


def _cells(band: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, int]:
    count = np.clip(np.bincount(band) // BIN_ROWS, 1, MOST_BINS)
    return (count.cumsum() - count)[band] + (position * count[band]).astype(int), int(count.sum())


def _position(group: np.ndarray, key: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of its group's weight that lies below each row, when they are sorted by `key`."""
    order, total, position = np.lexsort((key, group)), np.bincount(group, weights), np.empty(len(key))
    position[order] = weights[order].cumsum() - weights[order] / 2
    return np.clip((position - (total.cumsum() - total)[group]) / total[group], 1e-9, 1 - 1e-9)


def _moments(cell: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    weights = weights / np.bincount(cell, weights)[cell]
    mean = np.bincount(cell, weights * values, count)
    gaps = values - mean[cell]
    sd = np.sqrt(np.bincount(cell, weights * gaps * gaps, count))
    gaps /= sd[cell] + 1e-300
    return mean, sd, np.bincount(cell, weights * gaps * gaps * gaps, count)


def _means(group: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(group, weights * values) / (np.bincount(group, weights) + 1e-300)

"""Source rows that are copies of one another, as oversampling or a bad join leaves them.

Rows of few values also repeat by chance, and those are real cases. Copies are told from them in two ways.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesshift.problem.source import Labels, kish, row_hashes

LEAST_ROWS = 30  # different ones; fewer may well be a table of counts, written out
FEW = 0.02  # of a class's rows: so few copies change nothing
CROWD = 20  # times the usual number of copies: that is a common value, such as a row of zeros


def uncopied(frame: pd.DataFrame, labels: Labels) -> np.ndarray | None:
    """The rows to keep if every row of some class comes the same number of times over; else None."""
    row = _distinct(row_hashes(frame), labels)
    times, factor = np.bincount(row), np.ones(len(labels.classes), int)
    if times.max() == 1:
        return None
    for k, members in enumerate(labels.members):
        own = times[np.unique(row[members])]
        factor[k] = np.gcd.reduce(own) if len(own) >= LEAST_ROWS else 1
    seen = pd.Series(row).groupby(row).cumcount().to_numpy()
    return np.flatnonzero(seen % factor[labels.y] == 0) if factor.max() > 1 else None


def count_once(frame: pd.DataFrame, labels: Labels, *, scores: bool) -> Labels:
    """Other copies keep their mass, since the target may repeat rows too, but each set counts once."""
    whole = row_hashes(frame)
    row = _distinct(whole, labels)
    first, times = np.unique(row, return_index=True, return_counts=True)[1:]
    y, repeated = labels.y[first], times > 1
    rate = np.bincount(y, repeated) / np.bincount(y)
    if rate.max() < FEW or repeated.sum() < 5 or len(first) < 2 * LEAST_ROWS:
        return labels
    # Where chance repeats a row exactly, it also repeats rows nearly, or under another label.
    near = pd.Series(whole[first]).duplicated(keep=False).to_numpy()
    if frame.shape[1] == 1 and frame.dtypes.iloc[0].kind != "f":
        return labels
    if scores or frame.shape[1] == 1:
        copied = np.full(len(rate), near.sum() <= FEW * repeated.sum() and _is_fine(frame.iloc[:, 0]))
        # A few trees give one score to many sure rows. Copies lie all along the scale.
        third = (pd.Series(frame.iloc[first, 0].to_numpy()).groupby(y).rank(pct=True) * 3 - 1e-9) // 1
        copied &= pd.Series(repeated).groupby([y, third]).mean().groupby(level=0).min().to_numpy() >= 0.25
    else:
        copied = rate > np.bincount(y, near | _has_neighbour(frame.iloc[first], y)) / np.bincount(y)
    copies = repeated & (copied & (rate >= FEW))[y] & (times <= CROWD * np.median(times[repeated]))
    if not copies.any():
        return labels
    unit = np.unique(np.where(copies[row], first[row], np.arange(len(row))), return_inverse=True)[1]
    size = kish(np.bincount(unit, labels.weights), labels.y[np.unique(unit, return_index=True)[1]], len(rate))
    return replace(labels, size=size, units=unit)


def _distinct(hashes: np.ndarray, labels: Labels) -> np.ndarray:
    """A code (n,) that rows share if they have the same values, label and group."""
    row = pd.factorize(hashes)[0] * len(labels.classes) + labels.y
    return pd.factorize(row if labels.groups is None else row * (labels.groups.max() + 1) + labels.groups)[0]


def _has_neighbour(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Whether each of these distinct rows differs from another of its class in just one column."""
    odd = np.random.default_rng(0).integers(2**63, size=frame.shape[1], dtype=np.uint64) | np.uint64(1)
    cells = [row_hashes(frame.iloc[:, [j]]) * factor for j, factor in enumerate(odd)]
    total = sum(cells, y.astype(np.uint64))
    return np.any([pd.Series(total - cell).duplicated(keep=False) for cell in cells], axis=0)


def _is_fine(column: pd.Series) -> bool:
    """Whether values have so many digits that neighbours seldom meet, unlike a forest's votes."""
    gaps = np.diff(np.unique(column)) if column.dtype.kind == "f" else np.ones(0)
    return len(gaps) >= LEAST_ROWS and bool(np.median(gaps) > 20 * gaps[gaps > 1e-9 * gaps.max()].min())

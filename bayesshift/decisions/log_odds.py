"""Many rows of two classes, summarised from their log odds (m, s) in single precision.

Every draw still counts, so the answers are those of `rows.Corrector.map` but for rounding.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from bayesshift.decisions.intervals import tail_places
from bayesshift.formulas.costs import best_action

CACHED_CELLS = 2**18  # so that each step finds the last one's result in the processor's cache
TINY = 1e-3  # a smaller probability would lose its digits in tanh


def summarise(
    halves: Callable[[slice], np.ndarray], m: int, s: int, ci_prob: float | None, costs: np.ndarray | None
) -> np.ndarray:
    """Side by side: the mean probabilities, any intervals' ends, and the chance that each action is best.

    `halves` gives half the log odds of some of the m rows, in each of s draws.
    """
    cuts, best = (np.empty((1, 0)), np.empty((1, 1, 0))) if costs is None else _stretches(costs)
    cuts = np.broadcast_to(logit(cuts).astype(np.float32) / 2, (m, cuts.shape[1]))
    lead, rarer, above, ends = np.empty(m), np.full(m, np.nan), np.empty(cuts.shape), np.empty((m, 2, 2))
    mean, place = np.full(s, 1 / s, np.float32), tail_places(s, ci_prob or 0)
    for start in range(0, m, step := max(CACHED_CELLS // s, 1)):
        z = halves(rows := slice(start, start + step))
        lead[rows] = own = np.vecdot(np.tanh(z), mean)  # p₁ − p₀
        if len(sure := np.flatnonzero(np.abs(own) > 1 - 2 * TINY)):
            odds = np.exp(np.minimum(z[sure] * (-2 * np.sign(own[sure, None])), 80))
            rarer[start + sure] = np.vecdot(odds / (1 + odds), mean)
        for j, cut in enumerate(cuts[rows].T):
            above[rows, j] = (z >= cut[:, None]).sum(1, dtype=np.uint16)
        if ci_prob:
            z.sort()
            ends[rows] = z.take(place[0], 1)
    rarer = np.where(np.isnan(rarer), (1 - np.abs(lead)) / 2, rarer)
    parts = [np.where(lead > 0, rarer, 1 - rarer), np.where(lead > 0, 1 - rarer, rarer)]
    if ci_prob:
        lower, upper = np.vecdot(expit(2 * ends), place[1]).T
        parts += [1 - upper, 1 - lower, lower, upper]
    shares = -np.diff(above, prepend=s, append=0) / s
    return np.column_stack([*parts, np.einsum("mc,mca->ma", shares, best)])


def _stretches(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (m, C) at which two actions cost the same, and the best (m, C + 1, A) between."""
    costs = costs.reshape(-1, *costs.shape[-2:])
    first, second = np.triu_indices(costs.shape[2], 1)
    gaps = costs[..., first] - costs[..., second]
    with np.errstate(all="ignore"):
        cuts = np.sort(np.nan_to_num(gaps[:, 0] / (gaps[:, 0] - gaps[:, 1])).clip(0, 1))
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(0, 1))
    middle = (edges[:, :-1] + edges[:, 1:]) / 2
    best = best_action(np.stack([1 - middle, middle], 2), costs[:, None])
    return cuts, np.eye(costs.shape[2])[best]

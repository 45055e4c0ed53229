"""Draws of each row's corrected probabilities, reduced block by block so that memory stays small."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np

from bayesshift.decisions import log_odds
from bayesshift.evidence.base import OddsSampler, RowSampler
from bayesshift.formulas.correction import reweight
from bayesshift.io.progress import track
from bayesshift.io.threads import in_threads

BLOCK_CELLS = 200_000
BLOCKS_A_TASK = 16
KNOTS = 1_024
MANY_ROWS = 2 * KNOTS
PLUG_IN_DRAWS = 400


@dataclass(frozen=True)
class Corrector:
    """The correction under s draws of the class parameters and of the prevalence."""

    sampler: RowSampler
    prevalence: np.ndarray  # (s, K), with the offsets that drift gives; not normalised
    slope: np.ndarray  # (s,): the factor on the log ratios, which a real shift may change

    @property
    def fixed(self) -> bool:
        return bool((self.prevalence == self.prevalence[0]).all())

    def map(self, scores: np.ndarray, function: Callable[[np.ndarray, slice], np.ndarray]) -> np.ndarray:
        """`function` of the draws (s, m, K) of each block of rows, and of the block; joined."""
        prevalence = self.prevalence[:1] if self.fixed else self.prevalence
        known = len(self.sampler(scores[:1])) == 1 and self.fixed  # this also readies it for the threads
        step = max(BLOCK_CELLS // (prevalence.size if known else self.prevalence.size), 16)

        def work(block: slice) -> np.ndarray:
            log_ratio = self.sampler(scores[block])
            log_ratio = log_ratio if (self.slope == 1).all() else log_ratio * self.slope[:, None, None]
            return function(reweight(log_ratio, prevalence[:, None]), block)

        return _in_blocks(work, len(scores), step, BLOCKS_A_TASK)

    def reduce(self, scores: np.ndarray, summarise: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`summarise` draws (s, m, K) to (m, R), for every row. A single score is looked up in a table."""
        if scores.shape[1] > 1 or len(scores) <= MANY_ROWS:
            return self.map(scores, lambda p, _: summarise(p))
        knots = _knots(scores)
        return _between(knots, self.reduce(knots[:, None], summarise))(scores)

    def tabulated(self, scores: np.ndarray) -> OddsSampler | None:
        """For two classes and a single score, unless there is nothing to average over."""
        if self.fixed and len(self.sampler(scores[:1])) == 1:
            return None
        knots, s = _knots(scores), len(self.slope)
        table = np.diff(np.clip(self.sampler(knots[:, None]), -1e4, 1e4))[..., 0]
        table = np.broadcast_to(table, (s, len(knots))).T
        return lambda slope, offset: _between(knots, (table * slope + offset).astype(np.float32, order="C"))

    def two_classes(
        self, sampler: OddsSampler, scores: np.ndarray, ci_prob: float | None, costs: np.ndarray | None
    ) -> np.ndarray:
        """See `log_odds.summarise`."""
        halves = sampler(self.slope / 2, np.diff(np.log(self.prevalence + 1e-300))[:, 0] / 2)

        def work(block: slice) -> np.ndarray:
            own, table = scores[block], costs if costs is None or costs.ndim == 2 else costs[block]
            return log_odds.summarise(
                lambda rows: halves(own[rows]), len(own), len(self.slope), ci_prob, table
            )

        return _in_blocks(work, len(scores), 4 * MANY_ROWS, 1)

    def plug_in(self, log_ratio: np.ndarray, draws: int = PLUG_IN_DRAWS) -> np.ndarray:
        return plug_in(log_ratio, self.prevalence, self.slope, draws)

    def chance(self, log_ratio: float, k: int) -> float:
        """With two classes, the mean probability of class k at this log ratio in its favour."""
        return float(self.plug_in(np.where(np.arange(2) == k, log_ratio, 0.0)[None])[0, k])


def plug_in(
    log_ratio: np.ndarray, odds: np.ndarray, slopes: np.ndarray, draws: int = PLUG_IN_DRAWS
) -> np.ndarray:
    """Mean probabilities (n, K) of rows whose log ratios are taken as known, such as the source's."""
    some = slice(None, None, max(len(slopes) // draws, 1))
    odds, slopes, result = odds[some], slopes[some], np.zeros(log_ratio.shape)
    for slope in np.unique(slopes):
        own, counts = np.unique(odds[slopes == slope], axis=0, return_counts=True)
        ratio = reweight(slope * log_ratio, np.ones(log_ratio.shape[1])) + 1e-200
        for start in range(0, len(ratio), step := BLOCK_CELLS // len(own)):
            block = ratio[start : start + step]
            result[start : start + step] += block * (counts / (block @ own.T) @ own)
    return result / len(slopes)


def _in_blocks(work: Callable[[slice], np.ndarray], n: int, step: int, each: int) -> np.ndarray:
    """The results for n rows, `step` at a time. A thread is handed `each` of those blocks."""
    tasks = list(batched(range(0, max(n, 1), step), each))

    def task(starts: Iterable[int]) -> list[np.ndarray]:
        return [work(slice(start, start + step)) for start in starts]

    done = track(in_threads(task, tasks), "Correcting rows", len(tasks))
    return np.concatenate([part for parts in done for part in parts])


def _knots(scores: np.ndarray) -> np.ndarray:
    x = scores[:, 0]
    knots = np.quantile(x[:: -(-len(x) // 20_000)], np.linspace(0, 1, KNOTS), method="nearest")
    return np.unique(np.concatenate([knots, np.linspace(x.min(), x.max(), KNOTS // 2)]))


def _between(knots: np.ndarray, table: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that interpolates, for scores (n, 1), between the table's rows."""
    slope, places = np.diff(table, axis=0, append=table[-1:]), np.arange(len(knots), dtype=float)

    def look_up(scores: np.ndarray) -> np.ndarray:
        place = np.interp(scores[:, 0], knots, places)
        below = place.astype(int)
        return table.take(below, 0) + (place - below).astype(table.dtype)[:, None] * slope.take(below, 0)

    return look_up

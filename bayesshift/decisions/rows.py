"""Draws of each row's corrected probabilities, reduced block by block so that memory stays small."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from threadpoolctl import threadpool_limits

from bayesshift.evidence.base import RowSampler
from bayesshift.formulas.correction import reweight
from bayesshift.io.progress import track

BLOCK_CELLS = 200_000
THREADED_BLOCKS = 64
KNOTS = 1_024
PLUG_IN_DRAWS = 400


@dataclass(frozen=True)
class Corrector:
    """The correction under s draws of the class parameters and of the prevalence."""

    sampler: RowSampler
    prevalence: np.ndarray  # (s, K), with the offsets that drift gives; not normalised
    slope: np.ndarray  # (s,): the factor on the log ratios, which a real shift may change

    def map[T](self, scores: np.ndarray, function: Callable[[np.ndarray, slice], T]) -> Iterator[T]:
        """`function` of the draws (s, m, K) of each block of rows, and of the block."""
        fixed = (self.prevalence == self.prevalence[0]).all()
        prevalence = self.prevalence[:1] if fixed else self.prevalence
        known = fixed and len(self.sampler(scores[:1])) == 1
        step = max(BLOCK_CELLS // (prevalence.size if known else self.prevalence.size), 16)
        blocks = [slice(start, start + step) for start in range(0, max(len(scores), 1), step)]

        def work(block: slice) -> T:
            log_ratio = self.sampler(scores[block])
            log_ratio = log_ratio if (self.slope == 1).all() else log_ratio * self.slope[:, None, None]
            return function(reweight(log_ratio, prevalence[:, None]), block)

        if len(blocks) < THREADED_BLOCKS:
            yield from map(work, blocks)
            return
        with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            rounds = (pool.map(work, some) for some in batched(blocks, THREADED_BLOCKS))
            yield from track(chain.from_iterable(rounds), "Correcting rows", len(blocks))

    def reduce(self, scores: np.ndarray, summarise: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`summarise` draws (s, m, K) to (m, R), for every row. A single score is looked up in a table."""
        if scores.shape[1] > 1 or len(scores) <= 2 * KNOTS:
            return np.concatenate(list(self.map(scores, lambda p, _: summarise(p))))
        x = scores[:, 0]
        knots = np.quantile(x[:: -(-len(x) // 20_000)], np.linspace(0, 1, KNOTS), method="nearest")
        knots = np.unique(np.concatenate([knots, np.linspace(x.min(), x.max(), KNOTS // 2)]))
        table = self.reduce(knots[:, None], summarise)
        place = np.interp(x, knots, np.arange(len(knots)))
        below = place.astype(int)
        slope = np.diff(table, axis=0, append=table[-1:])
        return table.take(below, 0) + (place - below)[:, None] * slope.take(below, 0)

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

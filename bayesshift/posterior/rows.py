"""Draws of each row's corrected probabilities, reduced block by block so that memory stays small."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayesshift.formulas.correction import reweight
from bayesshift.inference.evidence import RowSampler
from bayesshift.io.tables import Table

BLOCK_CELLS = 400_000
KNOTS = 1_024


@dataclass(frozen=True)
class Rows:
    """The tables that a posterior came from, for costs that differ by row. They are never saved."""

    source: Table | None = None
    source_rows: np.ndarray | None = None  # the table's row behind each source row, where they differ
    target: Table | None = None


@dataclass(frozen=True)
class Corrector:
    """The correction under s draws of the class parameters and of the prevalence."""

    sampler: RowSampler
    prevalence: np.ndarray  # (s, K), with the offsets that drift gives; not normalised

    def blocks(self, scores: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of rows, with its draws (s, m, K)."""
        step = max(BLOCK_CELLS // self.prevalence.size, 16)
        prevalence = self.prevalence[:1] if (self.prevalence == self.prevalence[0]).all() else self.prevalence
        for start in range(0, max(len(scores), 1), step):
            block = slice(start, start + step)
            yield block, reweight(self.sampler(scores[block]), prevalence[:, None])

    def reduce(self, scores: np.ndarray, summarise: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`summarise` draws (s, m, K) to (m, R), for every row. A single score is looked up in a table."""
        if scores.shape[1] > 1 or len(scores) <= 2 * KNOTS:
            return np.concatenate([summarise(p) for _, p in self.blocks(scores)])
        x = scores[:, 0]
        knots = np.quantile(x[:: -(-len(x) // 20_000)], np.linspace(0, 1, KNOTS), method="nearest")
        knots = np.unique(np.concatenate([knots, np.linspace(x.min(), x.max(), KNOTS // 2)]))
        table = self.reduce(knots[:, None], summarise)
        place = np.interp(x, knots, np.arange(len(knots)))
        below = place.astype(int)
        slope = np.diff(table, axis=0, append=table[-1:])
        return table.take(below, 0) + (place - below)[:, None] * slope.take(below, 0)

    def plug_in(self, log_ratio: np.ndarray) -> np.ndarray:
        """Mean probabilities (n, K) of rows whose log ratios are taken as known, such as the source's."""
        prevalence = np.unique(self.prevalence[:: max(len(self.prevalence) // 250, 1)], axis=0)
        ratio = reweight(log_ratio, np.ones(log_ratio.shape[1])) + 1e-200
        for start in range(0, len(ratio), step := BLOCK_CELLS // len(prevalence)):
            block = ratio[start : start + step]
            block *= 1 / (block @ prevalence.T) @ prevalence / len(prevalence)
        return ratio

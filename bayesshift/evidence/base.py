"""What every kind of evidence supplies. The rest of the library is written once, against this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import pandas as pd

from bayesshift.io.tables import Table
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.moments import ClassMoments, Statistic

type RowSampler = Callable[[np.ndarray], np.ndarray]
# Given a slope and an offset for each of s draws, a function from scores (n, F) to single-precision (n, s).
type OddsSampler = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]


class Evidence(ABC):
    """Turns rows into log likelihood ratios, log P(x | class) up to a constant for each row.

    Subclasses are records (`io.records.record`), so they are saved with a posterior and hold no raw rows.
    Each has a `fit`, which takes a `Sample` and returns the evidence with its `Source`.
    """

    kind: ClassVar[str]  # its name in saved files
    threadsafe: ClassVar[bool] = False  # a classifier may not be, or may have threads of its own

    @abstractmethod
    def columns(self, table: Table) -> list:
        """The columns of `table` that `read` needs, or a clear error."""

    @abstractmethod
    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        """The checked inputs (n, d) of one chunk of `table`."""

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """What `log_ratio` and `row_sampler` need of the inputs, (n, F).

        When F is 1 and rows are many, results are interpolated along it, so they must be smooth in it.
        """
        return inputs

    @abstractmethod
    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        """The best estimate of the log ratios (n, K), finite, for row predictions."""

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        """Log ratios (n, K) of target rows, distributed as `Source.log_ratio` is within each class.

        Cross-fitted evidence scores each row with one fold's model, never with their average.
        """
        return self.log_ratio(self.scores(inputs))

    @abstractmethod
    def row_sampler(self, draws: Draws) -> RowSampler:
        """A function from scores (n, F) to log ratios (s, n, K), for the s draws of `draws.for_rows`.

        Known parameters may give s = 1. Callers keep n small. Parameters are drawn from `draws.seed`, tied
        to `draws.deviation` by `coupled_normals`, or taken from `draws.stored` if the route drew them.
        """

    def odds_sampler(self, draws: Draws) -> OddsSampler | None:
        """For two classes, slope × the log ratio that `row_sampler` gives + offset, by any quicker way."""
        return None

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        """Draws (S, ...) of the class parameters for `idata`; made only when that is asked for."""
        return {}

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        """As many draws of the same variables, from their priors."""
        return {}

    def class_model(self, draws: Draws) -> tuple[np.ndarray, np.ndarray] | None:
        """The class distributions in closed form, where error rates should come from them, not from rows.

        Returns cells' log ratios (B, K) and the chance of each cell in each class, (S or 1, K, B).
        """
        return None

    def believed(self, statistic: Statistic, classes: ClassMoments) -> ClassMoments:
        """The class moments of h once a prior on the class parameters has had its say."""
        return classes

    def called(self, inputs: np.ndarray) -> np.ndarray:
        """The class (n,) that each row's own score names, or -1 to go by the unadapted probabilities."""
        return np.full(len(inputs), -1)

    def row_at(self, score: float, positive: int) -> np.ndarray | None:
        """The inputs (1, d) of a row with this score for `positive`, if the user has a single score."""
        return None

    def cut(self, threshold: float, positive: int) -> float | None:
        """The log ratio in favour of `positive` at a threshold on that score."""
        if (row := self.row_at(threshold, positive)) is None:
            return None
        log_ratio = self.held_out(row)[0]
        return float(log_ratio[positive] - log_ratio[1 - positive])

    def cell(self, inputs: np.ndarray) -> np.ndarray | None:
        """Small integers (n,) so fine that rows which share one can be merged into their mean, if any."""
        return None

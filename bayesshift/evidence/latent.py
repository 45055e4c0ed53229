"""Several tests' results as evidence, under error rates that were learnt from their agreement."""

import numpy as np
import pandas as pd

from bayesshift.evidence.base import Evidence, RowSampler
from bayesshift.evidence.features import select_columns
from bayesshift.io.names import match_labels
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.problem.draws import RATES, Draws, Variable

# Stored draws: the tests' rates on cases that are not plain; the plain share; what each class is seen as.
PARAMETERS = "_hard_rates", "plain_share", "seen_as"


def chances(results: np.ndarray, hard: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """The chance (S, n, K) of results (n, M), which are -1 where blank, in each class that the tests see."""
    flags = results[..., None] == np.arange(plain.shape[1])
    logs = np.einsum("nmj,smkj->snk", 1.0 * flags, np.log(hard + 1e-30), optimize=True)
    return plain[:, None] * (flags | (results < 0)[..., None]).all(1) + (1 - plain[:, None]) * np.exp(logs)


@record
class LatentEvidence(Evidence):
    """A row's scores are the classes that its M tests name."""

    kind = "latent"

    names: tuple  # the columns
    named: bool
    classes: np.ndarray
    positive: int | None
    typical: tuple[np.ndarray, ...]  # the means of PARAMETERS
    patterns: np.ndarray  # (B, M): results that stand for the target's
    mass: np.ndarray  # (B,): each one's rows, over its chance

    def columns(self, table: Table) -> list:
        return select_columns(table, self.names, self.named)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        return (
            np.column_stack([match_labels(chunk[name], self.classes) for name in self.columns(table)]) * 1.0
        )

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return _log_ratio(scores, *(mean[None] for mean in self.typical))[0]

    def row_sampler(self, draws: Draws) -> RowSampler:
        drawn = [draws.stored[name].values[draws.for_rows] for name in PARAMETERS]
        return lambda scores: _log_ratio(scores, *drawn)

    def class_model(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        mass = np.exp(self.row_sampler(draws)(self.patterns)).mT * self.mass
        return self.log_ratio(self.patterns), mass / mass.sum(2, keepdims=True)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        coords = {"test": np.array([*map(str, self.names)]), "result": self.classes}
        right = {name: Variable(own, ("test",), coords) for name, own in self.right(draws).items()}
        found = {RATES: Variable(_rates(draws), ("test", "class", "result"), coords)}
        return found | right if "sensitivity" in right else found

    def right(self, draws: Draws) -> dict[str, np.ndarray]:
        """Each test's chance (S, M) of a right result in each class, by that chance's name."""
        right, k = _rates(draws).diagonal(0, 2, 3), self.positive
        if k is not None and len(self.classes) == 2:
            return {"sensitivity": right[..., k], "specificity": right[..., 1 - k]}
        return {f"finds {name}": right[..., j] for j, name in enumerate(self.classes)}


def _rates(draws: Draws) -> np.ndarray:
    """(S, M, K, K): each test's results in each true class."""
    hard, plain, seen_as = (draws.stored[name].values for name in PARAMETERS)
    plain = plain[:, None, :, None]
    return seen_as[:, None] @ (plain * np.eye(hard.shape[2]) + (1 - plain) * hard)


def _log_ratio(results: np.ndarray, hard: np.ndarray, plain: np.ndarray, seen_as: np.ndarray) -> np.ndarray:
    return np.log(chances(results, hard, plain) @ seen_as.mT + 1e-300)

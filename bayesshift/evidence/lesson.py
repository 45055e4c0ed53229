"""What a model is given to learn from, and what it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.checks.in_sample import Overfit
from bayesshift.checks.leak import Markers
from bayesshift.evidence.base import Evidence
from bayesshift.evidence.features import Features
from bayesshift.io.names import label_key
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.problem.probe import Probe
from bayesshift.problem.source import Labels, Source
from bayesshift.problem.target import Batch


@dataclass(frozen=True)
class Training:
    """The source as `fit` was given it."""

    table: Table
    frame: pd.DataFrame  # the evidence columns alone: no label, group, weight or further feature
    labels: Labels | None  # None if there are no labels
    weights: np.ndarray | None
    positive: Any  # as the user wrote it; see `labels.positive_class`
    confirmed: frozenset[str] = frozenset()  # the keys of the columns and labels that the user vouches for
    written: np.ndarray | None = None  # (K,): each class as the user's own labels have it

    def confirms(self, names: Iterable[Any]) -> bool:
        return any(label_key(name) in self.confirmed for name in names)


@dataclass(frozen=True)
class Lesson:
    """What a model learns from the source."""

    evidence: Evidence
    source: Source
    checks: tuple[Check, ...] = ()
    features: tuple[Features, np.ndarray] | None = None  # and their values (n, d), to watch for drift
    rows: np.ndarray | None = None  # the row of the frame behind each source row, where they differ
    overfit: tuple[Overfit, ...] = ()


@record
class Fit:
    """A fitted model's whole state."""

    evidence: Evidence
    source: Source
    probe: Probe
    checks: tuple[Check, ...]
    description: str
    overfit: tuple[Overfit, ...] = ()  # what only a target can prove false
    markers: tuple[Markers, ...] = ()
    confirmed: tuple[str, ...] = ()

    def confront(self, confirmed: frozenset[str], target: Batch) -> None:
        """Refuse evidence that this sample of the target shows cannot be true."""
        confirmed = confirmed.union(self.confirmed)
        for overfit in self.overfit:
            if confirmed.isdisjoint(map(label_key, overfit.names)):
                overfit.confront(self.source, target)
        for markers in self.markers:
            markers.confront(self.source, target, np.isin([*map(label_key, markers.names)], [*confirmed]))

"""What a model is given to learn from, and what it learns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.inference.evidence import Evidence
from bayesshift.inference.features import Features
from bayesshift.inference.probe import Probe
from bayesshift.inference.source import Labels, Source
from bayesshift.io.records import record
from bayesshift.io.tables import Table


@dataclass(frozen=True)
class Training:
    """The source as `fit` was given it."""

    table: Table
    frame: pd.DataFrame  # the evidence columns alone: no label, group, weight or further feature
    labels: Labels | None  # None if there are no labels
    weights: np.ndarray | None
    positive: Any  # as the user wrote it; see `columns.positive_class`


@dataclass(frozen=True)
class Lesson:
    """What a model learns from the source."""

    evidence: Evidence
    source: Source
    checks: tuple[Check, ...] = ()
    features: tuple[Features, np.ndarray] | None = None  # and their values (n, d), to watch for drift
    rows: np.ndarray | None = None  # the row of the frame behind each source row, where they differ


@record
class Fit:
    """A fitted model's whole state."""

    evidence: Evidence
    source: Source
    probe: Probe
    checks: tuple[Check, ...]
    description: str

"""The labelled rows, and what a fitted model keeps of them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.formulas.correction import reweight
from bayesshift.io.records import record
from bayesshift.problem.calendar import Calendar
from bayesshift.problem.clusters import design_effect

FOLDS = 5


def kish(weights: np.ndarray, codes: np.ndarray, length: int) -> np.ndarray:
    """The effective number of rows under each code; the weights' scale does not matter."""
    total, squares = np.bincount(codes, weights, length), np.bincount(codes, weights**2, length)
    return np.divide(total**2, squares, out=np.zeros(length), where=squares > 0)


def row_hashes(rows: Any) -> np.ndarray:
    """A number (n,) that equal rows share, whether their numbers are held as integers or as floats."""
    frame = pd.DataFrame(rows)
    numeric = {name: float for name, dtype in frame.dtypes.items() if dtype.kind in "biuf"}
    try:
        return pd.util.hash_pandas_object(frame.astype(numeric), index=False).to_numpy()
    except TypeError:  # lists or records
        return pd.util.hash_pandas_object(frame.astype(str), index=False).to_numpy()


def target_folds(inputs: Any, count: int, by_value: bool) -> list[Any]:
    """The rows that each fold's model scores. `by_value`, none meets a copy of a row that it learnt."""
    if not by_value:
        return [slice(first, None, count) for first in range(count)]
    fold = row_hashes(inputs) % FOLDS
    return [fold == number for number in range(count)]


@record
class Labels:
    """Classes, weights and groups of n labelled rows."""

    classes: np.ndarray  # (K,)
    y: np.ndarray  # (n,): positions in `classes`
    weights: np.ndarray  # (n,): scaled so that their sum is the effective number of rows
    size: np.ndarray  # (K,): effective rows behind each class's distribution; inf where it is known
    groups: np.ndarray | None = None  # (n,): 0 .. G-1
    units: np.ndarray | None = None  # (n,): 0 .. U-1, shared by copies of one row; None if there are none
    clusters: np.ndarray | None = None  # (n,): 0 .. C-1

    @classmethod
    def of(
        cls,
        classes: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Labels":
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        weights = weights * (weights.sum() / (weights @ weights))
        return cls(classes, y, weights, kish(weights, y, len(classes)), groups)

    @classmethod
    def soft(
        cls, classes: np.ndarray, p: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple["Labels", np.ndarray]:
        """Labels for rows with calibrated probabilities p (n, K): a row is in each class with weight p.

        Also returns the original row behind each new one.
        """
        mass = p * cls.of(classes, np.zeros(len(p), int), weights).weights[:, None]
        rows, y = np.nonzero(mass)
        return cls(classes, y, mass[rows, y], kish(mass[rows, y], y, len(classes))), rows

    @cached_property
    def counts(self) -> np.ndarray:
        """Effective rows in each class (K,), as evidence on the source prevalence."""
        return np.bincount(self.y, self.weights, len(self.classes))

    @property
    def share(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @cached_property
    def within(self) -> np.ndarray:
        """The weights (n,), scaled to sum to 1 in each class."""
        return self.weights / self.counts[self.y]

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each class."""
        return np.split(np.argsort(self.y, kind="stable"), np.bincount(self.y).cumsum()[:-1])

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (K, P) and covariance (K, P, P) of `values` (n, P) in each class."""
        means, covariances = [], []
        for rows in self.members:
            own, weights = values[rows], self.within[rows]
            means.append(weights @ own)
            own = (own - means[-1]) * np.sqrt(weights)[:, None]
            covariances.append(own.T @ own)
        return np.array(means), np.array(covariances)

    def take(self, rows: np.ndarray) -> "Labels":
        groups, clusters = (None if codes is None else codes[rows] for codes in (self.groups, self.clusters))
        return replace(Labels.of(self.classes, self.y[rows], self.weights[rows], groups), clusters=clusters)

    def clustered(self, values: np.ndarray) -> "Labels":
        """With as many rows as the clusters are worth: for the classes' shares and means of `values`."""
        if self.clusters is None:
            return self
        plain, whole = Labels.of(self.classes, self.y, self.weights), np.zeros(len(self.y), int)
        rows = plain.weights, plain.weights**2, self.clusters
        gaps = values - self.moments(values)[0][self.y]
        # A cluster may move all its classes one way, which does not average out in their mixture.
        effect, spread = (
            design_effect(gaps, *rows, self.y),
            np.bincount(self.y, rows[1] * np.vecdot(gaps, gaps)),
        )
        effect *= max(design_effect(gaps, *rows, whole)[0] / np.average(effect, weights=spread + 1e-300), 1)
        shares = design_effect(np.eye(len(self.classes))[self.y], *rows, whole)
        return replace(self, weights=plain.weights / shares, size=plain.size / effect)

    def folds(self, inputs: Any = None) -> tuple[np.ndarray, bool]:
        """A fold 0 .. F-1 for each row, and whether it follows from the row's `inputs` alone.

        Whole groups share a fold, or else clusters or copies do, if every training part then keeps every
        class. The split does not depend on the classes' names. A class of one row is absent from one part.
        """
        if self.groups is not None:
            place = np.argsort(np.argsort(-np.bincount(self.groups), kind="stable"))
            if self._keep_classes(folds := place[self.groups] % FOLDS):
                return folds, False
        if self.clusters is not None:
            place = np.random.default_rng(0).permutation(self.clusters.max() + 1)
            if self._keep_classes(folds := place[self.clusters] % FOLDS):
                return folds, False
        units = np.arange(len(self.y)) if self.units is None else self.units
        if self.units is not None and inputs is not None:
            folds = (row_hashes(inputs) % FOLDS).astype(int)
            if self._keep_classes(folds) and np.bincount(folds, minlength=FOLDS).all():
                return folds, True
        first = np.array([rows[0] for rows in self.members])[self.y[np.unique(units, return_index=True)[1]]]
        order = np.random.default_rng(0).permutation(len(first))
        order = order[np.argsort(first[order], kind="stable")]
        return (np.argsort(order) % min(FOLDS, len(first)))[units], False

    def _keep_classes(self, folds: np.ndarray) -> bool:
        held = np.zeros((folds.max() + 1, len(self.classes)))
        np.add.at(held, (folds, self.y), 1)
        return bool(np.all(held.sum(0) - held >= np.minimum(held.sum(0), 5)))


@record
class Source:
    """Out-of-sample log ratios (n, K) of the labelled rows. The raw features are not kept."""

    labels: Labels
    log_ratio: np.ndarray
    positive: int | None  # the class that two-class costs act on, if known
    known_prevalence: np.ndarray | None = None  # (K,): stated by the user, so it has no uncertainty
    baseline: np.ndarray | None = None  # (K,): what the unadapted rule assumes, if not the source prevalence
    label: str | None = None  # the name of the column of classes
    calendar: Calendar | None = None
    cluster: str | None = None  # the name of the column of clusters, which a target may have too

    @property
    def spoken(self) -> list[str]:
        """The classes as a report names them: a bare “1” says nothing, but “churned = 1” does."""
        prefix = f"{self.label} = " if self.label and self.classes.dtype.kind in "biu" else ""
        return [f"{prefix}{name}" for name in self.classes]

    @property
    def fingerprint(self) -> tuple[float, ...]:
        """Enough to tell this source from another."""
        return *self.log_ratio.shape, float(self.log_ratio.std()), float(self.labels.y.mean())

    @property
    def time_columns(self) -> list[str]:
        """The column in which to look for a target's periods, if there is one."""
        return [self.calendar.column] if self.calendar and self.calendar.column else []

    @property
    def classes(self) -> np.ndarray:
        return self.labels.classes

    @property
    def prevalence(self) -> np.ndarray:
        return self.labels.share if self.known_prevalence is None else self.known_prevalence

    @property
    def unadapted(self) -> np.ndarray:
        return self.prevalence if self.baseline is None else self.baseline

    def probabilities(self, log_ratio: np.ndarray) -> np.ndarray:
        """Of rows (n, K), had they come from the source."""
        return reweight(log_ratio, np.nan_to_num(self.prevalence, nan=1.0))  # stated rates have no prevalence

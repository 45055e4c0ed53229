"""Log ratios from a classifier's scores: reading their columns, and recalibrating them."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from bayesshift.checks.in_sample import Overfit
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence, RowSampler
from bayesshift.evidence.blanks import refuse_blanks
from bayesshift.evidence.calibration import LOG_LIMIT, Calibration
from bayesshift.evidence.features import select_columns
from bayesshift.evidence.judges import are_judges, filled_in, judge_weights, refuse_swapped
from bayesshift.evidence.sample import Sample, positive_class
from bayesshift.io.names import in_class_order, listing, read_labels
from bayesshift.io.records import record
from bayesshift.io.tables import Table, numbers
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.prior import Prior, read_prevalence
from bayesshift.problem.source import Labels, Source

MOST_GRADES = 11  # a score with no more values is a judge's, and may be blank


@record
class ScoreEvidence(Evidence):
    """Score columns in class order, and their recalibration. Scores are log odds (n, 1), or logs (n, K)."""

    kind = "scores"
    threadsafe = True

    names: tuple  # as the user gave them, which is how a bare array will come
    order: tuple[int, ...]
    named: bool
    probabilities: bool
    sign: float  # -1 where a single score speaks for the first class
    floor: float  # a probability of 0 counts as this: a little below the least that the source has
    middle: float
    blend: np.ndarray | None = None  # (m, 1): the columns' weights, where they are judges of two classes
    calibration: Calibration | None = None
    trusted: np.ndarray | None = None  # (K,): with no calibration, the prevalence at which the scores hold
    fill: np.ndarray | None = None  # (m,): what stands in for a judge's blank; None refuses them
    blanks: tuple[int, int] = (0, 0)  # the source's rows that have one, and all its rows

    @classmethod
    def fit(
        cls, sample: Sample, prior: Prior, trained_prevalence: Any = None
    ) -> tuple["ScoreEvidence", Source]:
        labels, trained = sample.labels, None
        if labels is None and trained_prevalence is None:
            raise InputError(
                "ScoreModel needs labels; give y, or for calibrated scores trained_prevalence= or BetaModel."
            )
        classes = labels.classes if labels else unlabelled_classes(sample, trained_prevalence)
        positive = positive_class(sample.positive, classes)
        columns = ScoreEvidence.of_columns(sample, classes, positive)
        if trained_prevalence is not None:
            trained = read_prevalence(trained_prevalence, classes, "trained_prevalence")
            if not (columns.probabilities and trained.all()) or columns.blend is not None:
                raise InputError(
                    "trained_prevalence= needs one model's probabilities and shares above 0; or leave it out."
                )
        values = columns.read(sample.table, sample.frame)
        if labels is None:
            evidence = replace(columns, floor=1e-320, trusted=trained)
            scores = evidence.scores(values)
            p = softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1])
            labels, rows = Labels.soft(classes, np.maximum(p, 1e-100), sample.weights)
            return evidence, sample.source(labels, evidence.log_ratio(scores)[rows], trained)
        scores = columns.scores(values)
        calibration = Calibration.fit(
            scores, labels, logarithmic=columns.probabilities and columns.blend is None, trusted=trained
        )
        return replace(columns, calibration=calibration), sample.source(
            labels, calibration.log_ratio(scores), trained
        )

    @classmethod
    def of_columns(cls, sample: Sample, classes: np.ndarray, positive: int | None) -> Self:
        """How to read the columns, with no calibration yet."""
        given = sample.frame.columns.tolist()
        names = in_class_order(given, classes) if sample.table.named else given
        judges = are_judges(sample)
        if len(names) != len(classes) and (len(names), len(classes)) != (1, 2) and not judges:
            raise InputError(
                f"There are {len(names)} score column(s) for the classes {listing(classes)}; give one for "
                "each class, in that order or named after them. Two classes may share one, or several."
            )
        if len(names) == 1 and positive is None:
            raise InputError(
                f"A single score speaks for one of {listing(classes)}; say which with positive=."
            )
        grades = len(names) == 1 and sample.frame[names[0]].nunique() <= MOST_GRADES < len(sample.frame) / 2
        lenient = cls.kind == "scores" and sample.labels is not None and (judges or grades)
        values, fill, blanks = filled_in(sample, names, lenient)
        if sample.labels is not None and len(names) > 1 and not judges:
            refuse_swapped(values, names, sample.labels)
        probabilities = bool(values.min() >= 0 and values.max() <= 1)
        tails = np.minimum(values, 1 - values) if len(names) == 1 or judges else values
        floor = max(tails.min(initial=0.02, where=tails > 0) / 2, 1e-320)
        sign = -1.0 if len(names) == 1 and positive == 0 else 1.0
        order = tuple(map(given.index, names))
        found = cls(
            tuple(given), order, sample.table.named, probabilities, sign, floor, float(np.median(values))
        )
        found = replace(found, fill=fill, blanks=(blanks, len(values)))
        if not judges or sample.labels is None:
            return found
        odds = replace(found, blend=np.eye(len(names))).scores(values)
        return replace(found, blend=judge_weights(odds, sample.labels)[:, None])

    def columns(self, table: Table) -> list:
        columns = select_columns(table, self.names, self.named)
        return [columns[j] for j in self.order]

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        values = numbers(table, chunk, self.columns(table), allow_missing=self.fill is not None)
        if self.fill is not None and (blank := np.isnan(values)).any():
            refuse_blanks(table, chunk, self.columns(table), blank.any(1), *self.blanks)
            values = np.where(blank, self.fill, values)
        strays = self.probabilities and len(values) >= 20 and (values.min() < 0 or values.max() > 1)
        if strays and np.mean(np.abs(values - 0.5) > 0.55) > 0.25:
            raise InputError(
                f"The source's scores are probabilities, but those in {table.name} run from {values.min():g} "
                f"to {values.max():g}; give both on one scale."
            )
        return values

    def scores(self, values: np.ndarray) -> np.ndarray:
        if self.probabilities:
            log = np.log(np.clip(values, self.floor, 1))
            odds = values.shape[1] == 1 or self.blend is not None
            values = log - np.log(np.clip(1 - values, self.floor, 1)) if odds else log
        if self.blend is not None:
            return (np.clip(values, -LOG_LIMIT, LOG_LIMIT) if self.probabilities else values) @ self.blend
        return values[:, 1:] - values[:, :1] if values.shape[1] == 2 else self.sign * values

    def overfit(self, sample: Sample, source: Source) -> tuple[Overfit, ...]:
        """Any marks of training that the source's scores bear, unless the user vouches for them."""
        if sample.labels is None or sample.confirms(self.names):
            return ()
        p = None
        if self.probabilities and self.blend is None:
            values = self.read(sample.table, sample.frame)
            p = values if values.shape[1] > 1 else np.hstack([1 - values, values])[:, :: int(self.sign)]
        return Overfit.find(self.names, source, p)

    def row_at(self, threshold: float, positive: int) -> np.ndarray | None:
        if self.blend is not None:
            return None
        if self.probabilities and not 0 <= threshold <= 1:
            raise InputError(
                f"threshold={threshold!r} is outside the scores' range; give a number from 0 to 1."
            )
        row = np.full((1, len(self.names)), 1 - threshold if self.probabilities else 0.0)
        row[0, positive % len(self.names)] = threshold
        return row

    def cell(self, values: np.ndarray) -> np.ndarray | None:
        """The leading bits of a score's distance from the nearer end: cells 0.4% wide at any magnitude."""
        if values.shape[1] > 1:
            return None
        x = values[:, 0]
        distance = 1 - x if self.probabilities else x - self.middle
        if self.probabilities:
            np.copysign(np.minimum(x, distance, out=distance), np.nextafter(0.5, 0) - x, out=distance)
        bits = distance.view(np.uint64)
        return np.right_shift(bits, 44, out=bits).view(np.int64)

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration is not None:
            return self.calibration.log_ratio(scores)
        assert self.trusted is not None
        return (np.pad(scores, ((0, 0), (1, 0))) if scores.shape[1] == 1 else scores) - np.log(self.trusted)

    def called(self, inputs: np.ndarray) -> np.ndarray:
        if self.blend is not None:
            return super().called(inputs)
        if inputs.shape[1] > 1:
            # The first of the highest, as `argmax` gives it, which is slow along a short axis.
            later = np.arange(inputs.shape[1], dtype=np.int16)[::-1, None]
            return (later[0] - ((inputs.max(1) == inputs.T) * later).max(0)).astype(int)
        if not self.probabilities:  # a margin's origin may mean nothing
            return super().called(inputs)
        return ((inputs[:, 0] >= 0.5) == (self.sign > 0)).astype(int)

    def row_sampler(self, draws: Draws) -> RowSampler:
        if self.calibration is None:
            return lambda scores: self.log_ratio(scores)[None]
        return self.calibration.row_sampler(draws)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.calibration.parameters(draws) if self.calibration else {}

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.calibration.prior_parameters(draws) if self.calibration else {}


def unlabelled_classes(sample: Sample, shares: Any = None) -> np.ndarray:
    """The classes of scores that come with no labels: as `shares` or the columns name them, else 0 .. K-1."""
    columns = sample.frame.columns
    if hasattr(shares, "keys"):
        return read_labels(list(shares.keys()))[0]
    if sample.table.named and len(columns) > 1:
        return read_labels(columns.tolist())[0]
    return np.arange(max(len(columns), 2))

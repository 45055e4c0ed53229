"""Log ratios from a classifier that is cross-fitted on raw features, and then recalibrated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from bayesshift.checks.in_sample import Overfit
from bayesshift.errors import InputError
from bayesshift.evidence import wrapped
from bayesshift.evidence.additive import Curves, Tallies
from bayesshift.evidence.base import Evidence, RowSampler
from bayesshift.evidence.boosting import blend_weights, boosted_trees
from bayesshift.evidence.calibration import Calibration, as_scores
from bayesshift.evidence.features import Features
from bayesshift.evidence.gaussian_fitted import FittedGaussians
from bayesshift.evidence.portable import Portable
from bayesshift.evidence.proof import proved_copy
from bayesshift.evidence.sample import Sample
from bayesshift.formulas.gaussian import Gaussians, Units
from bayesshift.io.names import match_labels
from bayesshift.io.progress import track
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.source import Labels, Source, target_folds

FLOOR = 1e-4  # added to probabilities, since a forest's 0 is no certainty
PROOF_ROWS = 500


def _as_they_are(rows: Any) -> Any:
    return rows


@dataclass(frozen=True)
class Live:
    """A fitted scikit-learn classifier. It becomes plain arrays only when it is saved."""

    estimator: Any
    rows: Any  # some of the source's, on which those arrays must then agree with it
    form: Callable[[Any], Any] = field(default=_as_they_are)  # gives rows as the user's own came

    def predict_proba(self, inputs: Any) -> np.ndarray:
        estimator, inputs = self.estimator, self.form(inputs)
        try:
            if hasattr(estimator, "predict_proba"):
                return np.asarray(estimator.predict_proba(inputs))
            if not hasattr(estimator, "decision_function"):
                return (np.asarray(estimator.predict(inputs))[:, None] == estimator.classes_).astype(float)
            margins = estimator.decision_function(inputs)
        except (ValueError, TypeError) as error:
            raise wrapped.failure(estimator, "score these rows", error) from error
        return softmax(np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins, axis=1)

    def storable(self) -> Portable:
        return proved_copy(self.estimator, self.form(self.rows))


@record
class Fold:
    """The classifier that was trained without one fold, and the class shares (K,) that it was trained on."""

    classifier: Portable | Live | None  # None if it would have seen one class only
    share: np.ndarray
    order: np.ndarray | None = None  # the class behind each of its columns, if not those of `share` in turn
    gaussians: tuple[Gaussians, ...] = ()  # fitted to the same rows, in `units`, to be blended in
    units: Units | None = None
    curves: Curves | None = None
    tallies: Tallies | None = None

    def parts(self, inputs: Any) -> np.ndarray:
        """Log ratios (M, n, K): the classifier's, and then the others'. Buckets come after the features."""
        if self.units is None:
            return self(inputs)[None]
        values, buckets = np.hsplit(inputs, [len(self.units.scale)])
        rows = self.units.standard(values)
        others = [own(rows) for own in (*self.gaussians, self.curves) if own is not None]
        others += [] if self.tallies is None else [self.tallies(buckets.astype(int))]
        return np.stack([self(values), *np.logaddexp(log_softmax(others, axis=2), np.log(FLOOR))])

    def __call__(self, inputs: Any) -> np.ndarray:
        log_ratio = np.full((len(inputs), len(self.share)), np.log(FLOOR))
        seen = self.share > 0 if self.order is None else self.order
        if self.classifier is not None and len(inputs):
            log_ratio[:, seen] = np.log(self.classifier.predict_proba(inputs) / self.share[seen] + FLOOR)
        return log_ratio


@record
class ClassifierEvidence(Evidence):
    kind = "classifier"

    features: Features
    raw: bool  # whether the classifier gets the columns as they are, and prepares them itself
    folds: tuple[Fold, ...]
    blend: np.ndarray  # the weight of each of a fold's parts
    calibration: Calibration
    by_value: bool = False  # see `target_folds`

    @classmethod
    def fit(
        cls, sample: Sample, estimator: Any, gaussians: Sequence[FittedGaussians] = ()
    ) -> tuple[Self, Source]:
        """Train on all folds but one, in turn, and stack on any `gaussians`. None is boosted trees."""
        labels, (features, values) = sample.labels, sample.encoded
        assert labels is not None
        raw, inputs, (fold, by_value), folds = _train_somehow(sample, estimator, features, values)
        if gaussians:
            inputs, folds = _with_partners(sample, fold, folds, gaussians)
        parts = np.concatenate([own.parts(inputs[fold == i]) for i, own in enumerate(folds)], axis=1)
        parts = parts[:, np.argsort(np.argsort(fold, kind="stable"))]
        blend = np.ones(1)
        if len(parts) > 1:
            # The weights are pulled toward equal, so an overconfident part is first toned down.
            spread = np.sqrt(parts.var(2) @ labels.within / len(labels.classes)).clip(1)
            blend = blend_weights(parts / spread[:, None, None], labels) / spread
        scores = as_scores(np.tensordot(blend, parts, 1))
        calibration = Calibration.fit(scores, labels, logarithmic=True)
        source = sample.source(labels, calibration.log_ratio(scores))
        return cls(features, raw, (*folds,), blend, calibration, by_value), source

    def overfit(self, sample: Sample, source: Source) -> tuple[Overfit, ...]:
        """Any marks of training that a classifier bears which is the same in every fold."""
        fold = self.folds[0]
        p = np.exp(fold(self.read(sample.table, sample.frame))) * fold.share
        return Overfit.find(self.features.names, source, p / p.sum(1, keepdims=True))

    def columns(self, table: Table) -> list:
        return self.features.columns(table)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        inputs = _inputs(self.features, self.raw, table, chunk)
        return (
            inputs
            if self.folds[0].tallies is None
            else np.hstack([inputs, self.features.hashed(table, chunk)])
        )

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        return as_scores(np.mean([self._blended(fold, inputs) for fold in self.folds], axis=0))

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.log_ratio(scores)

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        plain = np.empty((len(inputs), len(self.folds[0].share)))
        values = inputs if self.folds[0].tallies is None else inputs[:, : -len(self.features.buckets)]
        for fold, own in zip(self.folds, target_folds(values, len(self.folds), self.by_value), strict=True):
            plain[own] = self._blended(fold, inputs[own])
        return self.log_ratio(as_scores(plain))

    def _blended(self, fold: Fold, inputs: Any) -> np.ndarray:
        return np.tensordot(self.blend, fold.parts(inputs), 1)

    def row_sampler(self, draws: Draws) -> RowSampler:
        return self.calibration.row_sampler(draws)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.calibration.parameters(draws)

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.calibration.prior_parameters(draws)


def _inputs(features: Features, raw: bool, table: Table, chunk: pd.DataFrame) -> Any:
    if not raw:
        return features.read(table, chunk)
    return chunk[features.columns(table)].set_axis(list(features.names), axis=1)


def _with_partners(
    sample: Sample, fold: np.ndarray, folds: list[Fold], gaussians: Sequence[FittedGaussians]
) -> tuple[np.ndarray, list[Fold]]:
    """The inputs with their buckets, and the folds with all the models that are stacked with the trees."""
    labels, (features, values), units = sample.labels, sample.encoded, gaussians[0].units
    assert labels is not None
    buckets, size = features.hashed(sample.table, sample.frame), sum(features.buckets.values())
    curves = Curves.by_fold(units.standard(values), labels, fold)
    return np.hstack([values, buckets]) if size else values, [
        replace(
            own,
            gaussians=tuple(evidence.folds[i] for evidence in gaussians),
            units=units,
            curves=curves[i],
            tallies=Tallies.fit(buckets, size, labels, fold != i) if size else None,
        )
        for i, own in enumerate(folds)
    ]


def _train_somehow(
    sample: Sample, estimator: Any, features: Features, values: np.ndarray
) -> tuple[bool, Any, tuple[np.ndarray, bool], list[Fold]]:
    """Offer the user's own columns and labels; then flags for text and blanks, and classes from 0."""
    from sklearn.base import is_classifier

    labels, table, frame = sample.labels, sample.table, sample.frame
    assert labels is not None and sample.written is not None
    if estimator is not None and not is_classifier(estimator):
        raise InputError(
            f"{type(estimator).__name__} is not a classifier; give one, or its scores to ScoreModel."
        )
    offers: list[tuple[bool, Callable[[Any], Any]]] = []
    if wrapped.wants_own_columns(estimator):
        offers.append((True, _as_they_are if table.named else np.asarray))
        offers += [(True, partial(pd.DataFrame.squeeze, axis=1))] * (frame.shape[1] == 1)
    if not offers or features.levels or features.gaps:
        offers.append((False, _as_they_are))
    codes, errors = np.arange(len(labels.classes)), []
    names = [codes] if estimator is None or np.array_equal(codes, sample.written) else [sample.written, codes]
    for written, (raw, form) in product(names, offers):
        inputs = _inputs(features, raw, table, frame) if raw else values
        split = labels.folds(inputs)
        numbers = track(range(split[0].max() + 1), "Cross-fitting", split[0].max() + 1, values.size)
        try:
            return (
                raw,
                inputs,
                split,
                [_train(estimator, inputs, form, written, labels, split[0] != i) for i in numbers],
            )
        except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
            errors.append(error)
    raise wrapped.failure(estimator or "default classifier", "be fitted", errors[0]) from errors[0]


def _train(
    estimator: Any,
    inputs: Any,
    form: Callable[[Any], Any],
    written: np.ndarray,
    labels: Labels,
    keep: np.ndarray,
) -> Fold:
    y, weights = labels.y[keep], labels.weights[keep] if np.ptp(labels.weights) else None
    if np.count_nonzero(counts := np.bincount(y, minlength=len(written))) < 2:
        return Fold(None, counts / len(y))
    if estimator is None:
        own = boosted_trees(inputs[keep], y, weights)
    else:
        groups = None if labels.groups is None else labels.groups[keep]
        own = wrapped.fitted(estimator, form(inputs[keep]), written[y], weights, groups)
    if weights is not None and (estimator is None or wrapped.weight_names(own)):
        counts = np.bincount(y, weights, len(written)) + 1e-12 * (counts > 0)
    order = match_labels(getattr(own, "classes_", np.unique(written[y])), written)
    live = Live(own, inputs[:: -(-len(inputs) // PROOF_ROWS)].copy(), form)
    return Fold(live, counts / counts.sum(), None if (np.diff(order) > 0).all() else order)

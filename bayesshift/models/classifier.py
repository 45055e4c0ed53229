"""Any scikit-learn classifier, cross-fitted; by default boosted trees blended with Gaussian classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from bayesshift.errors import InputError
from bayesshift.formulas.gaussian import Discriminant, Units
from bayesshift.inference.calibration import Calibration
from bayesshift.inference.draws import Draws, Variable
from bayesshift.inference.evidence import Evidence, RowSampler
from bayesshift.inference.features import Features
from bayesshift.inference.prior import Prior
from bayesshift.inference.source import Labels, Source
from bayesshift.io.progress import track
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.models.base import Model
from bayesshift.models.boosting import blend_weights, boosted_trees
from bayesshift.models.candidates import encode, gaussian_lessons
from bayesshift.models.columns import positive_class
from bayesshift.models.gaussian_evidence import FittedGaussians, as_scores
from bayesshift.models.lesson import Lesson, Training

FLOOR = 1e-4  # added to probabilities, since a forest's 0 is no certainty


@dataclass(frozen=True)
class Live:
    """A fitted scikit-learn classifier. It becomes plain arrays only when it is saved."""

    estimator: Any

    def predict_proba(self, inputs: Any) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(inputs)
        if hasattr(self.estimator, "decision_function"):
            margins = self.estimator.decision_function(inputs)
            return softmax(np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins, axis=1)
        return (self.estimator.predict(inputs)[:, None] == self.estimator.classes_).astype(float)

    def storable(self) -> Any:
        from bayesshift.models.portable import portable

        return portable(self.estimator)


@record
class Fold:
    """The classifier that was trained without one fold, and the class shares (K,) that it was trained on."""

    classifier: Any  # None if it would have seen one class only
    share: np.ndarray

    def __call__(self, inputs: Any) -> np.ndarray:
        log_ratio, seen = np.full((len(inputs), len(self.share)), np.log(FLOOR)), self.share > 0
        if self.classifier is not None and len(inputs):
            log_ratio[:, seen] = np.log(self.classifier.predict_proba(inputs) / self.share[seen] + FLOOR)
        return log_ratio


@record
class Partner:
    """Gaussian classes, fitted on the same folds, whose log ratios are blended in."""

    units: Units
    folds: tuple[Discriminant, ...]

    def __call__(self, fold: int, inputs: np.ndarray) -> np.ndarray:
        return np.logaddexp(log_softmax(self.folds[fold](self.units.standard(inputs)), axis=1), np.log(FLOOR))


@record
class Ensemble:
    folds: tuple[Fold, ...]
    partners: tuple[Partner, ...]
    weights: np.ndarray  # of the classifier, then of each partner

    def parts(self, fold: int, inputs: Any) -> np.ndarray:
        return np.stack([self.folds[fold](inputs), *(partner(fold, inputs) for partner in self.partners)])

    def __call__(self, fold: int, inputs: Any) -> np.ndarray:
        return np.tensordot(self.weights, self.parts(fold, inputs), 1)


@record
class ClassifierEvidence(Evidence):
    features: Features
    raw: bool  # a pipeline gets the columns as they are, and prepares them itself
    ensemble: Ensemble
    calibration: Calibration

    def columns(self, table: Table) -> list:
        return self.features.columns(table)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        return _inputs(self.features, self.raw, table, chunk)

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        count = len(self.ensemble.folds)
        return as_scores(np.mean([self.ensemble(fold, inputs) for fold in range(count)], axis=0))

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.log_ratio(scores)

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        count, plain = len(self.ensemble.folds), np.empty((len(inputs), len(self.ensemble.folds[0].share)))
        for fold in range(min(count, len(inputs))):
            plain[fold::count] = self.ensemble(fold, inputs[fold::count])
        return self.log_ratio(as_scores(plain))

    def row_sampler(self, draws: Draws) -> RowSampler:
        return self.calibration.row_sampler(draws)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.calibration.parameters(draws)


def _inputs(features: Features, raw: bool, table: Table, chunk: pd.DataFrame) -> Any:
    if not raw:
        return features.read(table, chunk)
    return chunk[features.columns(table)].set_axis(list(features.names), axis=1).reset_index(drop=True)


class ClassifierModel(Model):
    """Cross-fits a classifier on raw features, then treats its out-of-fold scores as `ScoreModel` does.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline, optional
        It is cloned, never changed. A pipeline gets your columns as they are; a bare classifier gets
        numbers, with flags for categories and blanks. The default is boosted trees blended with Gaussians.
    prior : Prior, optional
    """

    def __init__(self, estimator: Any = None, *, prior: Prior | None = None) -> None:
        if estimator is not None and (isinstance(estimator, type) or not hasattr(estimator, "get_params")):
            raise InputError(
                f"{estimator!r} is not a scikit-learn classifier; give one, such as LogisticRegression()."
            )
        super().__init__(prior=prior)
        self.estimator = estimator

    def _describe(self) -> str:
        if self.estimator is None:
            return "boosted trees blended with Gaussian classes"
        return f"a cross-fitted {type(self.estimator).__name__}"

    def _learn(self, training: Training) -> Lesson:
        if training.labels is None:
            raise InputError("ClassifierModel needs labels; give y.")
        partners = gaussian_lessons(training, Prior()).values() if self.estimator is None else ()
        return cross_fit(training, self.estimator, list(partners))


def cross_fit(training: Training, estimator: Any, gaussians: list[Lesson]) -> Lesson:
    """Train on all folds but one, in turn. Survey weights enter afterwards: any classifier is a valid one."""
    labels, table = training.labels, training.table
    assert labels is not None
    encoded = gaussians[0].features if gaussians else None
    features, values = encoded or encode(training)
    raw = hasattr(estimator, "steps")
    inputs = _inputs(features, raw, table, training.frame) if raw else values
    fold = labels.folds()
    numbers = range(fold.max() + 1)
    folds = [
        _train(estimator, inputs[fold != i], labels.y[fold != i], labels)
        for i in track(numbers, "Cross-fitting", len(numbers))
    ]
    fitted = [lesson.evidence for lesson in gaussians if isinstance(lesson.evidence, FittedGaussians)]
    partners = tuple(Partner(evidence.units, evidence.folds) for evidence in fitted)
    ensemble = Ensemble(tuple(folds), partners, np.ones(1))
    parts = np.empty((1 + len(partners), len(fold), len(labels.classes)))
    for i in numbers:
        parts[:, fold == i] = ensemble.parts(i, inputs[fold == i])
    if partners:
        ensemble = replace(ensemble, weights=blend_weights(parts, labels))
    scores = as_scores(np.tensordot(ensemble.weights, parts, 1))
    calibration = Calibration.fit(scores, labels, logarithmic=True)
    source = Source(labels, calibration.log_ratio(scores), positive_class(training.positive, labels.classes))
    return Lesson(
        ClassifierEvidence(features, raw, ensemble, calibration), source, features=(features, values)
    )


def _train(estimator: Any, inputs: Any, y: np.ndarray, labels: Labels) -> Fold:
    from sklearn.base import clone, is_classifier

    share = np.bincount(y, minlength=len(labels.classes)) / len(y)
    if np.count_nonzero(share) < 2:
        return Fold(None, share)
    if estimator is None:
        return Fold(Live(boosted_trees(inputs, y)), share)
    if not is_classifier(estimator):
        raise InputError(
            f"{type(estimator).__name__} is not a classifier; give one, or its scores to ScoreModel."
        )
    own = clone(estimator)
    # A rerun must give the same answer.
    own.set_params(
        **{
            name: 0
            for name, value in own.get_params().items()
            if name.endswith("random_state") and value is None
        }
    )
    # Trained on the user's own labels where it names them, as class_weight={"spam": 5} does.
    named = any(
        name.endswith("class_weight") and isinstance(value, dict) for name, value in own.get_params().items()
    )
    return Fold(Live(own.fit(inputs, labels.classes[y] if named else y)), share)

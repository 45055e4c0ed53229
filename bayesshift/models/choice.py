"""Choosing a model for raw features by out-of-fold log loss. The simpler one stays unless clearly beaten."""

import numpy as np
from scipy.special import log_softmax

from bayesshift.errors import InputError
from bayesshift.evidence.boosting import affordable
from bayesshift.evidence.candidates import gaussian_lessons
from bayesshift.evidence.lesson import Lesson, Training
from bayesshift.models.base import Model
from bayesshift.models.classifier import ClassifierModel, cross_fit
from bayesshift.models.gaussian import GaussianModel
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.source import Source

CLEARLY = 2.0  # standard errors; a lucky winner would flatter the evidence, and so narrow the interval
WORTH = 0.01  # of the log loss


class Chooser(Model):
    """Fits the candidates on the same folds; `chosen` is then the winner, as a fitted model."""

    gaussian_priors = True

    def __init__(self, covariances: tuple[str, ...] | None, trees: bool, prior: Prior | None) -> None:
        super().__init__(prior=prior)
        self.covariances = covariances
        self.trees = trees and all(getattr(self.prior, name) is None for name in GAUSSIAN_FIELDS)

    def _learn(self, training: Training) -> Lesson:
        if training.labels is None:
            raise InputError("Learning from features needs labels; give label=.")
        lessons = gaussian_lessons(training, self.prior, self.covariances)
        first = next(iter(lessons.values()))
        assert first.features is not None
        n_rows, n_features = first.features[1].shape
        if self.trees and affordable(n_rows, n_features, len(training.labels.classes)):
            lessons["trees"] = cross_fit(training, None, list(lessons.values()))
        losses = {name: _log_loss(lesson.source) for name, lesson in lessons.items()}
        best, weights = next(iter(lessons)), training.labels.within / len(training.labels.classes)
        for name, loss in losses.items():
            gain = losses[best] - loss
            error = np.sqrt(weights**2 @ (gain - weights @ gain) ** 2)
            best = name if weights @ gain > max(CLEARLY * error, WORTH * weights @ loss) else best
        self._winner: Model = (
            ClassifierModel(prior=self.prior) if best == "trees" else GaussianModel(best, prior=self.prior)
        )
        words = {"shared": "a shared covariance", "per_class": "a covariance each", "trees": "boosted trees"}
        others = ", ".join(
            f"{weights @ loss:.3f} for {words[name]}" for name, loss in losses.items() if name != best
        )
        self._reason = (
            f" (out-of-fold log loss {weights @ losses[best]:.3f}, against {others})" if others else ""
        )
        return lessons[best]

    def _describe(self) -> str:
        return self._winner._describe() + self._reason

    @property
    def chosen(self) -> Model:
        self._winner.fit_, self._winner._inputs = self.fit_, self._inputs
        return self._winner


def _log_loss(source: Source) -> np.ndarray:
    """Each row's loss with the classes balanced, since the target's prevalence could be anything."""
    y = source.labels.y
    return -log_softmax(source.log_ratio, axis=1)[np.arange(len(y)), y]

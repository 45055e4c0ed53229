"""Choosing a model for raw features by out-of-fold log loss. The simpler one stays unless clearly beaten."""

import numpy as np
from scipy.special import log_softmax

from bayesshift.evidence.base import Evidence
from bayesshift.evidence.boosting import affordable
from bayesshift.evidence.classifier import ClassifierEvidence
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.gaussian_fitted import candidates
from bayesshift.evidence.sample import Sample
from bayesshift.models.base import Model
from bayesshift.models.classifier import TREES, ClassifierModel
from bayesshift.models.gaussian import COVARIANCES, GaussianModel
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.source import Source

CLEARLY = 2.0  # standard errors; a lucky winner would flatter the evidence, and so narrow the interval
WORTH = 0.01  # of the log loss
WORDS = {"shared": "a shared covariance", "per_class": "a covariance each", "trees": "boosted trees"}


def choose(sample: Sample, prior: Prior, covariance: str | None, *, trees: bool) -> Model:
    """Fit the candidates on the same folds, and return the winner. A `covariance` leaves only its own."""
    labels, gaussians = sample.labels, candidates(sample, prior, covariance)
    assert labels is not None
    fits: dict[str, tuple[Evidence, Source]] = dict(gaussians)
    trees = trees and all(getattr(prior, name) is None for name in GAUSSIAN_FIELDS)
    (n_rows, n_features), n_classes = sample.encoded[1].shape, len(labels.classes)
    if trees and affordable(n_rows, n_features, n_classes):
        fits["trees"] = ClassifierEvidence.fit(sample, None, [evidence for evidence, _ in gaussians.values()])

    losses = {name: _log_loss(source) for name, (_, source) in fits.items()}
    best, weights = next(iter(fits)), labels.within / n_classes
    for name, loss in losses.items():
        gain = losses[best] - loss
        error = np.sqrt(weights**2 @ (gain - weights @ gain) ** 2)
        best = name if weights @ gain > max(CLEARLY * error, WORTH * weights @ loss) else best
    others = ", ".join(
        f"{weights @ loss:.3f} for {WORDS[name]}" for name, loss in losses.items() if name != best
    )
    reason = f" (out-of-fold log loss {weights @ losses[best]:.3f}, against {others})" if others else ""

    if best == "trees":
        return ClassifierModel(prior=prior)._keep(Fit.of(sample, *fits[best], TREES + reason), sample)
    checks = gaussians[best][0].checks(labels.classes, prior)
    fit = Fit.of(sample, *fits[best], COVARIANCES[best] + reason, checks)
    return GaussianModel(best, prior=prior)._keep(fit, sample)


def _log_loss(source: Source) -> np.ndarray:
    """Each row's loss with the classes balanced, since the target's prevalence could be anything."""
    y = source.labels.y
    return -log_softmax(source.log_ratio, axis=1)[np.arange(len(y)), y]

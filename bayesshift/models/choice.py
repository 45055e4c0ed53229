"""A model for raw features: Gaussian classes if they are roughly normal, else a stack of every candidate."""

import numpy as np
from scipy.special import log_softmax

from bayesshift.evidence.base import Evidence
from bayesshift.evidence.boosting import affordable
from bayesshift.evidence.classifier import ClassifierEvidence
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.gaussian_fitted import candidates
from bayesshift.evidence.sample import Sample
from bayesshift.formulas.gaussian import Units
from bayesshift.models.base import Model
from bayesshift.models.classifier import TREES, ClassifierModel
from bayesshift.models.gaussian import COVARIANCES, GaussianModel
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.source import Labels, Source

CLEARLY = 2.0  # standard errors; a lucky winner would flatter the evidence, and so narrow the interval
WORTH = 0.01  # of the log loss
SHAPE_ROWS = 500  # more count as this many, since roughly normal will do
MISSHAPEN = 30.0  # of Jarque and Bera's statistic: a skew of 0.6, or an excess kurtosis of 1.2
WORDS = {"shared": "a shared covariance", "per_class": "a covariance each", "trees": "a stack with trees"}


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
        needed = max(CLEARLY * error, WORTH * weights @ loss)
        if name == "trees" and not _roughly_normal(sample.encoded[1], labels):
            # With few labels a close contest is won by luck, so the stack stays unless it is clearly no use.
            needed = WORTH * weights @ loss - CLEARLY * error
        best = name if weights @ gain > needed else best
    others = ", ".join(
        f"{weights @ loss:.3f} for {WORDS[name]}" for name, loss in losses.items() if name != best
    )
    reason = f" (out-of-fold log loss {weights @ losses[best]:.3f}, against {others})" if others else ""

    if best == "trees":
        return ClassifierModel(prior=prior)._keep(Fit.of(sample, *fits[best], TREES + reason), sample)
    checks = gaussians[best][0].checks(labels.classes, prior)
    fit = Fit.of(sample, *fits[best], COVARIANCES[best] + reason, checks)
    return GaussianModel(best, prior=prior)._keep(fit, sample)


def _roughly_normal(values: np.ndarray, labels: Labels) -> bool:
    """Whether no feature is a flag, or is skewed or has odd tails about its class means."""
    members = [own[:: -(-len(own) // SHAPE_ROWS)] for own in labels.members]
    units = Units.of(values[np.concatenate(members)])
    parts = [units.standard(values[own]) for own in members]
    if (np.count_nonzero(np.diff(np.sort(np.vstack(parts), 0), axis=0), axis=0) < 2).any():
        return False
    z = np.vstack([(own - own.mean(0)) / (own.std(0) + 1e-12) for own in parts])
    skew, kurtosis = (z**3).mean(0), (z**4).mean(0) - 3
    return bool(min(len(z), SHAPE_ROWS) * (skew**2 / 6 + kurtosis**2 / 24).max() < MISSHAPEN)


def _log_loss(source: Source) -> np.ndarray:
    """Each row's loss with the classes balanced, since the target's prevalence could be anything."""
    y = source.labels.y
    return -log_softmax(source.log_ratio, axis=1)[np.arange(len(y)), y]

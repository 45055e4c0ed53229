"""The evidence h and its moments: the Gaussian class model, applied where it is true, to class means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesshift.formulas.correction import reweight
from bayesshift.formulas.em import maximise
from bayesshift.io.records import record
from bayesshift.problem.source import Labels, Source

PILOT_SHARE = 0.85  # the rest is uniform, so that h stays informative about a class that seems absent
PSEUDO_ROWS = 1.0
JITTER = 1e-8


def pilot_prevalence(log_ratio: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A rough prevalence by EM. It only tunes h: any informative h gives a consistent answer."""
    uniform = np.ones(log_ratio.shape[1])
    return maximise(reweight(log_ratio, uniform) + 1e-12, weights, tol=1e-4, max_iter=30).prevalence


def tempered(pilot: np.ndarray) -> np.ndarray:
    return PILOT_SHARE * pilot + (1 - PILOT_SHARE) / len(pilot)


@dataclass(frozen=True)
class Statistic:
    """h(x): the class probabilities at a reference prevalence, whitened and less one coordinate."""

    reference: np.ndarray  # (K,)
    centre: np.ndarray  # (K,)
    projection: np.ndarray  # (K, D)

    @classmethod
    def tuned(cls, source: Source, pilot: np.ndarray, target_size: float) -> "Statistic":
        """The h of least variance, if the ratios and the pilot are right."""
        labels = source.labels
        pilot = tempered(pilot)
        reference = pilot / target_size + pilot**2 / labels.size
        reference /= reference.sum()
        p, weights = reweight(source.log_ratio, reference), labels.within / len(pilot)
        centre = weights @ p
        p = (p - centre) * np.sqrt(weights)[:, None]
        variance, axes = np.linalg.eigh(p.T @ p)
        return cls(reference, centre, axes[:, 1:] / np.sqrt(np.maximum(variance[1:], 1e-12)))

    def __call__(self, log_ratio: np.ndarray) -> np.ndarray:
        return self.of_probabilities(reweight(log_ratio, self.reference))

    def of_probabilities(self, p: np.ndarray) -> np.ndarray:
        return (self.projection.T @ (p - self.centre).mT).mT  # so that in memory it runs along the rows


@record
class ClassMoments:
    """What the source says of h: mean_k ~ N(μ_k, covariance_k / size_k), and an error that classes share."""

    mean: np.ndarray  # (K, D)
    covariance: np.ndarray  # (K, D, D)
    size: np.ndarray  # (K,)
    common: np.ndarray  # (D, D)
    values: np.ndarray  # (n, D): h of each source row
    pull: np.ndarray | float = 0.0  # (K, D): how far a prior on the classes has moved `mean`

    @classmethod
    def of(cls, labels: Labels, values: np.ndarray, extra: np.ndarray | float = 0.0) -> "ClassMoments":
        """`extra` (K, D, D) is variance within a class that `values` do not show."""
        mean, covariance = labels.moments(values)
        size, identity = labels.size, np.eye(values.shape[1])
        covariance = (covariance + extra) / (1 - 1 / np.maximum(size, 2))[:, None, None]
        mean, covariance = _with_pseudo_row(mean, covariance, size)
        covariance = covariance + JITTER * identity
        if len(size) < 3 or not np.isfinite(size).all():
            return cls(mean, covariance, size, 0 * identity, values)
        # Noise alone spreads the class means apart, which would pass for evidence; shrink it away.
        centre, pooled = size @ mean / size.sum(), np.tensordot(size, covariance, 1) / size.sum()
        gaps = mean - centre
        f_ratio = size @ (gaps * np.linalg.solve(pooled, gaps.T).T).sum(1) / (len(size) - 1) ** 2
        kept = max(1 - 1 / max(f_ratio, 1), 0.02)
        return cls(centre + kept * gaps, covariance, size / kept, (1 - kept) * pooled / size.sum(), values)

    @cached_property
    def root(self) -> np.ndarray:
        """Symmetric square roots (K, D, D) of the covariances."""
        variance, axes = np.linalg.eigh(self.covariance)
        return axes * np.sqrt(variance)[:, None, :] @ axes.mT

    def standardised(self, means: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """How far draws (S, K, D) move each class away from the others, in standard errors: (S, K)."""
        away = self.mean - self.mean.mean(0)
        variance = np.einsum("kd,kde,ke->k", away, self.covariance, away) * (
            1 / self.size + drift[:, None] ** 2
        )
        return np.einsum("skd,kd->sk", means - self.mean, away) / np.sqrt(variance + 1e-30)


def _with_pseudo_row(mean: np.ndarray, covariance: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, ...]:
    """Add to each class a row distributed as the other classes, for errors that have not been seen yet."""
    others = len(size) - 1
    second = covariance + mean[:, :, None] * mean[:, None, :]
    share = (PSEUDO_ROWS / (size + PSEUDO_ROWS))[:, None]
    mean = mean + share * ((mean.sum(0) - mean) / others - mean)
    second = second + share[..., None] * ((second.sum(0) - second) / others - second)
    return mean, second - mean[:, :, None] * mean[:, None, :]


@record
class TargetMoments:
    """What T targets (one, or one a stratum) say of h. Sizes and counts are effective numbers of rows."""

    mean: np.ndarray  # (T, D)
    size: np.ndarray  # (T,)
    audit_counts: np.ndarray  # (T, K): evidence on the prevalence itself
    audit_mean: np.ndarray  # (T, K, D): evidence on the target's own class means
    audit_size: np.ndarray  # (T, K)

    @classmethod
    def unaudited(cls, mean: np.ndarray, size: np.ndarray, n_classes: int) -> "TargetMoments":
        none = np.zeros((len(size), n_classes))
        return cls(mean, size, none, np.zeros((*none.shape, mean.shape[1])), none)

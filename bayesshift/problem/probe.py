"""Further moments of the target, which h does not fit. Their misfit reveals drift and new classes."""

import numpy as np
from scipy.special import chdtrc

from bayesshift.evidence.features import Features
from bayesshift.formulas.correction import reweight
from bayesshift.io.records import record
from bayesshift.problem.source import Labels

BINS = 6
COMPONENTS = 24
CLIP = 3.0  # in standard deviations; keeps the means of wild columns near normal
FIT_ROWS = 20_000


@record
class Components:
    """The leading principal components of clipped, standardised features."""

    features: Features
    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, features: Features, values: np.ndarray) -> "Components":
        values = values[:: -(-len(values) // FIT_ROWS)]
        centre, spread = values.mean(0), values.std(0)
        scale = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 1e-12 * np.abs(centre))
        z = np.clip((values - centre) * scale, -CLIP, CLIP)
        variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T, bias=True)))
        most = min(COMPONENTS, len(values) // 8)
        return cls(features, centre, scale, axes[:, variance > 0.1][:, ::-1][:, :most])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self.centre) * self.scale, -CLIP, CLIP) @ self.axes


@record
class Misfit:
    """Independent residuals for T targets: z ~ N(0, 1 + drift² · gain), each of shape (T, R)."""

    z: np.ndarray
    gain: np.ndarray

    @property
    def testable(self) -> bool:
        return self.z.shape[1] > 0

    @property
    def p_value(self) -> np.ndarray:
        return chdtrc(self.z.shape[1], (self.z**2).sum(1))

    def log_likelihood(self, scales: np.ndarray) -> np.ndarray:
        """(T, G), for drift scales (G,)."""
        variance = 1 + scales[:, None, None] ** 2 * self.gain
        return -0.5 * (self.z**2 / variance + np.log(variance)).sum(2).T


@record
class Probe:
    """The scores' shape, then feature components; with their mean and covariance in each source class."""

    edges: np.ndarray
    components: Components | None
    mean: np.ndarray  # (K, P)
    covariance: np.ndarray  # (K, P, P)
    size: np.ndarray  # (K,)

    @classmethod
    def fit(
        cls, labels: Labels, log_ratio: np.ndarray, features: Features | None, values: np.ndarray | None
    ) -> "Probe":
        level = _level(log_ratio)
        order = np.argsort(level)
        level, total = level[order], labels.within[order].cumsum()
        distinct = level[np.diff(level, prepend=-np.inf) > 1e-9]
        if len(distinct) > 2 * BINS:
            distinct = np.unique(level[total.searchsorted(np.arange(BINS) / BINS * total[-1])])
        # Edges sit just below tied scores, so that rounding cannot move those across.
        edges = distinct[1:] - 5e-10
        components = None if features is None or values is None else Components.fit(features, values)
        return cls(
            edges, components, *labels.moments(_values(edges, components, log_ratio, values)), labels.size
        )

    def __call__(self, log_ratio: np.ndarray, features: np.ndarray) -> np.ndarray:
        return _values(self.edges, self.components, log_ratio, features)

    @property
    def views(self) -> list[slice]:
        """The scores alone, where drift matters most and would be diluted by many features; then all."""
        extra = 0 if self.components is None else self.components.axes.shape[1]
        return [slice(self.mean.shape[1] - extra), slice(None)][: 1 + (extra > 0)]

    def misfit(
        self,
        view: slice,
        residual: np.ndarray,
        size: np.ndarray,
        share: np.ndarray,
        spread: np.ndarray,
        source_share: np.ndarray,
    ) -> Misfit:
        """What no mixture of the source classes explains of `residual` (T, P), in units of its noise.

        The targets have `size` (T,) rows, roughly `share` (T, K) of each class and covariance `spread`
        (P, P). The source's own noise enters with weights `source_share` (T, K).
        """
        mean, covariance = self.mean[:, view], self.covariance[:, view, view]
        gaps = mean - mean.mean(0)
        pooled = (covariance.mean(0) + gaps.T @ gaps / len(mean) + spread[view, view]) / 2
        variance, axes = np.linalg.eigh(pooled)
        keep = variance > 1e-7
        white = axes[:, keep] / np.sqrt(variance[keep])
        _, strength, turn = np.linalg.svd(gaps @ white)
        basis = white @ turn[np.count_nonzero(strength > 1e-9) :].T
        n_free = basis.shape[1]
        # Few rows underrate some variances, and the test would then fail too often; borrow from the pool.
        trust = (1 / (1 + (2 * n_free + 10) / self.size))[:, None, None]
        within = trust * (basis.T @ covariance @ basis) + (1 - trust + 1e-6) * np.eye(n_free)
        noise = np.tensordot(share / size[:, None] + source_share**2 / self.size, within, 1)
        unmix = np.linalg.inv(np.linalg.cholesky(noise))
        gain, axes = np.linalg.eigh(unmix @ np.tensordot(share**2, within, 1) @ unmix.mT)
        return Misfit((axes.mT @ unmix @ (residual[:, view] @ basis)[..., None])[..., 0], gain)


def _level(log_ratio: np.ndarray) -> np.ndarray:
    """One number a row: the score for two classes, and for more the lead of the likeliest class."""
    if log_ratio.shape[1] == 2:
        return log_ratio[:, 1] - log_ratio[:, 0]
    first, second = log_ratio[:, 0], -np.inf
    for column in log_ratio.T[1:]:
        first, second = np.maximum(first, column), np.maximum(second, np.minimum(first, column))
    return first - second


def _values(
    edges: np.ndarray, components: Components | None, log_ratio: np.ndarray, features: np.ndarray | None
) -> np.ndarray:
    parts = [_level(log_ratio) > edges[:, None]]
    if log_ratio.shape[1] > 2:
        p = reweight(log_ratio, np.ones(log_ratio.shape[1]))
        parts += [p.T, np.sqrt(p.T)]
    if components is not None and features is not None:
        parts.append(components(features).T)
    return np.vstack(parts, dtype=float).T

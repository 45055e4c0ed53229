"""The likelihood of the batch share b, with the class means integrated out:

h̄ ~ N(Σ b_k m_k, Σ (b_k / n + b_k² v_k) S_k), where v_k S_k is what is unknown of class k's mean.
"""

from dataclasses import dataclass
from itertools import batched

import numpy as np

from bayesshift.problem.moments import ClassMoments, TargetMoments

BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Likelihood:
    """One row for each target and drift scale, T · G in all, with the scale changing fastest."""

    classes: ClassMoments
    mean: np.ndarray  # (T·G, K, D): m_k, moved by any audits
    variance: np.ndarray  # (T·G, K): v_k
    size: np.ndarray  # (T·G,)
    gain: np.ndarray  # (T·G, K): the weight of the audits in m_k
    log_audit: np.ndarray  # (T, G): how well each scale explains the audits

    @classmethod
    def of(
        cls, classes: ClassMoments, target: TargetMoments, scales: np.ndarray, *, given_source: bool = False
    ) -> "Likelihood":
        """With `given_source`, v_k leaves out the source's error, which the caller then draws."""
        own, source = scales[:, None] ** 2, 1 / classes.size
        audits, gap = target.audit_size[:, None], target.audit_mean - classes.mean
        surprise = 1 + audits * (source + own)
        gain = 1 - 1 / surprise
        variance = ((0 if given_source else source) + own + audits * (source + own) ** 2) / surprise**2
        distance = np.einsum("tkd,kde,tke->tk", gap, np.linalg.inv(classes.covariance), gap)[:, None]
        log_audit = -0.5 * (audits * distance / surprise + gap.shape[2] * np.log(surprise)).sum(2)
        mean = (classes.mean + gain[..., None] * gap[:, None]).reshape(-1, *classes.mean.shape)
        size = np.repeat(np.maximum(target.size, 1e-6), len(scales))
        flat = mean.shape[:2]
        return cls(classes, mean, variance.reshape(flat), size, gain.reshape(flat), log_audit)

    def covariance(self, share: np.ndarray, square: np.ndarray, row: np.ndarray) -> np.ndarray:
        """The covariance (N, D, D) of h̄, for shares (N, K) and their squares."""
        weight = share / self.size[row, None] + square * self.variance[row]
        return np.tensordot(weight, self.classes.covariance, 1) + self.classes.common

    def log_density(self, share: np.ndarray, row: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """(N,), for shares (N, K) and h̄ (N, D)."""
        covariance = self.covariance(share, share**2, row)
        residual = observed - np.einsum("nk,nkd->nd", share, self.mean[row])
        n, d = residual.shape
        if d == 1:
            return -0.5 * (residual[:, 0] ** 2 / covariance[:, 0, 0] + np.log(covariance[:, 0, 0]))
        # The last row of this bordered matrix's Cholesky factor is the whitened residual.
        bordered = np.empty((n, d + 1, d + 1))
        bordered[:, :d, :d], bordered[:, d, :d], bordered[:, :d, d] = covariance, residual, residual
        bordered[:, d, d] = 1e100
        factor = np.linalg.cholesky(bordered)
        log_det = np.log(factor.diagonal(axis1=1, axis2=2)[:, :d]) @ np.ones(d)
        return -0.5 * np.einsum("nd,nd->n", factor[:, d, :d], factor[:, d, :d]) - log_det

    def class_means(
        self, row: np.ndarray, rng: np.random.Generator, given: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Draws (N, K, D) of the target's class means, `given` shares (N, K) and h̄ (D,) if there are any."""
        means = np.empty((len(row), *self.mean.shape[1:]), np.float32 if self.mean[0].size > 999 else float)
        for block in map(list, batched(range(len(row)), max(BLOCK_CELLS // self.mean[0].size, 1))):
            rows = row[block]
            mean = self.mean[rows] + np.sqrt(self.variance[rows])[..., None] * self._noise(len(rows), rng)
            if given is not None:
                share = given[0][block]
                pull = self._pull(share, rows, given[1] - np.einsum("nk,nkd->nd", share, mean), rng)
                spread = (pull @ self.classes.covariance).transpose(1, 0, 2)
                mean += (share * self.variance[rows])[..., None] * spread
            means[block] = mean
        return means

    def batch_share(
        self, prevalence: np.ndarray, row: np.ndarray, observed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws (N, K) of the batch share given the prevalence, for routes that do not draw it."""
        size = self.size[row, None]
        share = rng.multinomial(np.ceil(size[:, 0]).astype(int), prevalence) / np.ceil(size)
        gaps = self.mean[row] - np.einsum("nk,nkd->nd", prevalence, self.mean[row])[:, None]
        lever = gaps * (prevalence / size)[..., None]
        residual = observed - np.einsum("nk,nkd->nd", share, self.class_means(row, rng))
        pull = self._pull(prevalence, row, residual, rng, lever.mT @ gaps)
        share = np.maximum(share + np.einsum("nkd,nd->nk", lever, pull), 0)
        return share / share.sum(1, keepdims=True)

    def _noise(self, n: int, rng: np.random.Generator) -> np.ndarray:
        n_classes, d = self.mean.shape[1:]
        return (rng.standard_normal((n_classes, n, d)) @ self.classes.root).transpose(1, 0, 2)

    def _pull(
        self,
        share: np.ndarray,
        row: np.ndarray,
        residual: np.ndarray,
        rng: np.random.Generator,
        extra: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """V⁻¹(residual - simulated noise): moves a draw from the prior to one given h̄ (Matheron's rule)."""
        root = np.linalg.cholesky(self.covariance(share, 0 * share, row))
        residual = residual[..., None] - root @ rng.standard_normal((*residual.shape, 1))
        return np.linalg.solve(self.covariance(share, share**2, row) + extra, residual)[..., 0]

"""Markov chains for each stratum's batch share under the moments likelihood, in NumPy: nothing is compiled.

The likelihood is Gaussian in the share but for its slowly changing covariance. Chains move cheaply under a
fixed covariance, and each run of moves is then accepted or not under the exact density.
"""

import numpy as np

from bayesshift.inference.likelihood import Likelihood
from bayesshift.inference.simplex import TINY, exchange
from bayesshift.problem.draws import choose, dirichlet


def share_prior(alpha: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """The Dirichlet with the mean and variance of the share among `size` rows, if π ~ Dirichlet(alpha)."""
    size = np.maximum(size, 2)
    return alpha * (size - 1) / (size + alpha.sum(-1, keepdims=True))


class Walk:
    """N chains: C in a row for each of T targets. Chain n uses the likelihood's row `row[n]`."""

    def __init__(
        self,
        likelihood: Likelihood,
        observed: np.ndarray,
        row: np.ndarray,
        alpha: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """`observed` is h̄ (N, D) and `alpha` the prior on the share (N, K)."""
        self.likelihood, self.observed, self.row, self.alpha, self.rng = likelihood, observed, row, alpha, rng
        self.targets, self.scales = likelihood.log_audit.shape
        self.n_classes = alpha.shape[1]
        self.block = self.n_classes
        self.share = alpha / alpha.sum(1, keepdims=True)
        for _ in range(2):
            self._fix_covariance()
            self.share = self._start()
        self.exact = likelihood.log_density(self.share, row, observed)
        if (peak := np.maximum(alpha - 1, 0)).any():  # a strong prior may know better where to start
            other = dirichlet(alpha, rng) + TINY
            exact = likelihood.log_density(other, row, observed)
            better = exact + (peak * np.log(other / self.share)).sum(1) > self.exact
            self.share, self.exact = (
                np.where(better[:, None], other, self.share),
                np.where(better, exact, self.exact),
            )

    def sweep(self, tune: bool) -> None:
        """Move every class once."""
        if tune:
            self._fix_covariance()
        order = self.rng.permutation(self.n_classes)[: 1 if self.n_classes == 2 else None]
        pairs = list(zip(order, choose(self.partner[order], self.rng), strict=True))
        accepted = [self._advance(pairs[i : i + self.block]) for i in range(0, len(pairs), self.block)]
        if tune and np.mean(accepted) < 0.4:
            self.block = max(-(-self.block // 2), min(self.block, 5))

    def _advance(self, pairs: list[tuple[int, int]]) -> float:
        share, row = self.share.copy(), self.row
        residual = self._residual(share, row)
        before = self.exact - self._approximate(residual, row)
        for i, j in pairs:
            gap = (self.white[:, i] - self.white[:, j]).take(row, 0)
            slope, curvature = np.einsum("nd,nd->n", gap, residual), np.einsum("nd,nd->n", gap, gap)
            alpha = self.alpha[:, i], self.alpha[:, j]
            first, second = exchange(share[:, i], share[:, j], alpha, slope, curvature, self.rng)
            residual -= (first - share[:, i])[:, None] * gap
            share[:, i], share[:, j] = first, second
        exact = self.likelihood.log_density(share, row, self.observed)
        after = exact - self._approximate(residual, row)
        accept = before - after < self.rng.standard_exponential(len(row))
        self.share = np.where(accept[:, None], share, self.share)
        self.exact = np.where(accept, exact, self.exact)
        return float(accept.mean())

    def _fix_covariance(self) -> None:
        share = self.share.reshape(self.targets, -1, self.n_classes)
        mean, square = (
            np.repeat(np.einsum("tck->tk", s) / s.shape[1], self.scales, 0) for s in (share, share**2)
        )
        covariance = self.likelihood.covariance(mean, square, np.arange(len(mean)))
        # A little too wide is safe; too narrow would leave chains stuck in the tails.
        root = np.linalg.cholesky(covariance * (1 + 0.5 / covariance.shape[1]))
        self.unmix = np.linalg.inv(root)
        self.white = self.likelihood.mean @ self.unmix.mT
        self.log_det = np.log(root.diagonal(axis1=1, axis2=2)).sum(1)
        # A class trades best with one that is common and that it is confused with.
        typical = self.white[self.row[len(self.row) // 2]]
        distance = ((typical[:, None] - typical) ** 2).sum(2)
        self.partner = np.log((mean.mean(0) + 0.1 / self.n_classes) / (distance + self.n_classes**2))
        np.fill_diagonal(self.partner, -np.inf)

    def _residual(self, share: np.ndarray, row: np.ndarray) -> np.ndarray:
        return np.einsum("nde,ne->nd", self.unmix[row], self.observed) - np.einsum(
            "nk,nkd->nd", share, self.white[row]
        )

    def _approximate(self, residual: np.ndarray, row: np.ndarray) -> np.ndarray:
        return -0.5 * np.einsum("nd,nd->n", residual, residual) - self.log_det[row]

    def _start(self) -> np.ndarray:
        """Draws from a Gaussian approximation, folded into the simplex."""
        k, row = self.n_classes, self.row
        gaps = self.white - self.white.mean(1, keepdims=True)
        variance, axes = np.linalg.eigh(gaps @ gaps.mT + k * (k + 1) * np.eye(k))
        residual = self._residual(np.full_like(self.share, 1 / k), row)
        pull = np.einsum("nkd,nd->nk", gaps[row], residual + self.rng.standard_normal(residual.shape))
        pull += np.sqrt(k * (k + 1)) * self.rng.standard_normal(pull.shape)
        step = np.einsum("nkl,nl->nk", (axes / variance[:, None] @ axes.mT)[row], pull)
        share = 1 / k + step - step.mean(1, keepdims=True)
        share = np.maximum(share, 0) + 1e-3 * np.minimum(np.abs(share), 1 / k) + 1e-12
        return share / share.sum(1, keepdims=True)

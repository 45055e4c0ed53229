"""What `parts.classes` integrates out, given the model's draws: the batch's share and class means."""

from dataclasses import dataclass
from itertools import batched

import numpy as np

from bayesshift.problem.draws import Draws
from bayesshift.problem.moments import ClassMoments
from bayesshift.problem.problem import Problem

BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class ClassMeans:
    """At each of G drift scales, class k's mean of h is N(m_k, v_k S_k) before h̄ is seen."""

    classes: ClassMoments
    mean: np.ndarray  # (G, K, D): m_k, moved by any audits
    variance: np.ndarray  # (G, K): v_k
    size: float  # of the target

    @classmethod
    def of(cls, problem: Problem) -> "ClassMeans":
        classes, target = problem.classes, problem.target
        unknown = 1 / classes.size + problem.drift.scales[:, None] ** 2
        if target is None:
            return cls(classes, np.tile(classes.mean, (len(unknown), 1, 1)), unknown, 1)
        kept = 1 / (1 + target.audit_size[0] * unknown)
        mean = classes.mean + (1 - kept)[..., None] * (target.audit_mean[0] - classes.mean)
        return cls(classes, mean, unknown * kept, max(target.size[0], 1e-6))

    def draw(
        self, scale: np.ndarray, rng: np.random.Generator, given: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Draws (N, K, D) at these positions among the scales, `given` shares (N, K) and h̄ (D,), if any."""
        k, d = self.mean.shape[1:]
        means = np.empty((len(scale), k, d), np.float32 if k * d > 999 else float)
        for block in map(list, batched(range(len(scale)), max(BLOCK_CELLS // (k * d), 1))):
            own, noise = scale[block], rng.standard_normal((k, len(block), d)) @ self.classes.root
            mean = self.mean[own] + np.sqrt(self.variance[own])[..., None] * noise.transpose(1, 0, 2)
            if given is not None:
                share = given[0][block]
                pull = self._pull(share, own, given[1] - np.einsum("nk,nkd->nd", share, mean), rng)
                spread = (pull @ self.classes.covariance).transpose(1, 0, 2)
                mean += (share * self.variance[own])[..., None] * spread
            means[block] = mean
        return means

    def batch_share(
        self, prevalence: np.ndarray, scale: np.ndarray, observed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws (N, K) of the share among the target's own rows, given the prevalence and h̄."""
        if len(scale) > (step := max(BLOCK_CELLS // self.mean[0].size, 1)):  # or memory runs to gigabytes
            blocks = (slice(first, first + step) for first in range(0, len(scale), step))
            return np.vstack([self.batch_share(prevalence[own], scale[own], observed, rng) for own in blocks])
        rows = int(np.ceil(self.size))
        share = rng.multinomial(rows, prevalence) / rows
        gaps = self.mean[scale] - np.einsum("nk,nkd->nd", prevalence, self.mean[scale])[:, None]
        lever = gaps * (prevalence / self.size)[..., None]
        residual = observed - np.einsum("nk,nkd->nd", share, self.draw(scale, rng))
        pull = self._pull(prevalence, scale, residual, rng, lever.mT @ gaps)
        share = np.maximum(share + np.einsum("nkd,nd->nk", lever, pull), 0)
        return share / share.sum(1, keepdims=True)

    def _pull(
        self,
        share: np.ndarray,
        scale: np.ndarray,
        residual: np.ndarray,
        rng: np.random.Generator,
        extra: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """V⁻¹(residual - simulated noise): moves a draw from the prior to one given h̄ (Matheron's rule)."""
        noise = np.tensordot(share / self.size, self.classes.covariance, 1) + self.classes.common
        whole = noise + np.tensordot(share**2 * self.variance[scale], self.classes.covariance, 1) + extra
        residual = residual[..., None] - np.linalg.cholesky(noise) @ rng.standard_normal((*residual.shape, 1))
        return np.linalg.solve(whole, residual)[..., 0]


def stream(rng: np.random.Generator, given: bool) -> tuple[int, int, bool] | None:
    """Where a generator stands before it draws class means, and whether they are `given` the target."""
    state = rng.bit_generator.state["state"]
    return (state["state"], state["inc"], given) if type(rng.bit_generator) is np.random.PCG64 else None


def redrawn(problem: Problem, draws: Draws, count: int | None = None) -> np.ndarray:
    """The first draws of `evidence_mean`, made again from their `stream`: they would fill a file."""
    assert draws.stream is not None
    (state, inc, given), bits = draws.stream, np.random.PCG64(0)
    bits.state = {**bits.state, "state": {"state": state, "inc": inc}}
    scale = np.abs(draws.drift[:count, None] - problem.drift.scales).argmin(1)
    seen = (
        (draws.batch, problem.target.mean[0])
        if given and problem.target and draws.batch is not None
        else None
    )
    return ClassMeans.of(problem).draw(scale, np.random.Generator(bits), seen)


def can_redraw(problem: Problem, draws: Draws) -> bool:
    """Whether the first block comes back as it is. It will not if the draws were since changed."""
    first = draws.evidence_mean[: max(BLOCK_CELLS // draws.evidence_mean[0].size, 1)]
    return bool(draws.stream) and np.allclose(redrawn(problem, draws, len(first)), first, 1e-6, 1e-9)

"""The calibrated Beta family, or Dirichlet for K classes: its posterior in NumPy, and its PyMC models.

With prevalence m and concentration c, scores are Dirichlet(α) overall and Dirichlet(α + e_k) in class k,
where α = c·m. A labelled row has density Dirichlet(p | α) · p_y, so labels add nothing about α; they
serve to test the calibration. A target row has density Dirichlet(p | α) · Σ_k π_k p_k / m_k.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from bayesshift.io.records import record
from bayesshift.sampling.diagnostics import DRAWS

COARSEST = 0.005  # the most by which rounding is taken to have moved a score
_JITTER = 1e-7  # without it, constant scores would send the concentration to infinity
_STEPS = 30


@record
class Tally:
    """All that scores say of α. An exact 0 is a score that was rounded down from below some floor ε.

    Its factor p^(α − 1) in the density then integrates to ε^α / α.
    """

    rows: float
    log_sum: np.ndarray  # (K,): Σ log p, with ε for 0
    zeros: np.ndarray  # (K,)

    @classmethod
    def of(cls, p: np.ndarray, weights: np.ndarray) -> "Tally":
        log_floor = np.log(p.min(axis=0, where=p > 0, initial=2 * COARSEST)) - np.log(2)
        log_p = np.log(p, where=p > 0, out=np.tile(log_floor, (len(p), 1)))
        return cls(float(weights.sum()), weights @ (log_p - _JITTER), weights @ (p == 0))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.log_sum + other.log_sum, self.zeros + other.zeros)


@record
class FamilyPosterior:
    """m ~ Dirichlet(`source_prior`) and log c ~ Normal(`log_centre`, `log_sd`), given the source's scores."""

    tally: Tally
    source_prior: np.ndarray  # (K,)
    log_centre: float
    log_sd: float

    def log_density(self, theta: np.ndarray) -> np.ndarray:
        """The log posterior (...) of θ = log α (..., K), up to a constant."""
        tally, alpha = self.tally, np.exp(theta)
        c = alpha.sum(-1)
        likelihood = tally.rows * (gammaln(c) - gammaln(alpha).sum(-1)) + alpha @ tally.log_sum
        prior = theta @ self.source_prior - self.source_prior.sum() * np.log(c)
        return (
            likelihood - theta @ tally.zeros + prior - ((np.log(c) - self.log_centre) / self.log_sd) ** 2 / 2
        )

    def draw(self, start: np.ndarray) -> np.ndarray:
        """Independent draws of α (DRAWS, K), from a rough value `start` (K,).

        Each begins in the Laplace approximation and takes its own Metropolis steps, whose proposals
        keep that approximation; so they only have to mend its error.
        """
        mode, root = self._laplace(np.log(start))
        rng, shape = np.random.default_rng(0), (DRAWS, len(mode))

        def error(z: np.ndarray) -> np.ndarray:
            return self.log_density(mode + z @ root) + np.vecdot(z, z) / 2

        z = rng.standard_normal(shape)
        current = error(z)
        for _ in range(_STEPS):
            proposal = 0.8 * z + 0.6 * rng.standard_normal(shape)
            proposed = error(proposal)
            accept = current - proposed < rng.standard_exponential(DRAWS)
            z[accept], current[accept] = proposal[accept], proposed[accept]
        return np.exp(mode + z @ root)

    def data(self) -> dict[str, np.ndarray]:
        """The arrays that `add_family` needs."""
        return {
            "score_rows": np.array(self.tally.rows),
            "score_log_sum": self.tally.log_sum,
            "score_zeros": self.tally.zeros,
            "concentration_prior": np.array([self.log_centre, self.log_sd]),
        }

    def _laplace(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mode of θ, by Newton's method, and a root of the covariance there."""
        n, counts = self.tally.rows, self.source_prior - self.tally.zeros
        for _ in range(200):
            alpha = np.exp(theta)
            c = alpha.sum()
            pull = self.source_prior.sum() + (np.log(c) - self.log_centre) / self.log_sd**2
            gradient = alpha * (n * (digamma(c) - digamma(alpha)) + self.tally.log_sum - pull / c) + counts
            shared = n * polygamma(1, c) + (pull - self.log_sd**-2) / c**2
            own = n * alpha**2 * polygamma(1, alpha) + counts
            curvature, axes = np.linalg.eigh(np.diag(own) - shared * np.outer(alpha, alpha))
            root = (axes / np.sqrt(np.abs(curvature) + 1e-3)).T
            step = root.T @ (root @ gradient)
            if gradient @ step < 1e-4:
                break
            theta = theta + step / max(np.abs(step).max(), 1)
        return theta, root


def add_family(share: Any, data: Mapping[str, np.ndarray]) -> None:
    """Add the concentration and the scores' likelihood to the model in context, given its prevalence."""
    from bayesshift.sampling.backend import pm, pt

    rows, log_sum, zeros, prior = (
        pm.Data(name, data[name])
        for name in ("score_rows", "score_log_sum", "score_zeros", "concentration_prior")
    )
    c = pm.LogNormal("concentration", prior[0], prior[1])
    alpha = c * share
    pm.Potential(
        "scores",
        rows * pt.gammaln(c) + (alpha * log_sum - rows * pt.gammaln(alpha) - zeros * pt.log(alpha)).sum(),
    )


def joint_model(data: Mapping[str, np.ndarray], classes: list) -> Any:
    """The joint model: source scores from the family, and target scores from a mixture of its classes.

    `data` holds `FamilyPosterior.data` for the rows of both, the ``target_scores`` (n, K), and the
    Dirichlet concentrations ``source_prior`` and ``target_prior``.
    """
    from bayesshift.sampling.backend import pm, pt

    with pm.Model(coords={"class": classes}) as model:
        share, prevalence = (
            pm.Dirichlet(
                f"{side}_prevalence",
                pt.specify_shape(pm.Data(f"{side}_prior", data[f"{side}_prior"]), len(classes)),
                dims="class",
            )
            for side in ("source", "target")
        )
        add_family(share, data)
        pm.Potential(
            "shift", pt.log(pm.Data("target_scores", data["target_scores"]) @ (prevalence / share)).sum()
        )
    return model


def joint_start(
    shares: np.ndarray, concentrations: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """One of the source's draws, with any target prevalence, on PyMC's unconstrained scale."""
    s = rng.integers(len(shares))
    log_share = np.log(shares[s])
    return {
        "source_prevalence_simplex__": (log_share - log_share.mean())[:-1],
        "target_prevalence_simplex__": rng.uniform(-1, 1, len(log_share) - 1),
        "concentration_log__": np.log(concentrations[s]),
    }

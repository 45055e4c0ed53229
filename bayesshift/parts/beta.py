"""The calibrated Beta family, or Dirichlet for K classes, as PyMC models.

With prevalence m and concentration c, scores are Dirichlet(α) overall and Dirichlet(α + e_k) in class k,
where α = c·m. A labelled row has density Dirichlet(p | α) · p_y, so labels add nothing about α; they
serve to test the calibration. A target row has density Dirichlet(p | α) · Σ_k π_k p_k / m_k.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from bayesshift.sampling.diagnostics import DRAWS
from bayesshift.sampling.routes import quick, sample

COARSEST = 0.005  # the most by which rounding is taken to have moved a score
_JITTER = 1e-7  # without it, constant scores would send the concentration to infinity


def score_sums(p: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """All that scores (n, K) say of α. An exact 0 is a score that was rounded down from below some floor ε.

    Its factor p^(α − 1) in the density then integrates to ε^α / α.
    """
    log_floor = np.log(p.min(axis=0, where=p > 0, initial=2 * COARSEST)) - np.log(2)
    log_p = np.log(p, where=p > 0, out=np.tile(log_floor, (len(p), 1)))
    return {
        "score_rows": np.array(weights.sum()),
        "score_log_sum": weights @ (log_p - _JITTER),
        "score_zeros": weights @ (p == 0),
    }


def add_family(share: Any, data: Mapping[str, np.ndarray]) -> None:
    """Add the concentration and the scores' likelihood to the model in context, given its prevalence.

    `data` holds the `score_sums`, and ``concentration_prior``: the mean and deviation of log c.
    """
    from bayesshift.parts.held import Held
    from bayesshift.sampling.backend import pm

    held = Held(data)
    _add_scores(share, pm.LogNormal("concentration", *held["concentration_prior"]), held)


def _add_scores(share: Any, c: Any, held: Mapping[str, Any]) -> None:
    from bayesshift.sampling.backend import pm, pt

    alpha, rows = c * share, held["score_rows"]
    terms = alpha * held["score_log_sum"] - rows * pt.gammaln(alpha) - held["score_zeros"] * pt.log(alpha)
    pm.Potential("scores", rows * pt.gammaln(c) + terms.sum())


def source_model(data: Mapping[str, np.ndarray]) -> Any:
    """The family given the source's scores alone. log c is sampled in ``units``: a centre and a scale."""
    from bayesshift.parts.held import Held
    from bayesshift.sampling.backend import pm, pt

    with pm.Model(model=None) as model:
        held = Held(data)
        share = pm.Dirichlet("source_prevalence", held["source_prior"])
        (mean, sd), (centre, scale) = held["concentration_prior"], held["units"]
        white = pm.Normal("white", (mean - centre) / scale, sd / scale, initval=0)
        _add_scores(share, pm.Deterministic("concentration", pt.exp(centre + scale * white)), held)
    return model


def draw_family(data: Mapping[str, np.ndarray], rough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draws of m (DRAWS, K) and c (DRAWS,) from `source_model`, given a rough α (K,)."""
    rng, density = np.random.default_rng(0), _density(len(rough))
    alpha, rows = _mode(density, data, rough), data["score_rows"]
    data = {**data, "units": np.array([np.log(alpha.sum()), np.sqrt(2 / rows / (len(alpha) - 1))])}
    near = alpha * rng.lognormal(0, 1 / np.sqrt(rows * (1 + alpha)), (40 * len(alpha) + 1_000, len(alpha)))
    if found := quick(density, data, {"source_prevalence": near / near.sum(1, keepdims=True)}, DRAWS, rng):
        return found[0]["source_prevalence"], found[0]["concentration"]
    drawn = sample(source_model(data), sampler="nuts")["posterior"]
    return drawn["source_prevalence"].to_numpy().reshape(DRAWS, -1), drawn["concentration"].to_numpy().ravel()


def _mode(density: Any, data: Mapping[str, np.ndarray], rough: np.ndarray) -> np.ndarray:
    """The α (K,) at which to start: if the scores are not of the family, their moments are far from it."""
    from scipy.optimize import minimize

    data, k = {**data, "units": np.array([0.0, 1.0])}, len(rough)
    steps = 1e-5 * np.vstack([np.zeros(k), np.eye(k), -np.eye(k)])

    def loss(log_alpha: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_alpha + steps
        points = np.column_stack([(logs - logs.mean(1, keepdims=True))[:, :-1], np.logaddexp.reduce(logs, 1)])
        logp = density.logp(points, data)
        return -logp[0], (logp[k + 1 :] - logp[1 : k + 1]) / 2e-5

    return np.exp(minimize(loss, np.log(rough), jac=True, bounds=[(-40, 40)] * k, tol=1e-10).x)


@cache
def _density(n_classes: int) -> Any:
    from bayesshift.sampling.density import Density

    ones = np.ones(n_classes)
    data = {"source_prior": ones, "concentration_prior": np.ones(2), "units": np.ones(2)}
    return Density.of(source_model(data | score_sums(ones[None] / n_classes, np.ones(1))))


def joint_model(data: Mapping[str, np.ndarray], classes: list) -> Any:
    """The joint model: source scores from the family, and target scores from a mixture of its classes.

    `data` holds what `add_family` needs, for the rows of both, the ``target_scores`` (n, K), and the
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

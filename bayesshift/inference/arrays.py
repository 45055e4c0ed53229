"""From a `Problem` to the arrays of `parts.model`, and to points at which its sampler may start."""

from typing import Any

import numpy as np

from bayesshift.problem.draws import dirichlet
from bayesshift.problem.problem import Problem
from bayesshift.problem.shift import CLASS_DRIFT

NEAR = 0.0, 0.9  # the chance that the prevalence is near the source's, under a prior shift and a real one
NEAR_HISTORY = 0.99, 0.99  # and that it is near its history's forecast
# From a source made by design, the chance that a real shift is a prior shift whose classes drifted.
CLASSES_DRIFT = 0.8
STARTS = 600


def arrays(problem: Problem) -> dict[str, np.ndarray]:
    """Which of these are present decides which parts the model has."""
    # NumPy is slow along a short axis, so in memory a history runs along its groups and not its classes.
    return {
        name: np.asarray(value, float, order="F" if name.startswith("history_") else "C")
        for name, value in _values(problem).items()
    }


def _values(problem: Problem) -> dict[str, Any]:
    classes, target, shift = problem.classes, problem.target, problem.shift
    data: dict[str, Any] = {"source_evidence": classes.mean, "source_doubt": 1 / classes.size}
    data["target_prior"] = problem.concentrations()
    if target is None:
        return data
    data |= {"source_covariance": classes.covariance, "shared_covariance": classes.common}
    data |= {"target_mean": target.mean[0], "target_size": max(target.size[0], 1e-6)}
    if target.audit_counts.any():
        data["audit_counts"] = target.audit_counts[0]
    if target.audit_size.any():
        gap = target.audit_mean[0] - classes.mean
        distance = np.vecdot(gap, np.linalg.solve(classes.covariance, gap[..., None])[..., 0])
        data |= {"audit_size": target.audit_size[0], "audit_gap": gap, "audit_distance": distance}
    if shift is None:
        return data | {"stated_drift": problem.drift.scales @ problem.drift.weights[0]}

    seen, spread = shift.mean + 0.5 / max(target.size[0], 1), shift.spread(problem.source)
    data |= {
        "chance_real": shift.chance,
        "typical_drift": shift.drift,
        "drift_by_class": spread,
        "source_probability": shift.class_mean,
        "probability_variance": shift.class_variance,
        "target_probability": seen / seen.sum(),
        "log_jacobian": shift.log_jacobian,
    }
    if not shift.natural:
        return data | {"classes_drift": (CLASSES_DRIFT, CLASS_DRIFT)}
    if problem.alpha is None:
        data |= {
            "chance_near": NEAR_HISTORY if shift.history else NEAR,
            "source_share": problem.source.prevalence,
        }
    return data | (
        shift.history.arrays(shift.class_mean, shift.class_variance, spread) if shift.history else {}
    )


def starts(problem: Problem, data: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Prevalences (N, K) that cover the posterior roughly. They only save the sampler time."""
    k, n = problem.n_classes, STARTS + 10 * problem.n_classes
    if problem.target is None:
        return problem.prior_prevalence(n, rng)
    alpha, size = data["target_prior"][0] + data.get("audit_counts", 0), data["target_size"]
    level, mean = alpha / alpha.sum(), problem.classes.mean
    share, gaps = level[None], mean - mean.mean(0)
    for _ in range(2):  # least squares with noise, first at the prior's mean and then at its own
        rough = share.mean(0)
        unknown = rough / size + rough**2 * (data["source_doubt"] + data.get("stated_drift", 0) ** 2)
        noise = np.tensordot(unknown, problem.classes.covariance, 1) + problem.classes.common
        noise += (mean - rough @ mean).T * (rough / size) @ (mean - rough @ mean)
        unmix, tightness = np.linalg.inv(np.linalg.cholesky(noise)), np.sqrt((alpha.sum() + 1) / level)
        system = np.vstack([unmix @ gaps.T, np.diag(tightness)]) @ (np.eye(k) - 1 / k)
        residual = np.append(unmix @ (data["target_mean"] - level @ mean), np.zeros(k))
        share = (
            level + (residual + rng.standard_normal((n, 2 * k - 1))) @ np.linalg.pinv(system, rcond=1e-13).T
        )
        # A class that comes out near 0 may be absent, and then the prior says how near.
        sd, power = share.std(0), rng.choice(data["target_prior"], n) + data.get("audit_counts", 0)
        absent = (share < 0) | ((share < 3 * sd) & (rng.random((n, k)) > power))
        share = np.where(absent, sd * rng.random((n, k)) ** (1 / power) + 1e-250, share)
        share /= share.sum(1, keepdims=True)
    if problem.shift is not None:
        count = int(n * np.clip(problem.shift.chance, 0.3 / (k - 1), 0.9))
        covariate = rng.random((count, 1))
        between = share[:count] * (1 - covariate) + covariate * data["target_probability"]
        share[:count] = dirichlet(1 + 10 * k * between, rng)
    return share

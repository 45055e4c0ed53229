"""From a `Problem` to the arrays of `parts.model`, and to points at which its sampler may start."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesshift.inference import audits, strata
from bayesshift.problem.draws import dirichlet
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.shift import CLASS_DRIFT

NEAR = 0.0, 0.9  # the chance that the prevalence is near the source's, under a prior shift and a real one
NEAR_HISTORY = 0.99, 0.99  # and that it is near its history's forecast
# From a source made by design, the chance that a real shift is a prior shift whose classes drifted.
CLASSES_DRIFT = 0.8
STARTS = 600


type Arrays = dict[str, np.ndarray]


def blocks(problem: Problem, rng: np.random.Generator) -> list[tuple[Arrays, Arrays]]:
    """For the whole target, and then for its strata: the arrays, and rough draws of some variables."""
    data, audited, n = _plain(_whole(problem)), problem.audited, STARTS + 10 * problem.n_classes
    starts = _result_starts(problem, n, rng) if problem.is_exact else {}
    if not (problem.is_exact and data["labelled_counts"].shape == (2, 2)):  # that has a scale of its own
        starts["target_prevalence"] = _prevalence_starts(problem, data, n, rng)
    if audited:
        rough = audits.rough_draws(audited, n, rng)
        weight = strata.Apparent.of(problem).weight[audited.strata] if problem.strata else np.ones(1)
        some = slice(n if problem.within else 2 * n // 3)
        starts["target_prevalence"][some] = (weight / weight.sum() @ rough)[some]
        starts |= {"audited_prevalence": rough} if problem.strata else {}
    if not problem.strata or (audited and len(audited.strata) == len(problem.strata.names)):
        return [(data, starts)]
    own = _plain(strata.arrays(problem))
    if problem.strata.crossed:  # cells with no rows are predicted afterwards
        own |= {name: own[name][problem.strata.rows > 0] for name in ("stratum_counts", "cell_values")}
    return [(data, starts), (own, strata.starts(own, STARTS, rng))]


def _plain(data: dict[str, Any]) -> Arrays:
    # NumPy is slow along a short axis, so in memory a history runs along its groups and not its classes.
    return {
        name: np.asarray(value, float, order="F" if name.startswith("history_") else "C")
        for name, value in data.items()
    }


def _whole(problem: Problem) -> dict[str, Any]:
    classes, target, belief = problem.classes, problem.target, problem.belief
    data: dict[str, Any] = {"target_prior": problem.concentrations(), "source_doubt": 1 / classes.size}
    if belief is not None:
        data |= {"target_table": belief.table, "target_support": belief.support}
    if audited := problem.audited:
        data |= audits.arrays(problem, audited)
    elif target is not None and target.audit_counts.any():
        data["audit_counts"] = target.audit_counts[0]
    if problem.is_exact:
        return data | _results(problem)
    if problem.row_ratios is not None:
        return data | {"row_ratios": problem.row_ratios}
    return data if target is None or problem.within else data | _moments(problem)


def _results(problem: Problem) -> dict[str, Any]:
    seen = _confined(problem)
    rates, counted = seen.rates, seen.rates.counts * ~seen.rates.fixed[:, None]
    data: dict[str, Any] = {"target_results": seen.results, "labelled_counts": counted}
    if rates.bounds is None:
        return data | {"result_prior": rates.prior}
    for k, name in enumerate(("specificity", "sensitivity")):
        ends, belief = rates.bounds[k] if k else 1 - rates.bounds[k, ::-1], rates.beliefs[k]
        if rates.fixed[k]:
            data[f"{name}_value"] = ends[0]
            continue
        data[f"{name}_prior"] = rates.prior[k, ::-1] if k else rates.prior[k]
        if ends[1] - ends[0] < 1 or belief:
            data[f"{name}_range"] = ends
        if belief:
            data |= {f"{name}_table": belief.table, f"{name}_support": belief.support}
    return data


def _confined(problem: Problem) -> ResultCounts:
    """The pooled counts do not show that one stratum's few positives rule out many false ones."""
    seen, limits = problem.results, problem.stratum_limits()
    assert seen is not None
    return seen if limits is None else replace(seen, rates=seen.rates.spanning(limits))


def _result_starts(problem: Problem, n: int, rng: np.random.Generator) -> Arrays:
    rates = _confined(problem).rates
    drawn = rates.draw(n, rng).clip(1e-12, 1 - 1e-12)
    if rates.bounds is None:
        return {"result_rates": drawn}
    free = {name: k for k, name in enumerate(("specificity", "sensitivity")) if not rates.fixed[k]}
    return {name: drawn[:, k, k] for name, k in free.items()}


def _moments(problem: Problem) -> dict[str, Any]:
    classes, target, shift = problem.classes, problem.target, problem.shift
    assert target is not None
    size = max(target.size[0], 1e-6)
    data: dict[str, Any] = {"source_evidence": classes.mean, "source_covariance": classes.covariance}
    data |= {"shared_covariance": classes.common, "target_mean": target.mean[0], "target_size": size}
    # Labels tell of these very rows, as h̄ does. That they are a sample then counts once, afterwards.
    data["sampled_size"] = np.inf if problem.audited else size
    if target.audit_size.any() and not problem.audited:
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


def _prevalence_starts(problem: Problem, data: Arrays, n: int, rng: np.random.Generator) -> np.ndarray:
    """Prevalences (n, K) that cover the posterior roughly. They only save the sampler time."""
    k, target = problem.n_classes, problem.target
    if target is None or problem.within or problem.row_ratios is not None:
        return problem.prior_prevalence(n, rng)
    alpha, size = data["target_prior"][0] + data.get("audit_counts", 0), max(target.size[0], 1e-6)
    level, mean = alpha / alpha.sum(), problem.classes.mean
    share, gaps = level[None], mean - mean.mean(0)
    for _ in range(2):  # least squares with noise, first at the prior's mean and then at its own
        rough = share.mean(0)
        unknown = rough / size + rough**2 * (data["source_doubt"] + data.get("stated_drift", 0) ** 2)
        noise = np.tensordot(unknown, problem.classes.covariance, 1) + problem.classes.common
        noise += (mean - rough @ mean).T * (rough / size) @ (mean - rough @ mean)
        unmix, tightness = np.linalg.inv(np.linalg.cholesky(noise)), np.sqrt((alpha.sum() + 1) / level)
        system = np.vstack([unmix @ gaps.T, np.diag(tightness)]) @ (np.eye(k) - 1 / k)
        residual = np.append(unmix @ (target.mean[0] - level @ mean), np.zeros(k))
        share = (
            level + (residual + rng.standard_normal((n, 2 * k - 1))) @ np.linalg.pinv(system, rcond=1e-13).T
        )
        # A class that comes out near 0 may be absent, and then the prior says how near.
        sd, power = share.std(0), rng.choice(data["target_prior"], n) + data.get("audit_counts", 0)
        absent = (share < 0) | ((share < 3 * sd) & (rng.random((n, k)) > power))
        share = np.where(absent, sd * rng.random((n, k)) ** (1 / power) + 1e-250, share)
        share /= share.sum(1, keepdims=True)
    if "target_probability" in data and problem.shift:
        count = int(n * np.clip(problem.shift.chance, 0.3 / (k - 1), 0.9))
        covariate = rng.random((count, 1))
        between = share[:count] * (1 - covariate) + covariate * data["target_probability"]
        share[:count] = dirichlet(1 + 10 * k * between, rng)
    return share

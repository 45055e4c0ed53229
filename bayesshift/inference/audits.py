"""The arrays of `parts.audits`, and draws of the rows that have no label. Those that have one are known."""

from typing import Any

import numpy as np

from bayesshift.formulas.correction import reweight
from bayesshift.inference.strata import Apparent
from bayesshift.problem.audits import Audits
from bayesshift.problem.draws import dirichlet
from bayesshift.problem.problem import Problem

# After a prior shift and after a real one: the labels that the form is worth in a band, and the log
# deviation of the factor on the log ratios.
FIT, SLOPE = (1_000, 50), (0.02, 0.35)
FIT_SPREAD, OWN_FIT = 1.3, 20
OVERRULE = 0.1  # after a real shift, this puts a ninth of the prior more than 1 in log odds away
OWN_DRIFT = 0.25, 0.8  # the least median, and the log deviation, of how differently strata's scores err


def fit_prior(problem: Problem, audits: Audits | None) -> tuple[float, float]:
    """The median and the log deviation of the labels that the scores' form is worth in a band."""
    if audits and not len(audits.row_label):  # with no scores there is no form to doubt
        return 1e6, 0.1
    if audits and problem.within:  # it was fitted to these very labels, and results each have their own rate
        return (1, 0.1) if audits.are_results else (OWN_FIT, FIT_SPREAD)
    return float(np.exp(np.interp(_real(problem), [0, 1], np.log(FIT)))), FIT_SPREAD


def overrule_scale(problem: Problem) -> float:
    return OVERRULE * problem.shift.chance if problem.shift else 0


def _real(problem: Problem) -> float:
    """How far the target is taken to be from a pure prior shift, from 0 to 1."""
    stated = min(problem.drift.scales @ problem.drift.weights[0] / 0.2, 1)
    return problem.shift.chance if problem.shift else 1 if problem.within else stated


def arrays(problem: Problem, audits: Audits) -> dict[str, Any]:
    real, labels = _real(problem), problem.classes.size.min()
    data = {
        "audited_counts": audits.counts,
        "band_share": audits.mass,
        "band_log_ratio": audits.log_ratio[0],
        "audited_log_ratio": audits.log_ratio[1],
        "slope_doubt": min(np.sqrt(np.interp(real, [0, 1], np.square(SLOPE)) + 2 / labels), 0.6),
        "fit_prior": fit_prior(problem, audits),
        "unforetold": audits.unforetold,
    }
    if problem.shift:
        data["overrule_scale"] = overrule_scale(problem)
    if (strata := problem.strata) is None:
        return data
    seen, own = Apparent.of(problem), audits.strata
    share = np.clip(seen.share[own], 0.02, 1)
    share /= share.sum(1, keepdims=True)
    between = 0 if len(audits.row_label) else share * (1 - share)
    unknown = 1 / problem.classes.size + real * 0.3**2
    gain = min(np.sqrt((unknown @ seen.variance).mean()) + 0.01, 0.5)
    drift = (strata.drift.weights @ strata.drift.scales).mean()
    learnt = strata.drift.origin not in ("given", "unseen")
    noise = (share @ seen.variance + between) / np.maximum(strata.target.size[own, None], 1e-6)
    return data | {
        "audit_contrast": seen.share[own] - seen.weight @ seen.share,
        "contrast_noise": noise + (0.15 * gain) ** 2,
        "contrast_drift": share**2 @ seen.variance,
        "gain_doubt": gain,
        "own_drift": (max(drift, OWN_DRIFT[0] * (1 + problem.within)), OWN_DRIFT[1])
        if learnt
        else (drift + 0.01, 0.1),
    }


def rough_draws(audits: Audits, n: int, rng: np.random.Generator) -> np.ndarray:
    """Shares (n, T, K) that cover the posterior roughly."""
    alpha = 1 + audits.rough() * audits.counts.sum((1, 2))[:, None]
    return dirichlet(np.broadcast_to(alpha, (n, *alpha.shape)), rng)


def rest_of_rows(audits: Audits, drawn: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The mass (S, T, B, K) of each class among each band's unlabelled rows, given the model's draws."""
    slope, worth = (drawn[name][:, None, None] for name in ("audit_slope", "audit_fit"))
    rest = np.empty((len(slope), *audits.counts.shape), np.float32)
    for t, rows in enumerate(np.ceil(audits.rest_rows).astype(np.int64).clip(1)):
        labelled, others = (
            reweight(slope * own + drawn["audit_intercept"][:, [t]], np.ones(own.shape[1])) + 1e-12
            for own in audits.log_ratio[1:, t]
        )
        chance = dirichlet(worth * labelled + audits.unforetold[t, :, None] + audits.counts[t] + 1e-12, rng)
        chance *= others / labelled  # within a band, the labelled rows may score higher than the rest
        found = rng.multinomial(rows, chance / chance.sum(2, keepdims=True))
        rest[:, t] = found * (audits.rest[t] / rows)[:, None]
    return rest

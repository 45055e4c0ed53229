"""Real shift: part prior shift, part covariate shift, and drift that is neither.

With p̄ the target's mean probabilities and M their means in each class of the source,

    log p̄ = (1 − λ) log(π M) + λ log π + drift,    up to a constant.

At λ = 0 the classes look as they did. At λ = 1 the probabilities are right as they stand.
"""

from typing import Any

import numpy as np

from bayesshift.parts import classes, log_ratios
from bayesshift.parts.held import Held
from bayesshift.parts.history import Forecaster
from bayesshift.sampling.backend import pm, pt

COVARIATE = 1.5, 0.55  # the shape and the mean of the gamma prior on λ
SURPRISE = 0.6  # the log deviation of the drift about what the target's misfit suggests
UNSEEN = 0.15  # with no history, the deviation in log shares of a change that no score shows
LEAST_MOVE = 0.2  # covariate shift moves the classes' own means by about this much, whatever the drift
DF = 5


def parameters(data: Held) -> tuple[Any, Any]:
    """λ and the drift."""
    covariate = pm.Gamma("covariate_share", COVARIATE[0], COVARIATE[0] / COVARIATE[1])
    return covariate, pm.LogNormal("drift", pt.log(data["typical_drift"]), SURPRISE)


def log_density(
    data: Held, prevalence: Any, covariate: Any, drift: Any, forecaster: Forecaster | None
) -> Any:
    """Add the history's likelihood, and return the density of the target under a real shift."""
    variance = drift**2 * data["drift_by_class"]
    n, seen = data["target_size"], data["target_probability"]
    # Half a row of each class keeps the logs finite where one is absent.
    share, mixed = prevalence + 0.5 / n, (prevalence[None] @ data["source_probability"])[0]
    within = (prevalence / n + prevalence**2 * data["source_doubt"])[None] @ data["probability_variance"]
    between = (prevalence[None] @ data["source_probability"] ** 2)[0] - mixed**2
    noise = (within[0] + pt.maximum(between, 0) / data["sampled_size"]) / (
        pt.maximum(seen, mixed) ** 2 * (1 - pt.minimum(seen, mixed))
    )
    centre = (1 - covariate) * pt.log(mixed + 0.5 / n) + covariate * pt.log(share)
    if forecaster is None:
        variance = variance + UNSEEN**2 + noise
    else:
        past, offset = forecaster.forecast(data["history_misfit"] - covariate * data["history_covariate"])
        past += (1 - covariate) * data["history_log_mixed"] + covariate * pt.log(data["history_share"])
        past_noise = data["history_probability_noise"] + covariate**2 * data["history_share_noise"]
        past_variance = forecaster.past_doubt * (variance + past_noise)
        log_ratios.observe("past_probability", past, past_variance, DF, data["history_probability"])
        centre, variance = centre + offset, forecaster.doubt * variance + noise
    result = log_ratios.log_density(seen, centre, variance, DF) + data["log_jacobian"]
    if "audit_size" not in data:
        return result
    # Given where the rows lie, the audits see class means that have moved as drift would move them.
    moved = pt.sqrt(drift**2 + LEAST_MOVE**2)
    joint, marginal = (classes.log_density(data, prevalence, moved, alone=a) for a in (False, True))
    return result + joint - marginal


def class_drift(drift: np.ndarray | float) -> np.ndarray:
    """How far a real shift with this drift moves the class means."""
    return np.hypot(drift, LEAST_MOVE)

"""Prior shift: the target's mean of h is a mixture of the classes' means, which are integrated out."""

from typing import Any

from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt


def mixture(data: Held, prevalence: Any, drift: Any, *, alone: bool = False) -> tuple[Any, Any]:
    """The mean and covariance of h̄, if each class's mean has moved by `drift` of its deviations.

    Target rows that were labelled by class show where their class now lies, unless h̄ is taken `alone`.
    """
    mean, unknown = data["source_evidence"], data["source_doubt"] + drift**2
    if "audit_size" in data and not alone:
        kept = 1 / (1 + data["audit_size"] * unknown)
        mean, unknown = mean + (1 - kept)[:, None] * data["audit_gap"], unknown * kept
    k, d = data["source_evidence"].type.shape
    centre = (prevalence[None] @ mean)[0]
    gaps = mean - centre
    weight = prevalence / data["target_size"] + prevalence**2 * unknown
    within = (weight[None] @ data["source_covariance"].reshape((k, d * d))).reshape((d, d))
    between = (gaps.T * (prevalence / data["sampled_size"])) @ gaps
    return centre, within + between + data["shared_covariance"]


def log_density(data: Held, prevalence: Any, drift: Any, *, alone: bool = False) -> Any:
    """Of h̄, and of the audited rows' class means."""
    centre, covariance = mixture(data, prevalence, drift, alone=alone)
    result = pm.logp(pm.MvNormal.dist(centre, covariance), data["target_mean"])
    if alone or "audit_size" not in data:
        return result
    surprise, d = (
        1 + data["audit_size"] * (data["source_doubt"] + drift**2),
        data["source_evidence"].type.shape[1],
    )
    return result - (data["audit_size"] * data["audit_distance"] / surprise + d * pt.log(surprise)).sum() / 2

"""Labelled target rows: each one's class given its score, so that picking rows by score needs no weights.

    class | score ~ softmax(slope · log ratio + intercept),    the intercept making rows average to π.

Each band of scores may depart from that form, so that many labels overrule it.
"""

from typing import Any

import numpy as np

from bayesshift.parts import counts, log_ratios
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

STEPS = 2.0, 1.2, 0.7, 0.4  # the longest of each of Newton's steps to the intercept
SPREAD = 0.6, 0.7  # the median, and the log deviation, of how far a stratum's log shares lie from the whole's
DF = 4
FARTHEST = 4  # in log odds, that labels may overrule the rest


def observe(data: Held, prevalence: Any) -> None:
    """Cells are (T, B, K): audited strata or the whole target, bands of the score, and classes."""
    if "overrule_scale" in data:
        prevalence = _overruled(data, prevalence)
    share = _strata(data, prevalence) if "audit_contrast" in data else prevalence[None]
    slope = pm.LogNormal("audit_slope", 0, data["slope_doubt"])
    # The labels that the form is worth in a band.
    worth = pm.LogNormal("audit_fit", pt.log(data["fit_prior"][0]), data["fit_prior"][1])
    intercept = _intercept(slope * data["band_log_ratio"], data["band_share"], share)
    form = _softmax(
        slope * data["audited_log_ratio"] + pm.Deterministic("audit_intercept", intercept)[:, None]
    )
    alpha = worth * form + data["unforetold"][..., None]
    counts.dirichlet_multinomial("audited_classes", alpha, data["audited_counts"])


def overruling(scale: Any, surprise: Any) -> Any:
    """The log odds by which all that was learnt without labels misleads. Seldom much, but at times a lot."""
    return FARTHEST * np.tanh(scale * surprise**5 / FARTHEST)


def _overruled(data: Held, prevalence: Any) -> Any:
    k = data["band_log_ratio"].type.shape[-1]
    surprise = pm.Normal("audit_surprise", shape=(1 if k == 2 else k,))
    offset = overruling(data["overrule_scale"], surprise)
    odds = prevalence * pt.exp(offset * np.array([0, 1]) if k == 2 else offset)
    return pm.Deterministic("overruled_prevalence", odds / odds.sum())


def _strata(data: Held, prevalence: Any) -> Any:
    """Each audited stratum's shares (T, K). Its scores suggest how it differs, but may err their own way."""
    shape = data["audit_contrast"].type.shape
    spread = pm.LogNormal("audited_spread", np.log(SPREAD[0]), SPREAD[1])
    share = pm.CustomDist(
        "audited_prevalence",
        pt.log(prevalence),
        spread,
        logp=lambda x, centre, sd: log_ratios.log_density(
            pt.specify_shape(x, shape), centre, sd[..., None] ** 2 * np.ones(shape[1]), DF
        ),
        random=lambda centre, sd, rng=None, size=None: log_ratios.draw(
            centre, sd[..., None] ** 2, DF, rng, size
        ),
        support_point=lambda rv, size, centre, sd: pt.ones(shape) / shape[1],
        signature="(k),()->(k)",
        size=shape[:1],
        default_transform=pm.distributions.transforms.simplex,
        dims=("audited_stratum", "class"),
    )
    share = pt.specify_shape(share, shape)
    gain = pm.LogNormal("contrast_gain", 0, data["gain_doubt"])
    drift = pm.LogNormal("stratum_drift", pt.log(data["own_drift"][0]), data["own_drift"][1])
    sd = pt.sqrt(data["contrast_noise"] + drift**2 * data["contrast_drift"])
    own = slice(int(shape[1] == 2), None)  # the first of two classes says nothing more
    centre = gain * (share - prevalence)
    pm.StudentT(
        "audited_scores", nu=DF, mu=centre[:, own], sigma=sd[:, own], observed=data["audit_contrast"][:, own]
    )
    return share


def _intercept(log_ratio: Any, mass: Any, share: Any) -> Any:
    """Intercepts (T, K) at which bands of these masses (T, B) average to about these shares (T, K)."""
    k, share = log_ratio.type.shape[-1], share * (1 - 2e-9) + 1e-9
    intercept, wanted = pt.log(share), pt.log(share / (1 - share))
    for longest in STEPS:
        p = _softmax(log_ratio + intercept[:, None])
        part = p * mass[..., None]
        mean = part.sum(1) * (1 - 2e-12) + 1e-12
        response = (part * (1 - p)).sum(1) / (mean * (1 - mean)) + 0.01
        step = (wanted - pt.log(mean / (1 - mean))) / response * (k - 1) / k
        intercept = intercept + longest * pt.tanh(step / longest)
    return intercept


def _softmax(logs: Any) -> Any:
    ratio = pt.exp(pt.clip(logs, -300, 300))
    return ratio / counts.total(ratio)[..., None]

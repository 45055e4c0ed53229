"""The prior on the target's prevalence: anywhere, or near where the source and its history lead."""

from typing import Any

import numpy as np

from bayesshift.parts import log_ratios, proportions
from bayesshift.parts.held import Held
from bayesshift.parts.history import Forecaster
from bayesshift.sampling.backend import pm, pt

SPREAD = 0.33, 0.7  # the median, and the log deviation, of how far a log share strays from its forecast
DF = 15


def anywhere(data: Held, near: tuple[Any, Any] | None = None) -> Any:
    """The prevalence under the user's own prior, a Dirichlet, or each of several with an equal chance.

    `near` tells the sampler where the data put the second of two shares, and how firmly.
    """
    alpha, own = data["target_prior"], proportions.table_of(data, "target")
    if alpha.type.shape[0] == 1 and near is None and not own:
        return pm.Dirichlet("target_prevalence", alpha[0], dims="class")

    def logp(share: Any, alpha: Any, *_: Any) -> Any:
        return proportions.tabulated(share[1], *own) if own else _log_dirichlet(share, alpha)

    return _prevalence(
        alpha,
        *(near or ()),
        logp=logp,
        random=None if own else lambda alpha, *_, rng=None, size=None: _dirichlet(alpha, rng, size),
        signature="(j,k),(),()->(k)" if near else "(j,k)->(k)",
        transform=proportions.Near() if near else None,
    )


def near_or_anywhere(data: Held, chance: Any, forecaster: Forecaster | None) -> tuple[Any, Any]:
    """The prevalence, near its forecast with this `chance`; and that chance once its value is known."""
    spread = pm.LogNormal("prevalence_spread", np.log(SPREAD[0]), SPREAD[1])
    if forecaster is None:  # the source is then one such place too
        centre, variance = pt.log(data["source_share"]), 2 * spread**2 + data["source_doubt"]
    else:
        variance = spread**2 * data["spread_by_class"]
        past, centre = forecaster.forecast(data["history_log_share"])
        noise = forecaster.past_doubt * (variance + data["history_share_noise"])
        log_ratios.observe("past_prevalence", past, noise, DF, data["history_share"])
        variance = forecaster.doubt * variance

    def both(share: Any, alpha: Any, centre: Any, variance: Any, chance: Any) -> tuple[Any, Any]:
        near = log_ratios.log_density(
            pt.specify_shape(share, data["source_doubt"].type.shape), centre, variance, DF
        )
        return pt.log(chance) + near, pt.log1p(-chance) + _log_dirichlet(share, alpha)

    centre, variance = (
        pm.Deterministic("forecast_centre", centre),
        pm.Deterministic("forecast_variance", variance),
    )
    given = data["target_prior"], centre, variance, chance
    prevalence = _prevalence(
        *given,
        logp=lambda *values: pt.logaddexp(*both(*values)),
        random=draw,
        signature="(j,k),(k),(k),()->(k)",
    )
    near, far = both(prevalence, *given)
    return prevalence, pt.sigmoid(near - far)


def _prevalence(*given: Any, transform: Any = None, **functions: Any) -> Any:
    return pm.CustomDist(
        "target_prevalence",
        *given,
        **functions,
        support_point=lambda rv, size, alpha, *rest: (
            transform.backward(pt.zeros(1), *rest) if transform else alpha[0] / alpha[0].sum()
        ),
        default_transform=transform or pm.distributions.transforms.simplex,
        dims="class",
    )


def _log_dirichlet(share: Any, alpha: Any) -> Any:
    """The mean density under concentrations (J, K). `pm.Mixture` would take the logs J times over."""
    each = (pt.log(share)[None] @ (alpha - 1).T)[0] + pt.gammaln(alpha.sum(1)) - pt.gammaln(alpha).sum(1)
    return each[0] if alpha.type.shape[0] == 1 else pt.logsumexp(each, 0) - pt.log(alpha.shape[0])


def _dirichlet(alpha: np.ndarray, rng: Any = None, size: Any = None) -> np.ndarray:
    alpha = alpha.reshape(alpha.shape[-2:])
    gamma = rng.standard_gamma(alpha[rng.integers(len(alpha), size=size)]) + 1e-300
    return gamma / gamma.sum(-1, keepdims=True)


def draw(
    alpha: Any, centre: Any, variance: Any, chance: Any, rng: Any = None, size: Any = None
) -> np.ndarray:
    near = log_ratios.draw(centre, variance, DF, rng, size)
    return np.where(
        (rng.random(near.shape[:-1]) < chance)[..., None], near, _dirichlet(alpha, rng, near.shape[:-1])
    )

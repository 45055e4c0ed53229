"""How class shares vary from place to place: by factors, with Student tails."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesshift.sampling.backend import pm, pt


def log_density(share: Any, centre: Any, variance: Any, df: float) -> Any:
    """The logistic Student: log shares (..., K) scatter about `centre`, and are then scaled to sum to 1."""
    k, log_share = share.type.shape[-1], pt.log(share)
    precision, gap = 1 / variance, log_share - centre
    total, pull = _sum(precision, k), precision * gap
    distance = _sum(pull * gap, k) - _sum(pull, k) ** 2 / total
    constant = pt.gammaln((df + k - 1) / 2) - pt.gammaln(df / 2) - (k - 1) / 2 * np.log(df * np.pi)
    spread = _sum(pt.log(variance), k) + pt.log(total)
    return constant - _sum(log_share, k) - (spread + (df + k - 1) * pt.log1p(distance / df)) / 2


def draw(centre: np.ndarray, variance: np.ndarray, df: float, rng: Any, size: Any) -> np.ndarray:
    shape = np.broadcast_shapes(np.shape(centre), np.shape(variance), (*(size or ()), 1))
    logs = centre + rng.standard_normal(shape) * np.sqrt(variance * df / rng.chisquare(df, (*shape[:-1], 1)))
    return softmax(logs, axis=-1)


def observe(name: str, centre: Any, variance: Any, df: float, observed: Any) -> None:
    """Add observed shares (G, K) to the model in context."""
    pm.CustomDist(
        name,
        centre,
        variance,
        logp=lambda share, mu, v: log_density(pt.specify_shape(share, observed.type.shape), mu, v, df),
        random=partial(_random, df),
        signature="(k),(k)->(k)",
        observed=observed,
    )


def _random(
    df: float, centre: np.ndarray, variance: np.ndarray, rng: Any = None, size: Any = None
) -> np.ndarray:
    return draw(centre, variance, df, rng, size)


def _sum(values: Any, k: int) -> Any:
    return values[..., 0] + values[..., 1] if k == 2 else values.sum(-1)  # NumPy is slow over a short axis

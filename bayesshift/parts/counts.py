"""Observed counts. Unlike PyMC's own distributions these take fractions, as weights and clusters leave."""

from typing import Any

import numpy as np

from bayesshift.sampling.backend import pm, pt


def multinomial(name: str, chance: Any, observed: Any) -> None:
    """Add counts (..., K) with these chances to the model in context."""
    _observe(name, chance, observed, _log_multinomial, _multinomial)


def dirichlet_multinomial(name: str, alpha: Any, observed: Any) -> None:
    """The same, with chances that are Dirichlet(alpha) and integrated out."""
    _observe(name, alpha, observed, lambda counts, n, a: log_polya(counts, a) + _log_orders(counts), _polya)


def either_dirichlet_multinomial(name: str, chance: float, first: Any, second: Any, observed: Any) -> Any:
    """The same under `first` with this `chance`, else `second`. Returns that chance given the counts."""

    def both(counts: Any, first: Any, second: Any) -> tuple[Any, Any]:
        return np.log(chance) + log_polya(counts, first), np.log1p(-chance) + log_polya(counts, second)

    def random(n: Any, first: Any, second: Any, rng: Any = None, size: Any = None) -> np.ndarray:
        return _polya(n, np.where(rng.random((*(size or n.shape), 1)) < chance, first, second), rng, size)

    pm.CustomDist(
        name,
        total(observed),
        first,
        second,
        logp=lambda counts, n, *alphas: pt.logaddexp(*both(counts, *alphas)) + _log_orders(counts),
        random=random,
        signature="(),(k),(k)->(k)",
        observed=observed,
    )
    return pt.sigmoid(pt.sub(*both(observed, first, second)))


def log_polya(counts: Any, alpha: Any) -> Any:
    """The log chance of one sequence with these counts."""
    whole = total(alpha)
    each = total(pt.gammaln(alpha + counts) - pt.gammaln(alpha))
    return each + pt.gammaln(whole) - pt.gammaln(whole + total(counts))


def total(values: Any) -> Any:
    """The sum over the last axis, along which NumPy is slow if it is short."""
    return values[..., 0] + values[..., 1] if values.type.shape[-1] == 2 else values.sum(-1)


def _observe(name: str, parameter: Any, observed: Any, logp: Any, random: Any) -> None:
    pm.CustomDist(
        name, total(observed), parameter, logp=logp, random=random, signature="(),(k)->(k)", observed=observed
    )


def _log_orders(counts: Any) -> Any:
    return pt.gammaln(total(counts) + 1) - total(pt.gammaln(counts + 1))


def _log_multinomial(counts: Any, n: Any, chance: Any) -> Any:
    return total(counts * pt.log(chance + 1e-300)) + _log_orders(counts)


def _multinomial(n: Any, chance: Any, rng: Any = None, size: Any = None) -> np.ndarray:
    return rng.multinomial(np.rint(n).astype(int), chance, size) * 1.0


def _polya(n: Any, alpha: Any, rng: Any = None, size: Any = None) -> np.ndarray:
    gamma = rng.standard_gamma(np.broadcast_to(alpha, (*(size or n.shape), alpha.shape[-1]))) + 1e-300
    return _multinomial(n, gamma / gamma.sum(-1, keepdims=True), rng)

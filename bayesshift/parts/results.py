"""Hard results under a pure prior shift: the target's counts are Multinomial(π T), for rates T (K, J)."""

from typing import Any

from bayesshift.parts import counts, prevalence, proportions
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt


def observe(data: Held) -> Any:
    """Add the rates, the prevalence and the target's results. Returns the prevalence."""
    rates, seen = _rates(data), data["target_results"]
    share = prevalence.anywhere(data, _implied(data, rates) if rates.type.shape == (2, 2) else None)
    counts.multinomial("observed_results", (share[:, None] * rates).sum(0), seen)
    return share


def _rates(data: Held) -> Any:
    dims = "class", "result"
    if "result_prior" in data:
        rates = pm.Dirichlet("result_rates", data["result_prior"], dims=dims)
    else:
        spared, found = (proportions.rate(data, name) for name in ("specificity", "sensitivity"))
        rates = pt.stack([pt.stack([spared, 1 - spared]), pt.stack([1 - found, found])])
        rates = pm.Deterministic("result_rates", rates, dims=dims)
    rates = pt.specify_shape(rates, data["labelled_counts"].type.shape)
    counts.multinomial("labelled_results", rates, data["labelled_counts"])
    return rates


def _implied(data: Held, rates: Any) -> tuple[Any, Any]:
    """Rogan and Gladen's estimate of the second class's share and its error, both drawn to the prior."""
    seen, alpha = data["target_results"] + 0.5, data["target_prior"][0]
    alpha = alpha + data["audit_counts"] if "audit_counts" in data else alpha
    gap, weight = rates[1, 1] - rates[0, 1], seen.sum() ** 3 / seen.prod()
    before = (alpha.sum() + 1) * alpha.sum() ** 2 / alpha.prod()
    precision = weight * gap**2 + before
    pull = weight * gap * (seen[1] / seen.sum() - rates[0, 1]) + before * alpha[1] / alpha.sum()
    return pull / precision, 1 / pt.sqrt(precision)

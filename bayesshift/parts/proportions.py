"""Priors on one proportion, and a scale on which one that the data pin down is easy to sample."""

from typing import Any

import numpy as np

from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt


def rate(data: Held, name: str) -> Any:
    """A fixed value, a Beta, a Beta cut off at the ends of a range, or a user's own distribution."""
    if f"{name}_value" in data:
        return data[f"{name}_value"]
    right, wrong = data[f"{name}_prior"][0], data[f"{name}_prior"][1]
    if f"{name}_range" not in data:
        return pm.Beta(name, right, wrong)

    own = table_of(data, name)

    def logp(value: Any, low: Any, high: Any) -> Any:
        if own:
            return tabulated(value, *own)
        return (right - 1) * pt.log(value) + (wrong - 1) * pt.log1p(-value)

    return pm.CustomDist(
        name,
        data[f"{name}_range"][0],
        data[f"{name}_range"][1],
        logp=logp,
        support_point=lambda rv, size, low, high: (low + high) / 2,
        default_transform=pm.distributions.transforms.Interval(bounds_fn=lambda *inputs: inputs[-2:]),
    )


def rates(data: Held, name: str) -> Any:
    """Several (T,), each fixed or a Beta stretched over a range; or one that `rate` can give."""
    if f"{name}_least" not in data:
        return rate(data, name)[None]
    if f"{name}_shapes" not in data:
        return data[f"{name}_least"]
    place = pm.Beta(f"{name}_place", data[f"{name}_shapes"][0], data[f"{name}_shapes"][1])
    return data[f"{name}_least"] + (place[None] @ data[f"{name}_reach"])[0]


def table_of(data: Held, name: str) -> tuple:
    """The arguments of `tabulated`, if there are any. A `logp` runs too late to add data to the model."""
    return (data[f"{name}_table"], data[f"{name}_support"]) if f"{name}_table" in data else ()


def tabulated(value: Any, table: Any, support: Any) -> Any:
    """The log density of a `Belief`: between its knots, that of the log odds is a straight line."""
    below, above = pt.log(value - support[0]), pt.log(support[1] - value)
    knots, heights, odds = table[0], table[1], below - above
    slopes = (heights[1:] - heights[:-1]) / (knots[1:] - knots[:-1])
    bends = ((slopes[1:] - slopes[:-1]) * pt.maximum(odds - knots[1:-1], 0)).sum()
    density = heights[0] + slopes[0] * (odds - knots[0]) + bends - below - above
    return pt.switch((support[0] < value) & (value < support[1]), density, -np.inf)


class Near(pm.distributions.transforms.Transform):
    """Two shares, as the second's distance from a centre, in units of a scale; the last two parameters.

    Many rows tie the prevalence to the error rates along a thin, curved ridge. On this scale it is round.
    """

    name, ndim_supp = "near", 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        start, reach = self._place(*inputs[-2:])
        low, high = value[..., 1] * reach, value[..., 0] * reach
        return (low + pt.log1mexp(-low) - pt.log1mexp(-high) - start)[..., None]

    def backward(self, value: Any, *inputs: Any) -> Any:
        start, reach = self._place(*inputs[-2:])
        x = start + value[..., 0]
        # Each share is worked out from its own end, where it may be tiny.
        shares = [pt.softplus(y) - pt.softplus(y - reach) + 1e-300 for y in (reach - x, x)]
        return pt.stack(shares, -1) / (shares[0] + shares[1])[..., None]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        start, reach = self._place(*inputs[-2:])
        x = start + value[..., 0]
        return pt.log(-pt.expm1(-reach) / reach) - pt.softplus(-x) - pt.softplus(x - reach)

    @staticmethod
    def _place(centre: Any, scale: Any) -> tuple[Any, Any]:
        """The centre and the whole range, in units of the scale. A centre outside it is drawn in."""
        below, above = pt.maximum(-centre, 0) / scale, pt.maximum(centre - 1, 0) / scale
        return pt.clip(centre, 0, 1) / scale - pt.log1p(below) + pt.log1p(above), 1 / scale

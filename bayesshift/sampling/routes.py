"""`sample`, and its two routes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesshift.errors import MAX_DRAWS, InputError
from bayesshift.sampling.diagnostics import CHAINS, DRAWS, Diagnostics
from bayesshift.sampling.population import explore

if TYPE_CHECKING:
    import xarray as xr

    from bayesshift.sampling.density import Data, Density

SIMPLEX = "_simplex__"  # how PyMC names the unconstrained form of shares
MOST_OTHERS = 40  # parameters with no rough draws to start from, beyond which NUTS is the better route
MOST_RETRIED = 60  # parameters; with more NUTS could take hours, so the diagnostics are left to speak


def sample(model: Any, *, draws: int = DRAWS, seed: int = 0, sampler: str | None = None) -> "xr.DataTree":
    """Draw from a PyMC model, such as one that `pymc_model` gave and you extended.

    A model with few parameters is drawn under its own log density, and nothing is compiled. NUTS takes
    larger ones, those on which that fails, and any with ``sampler="nuts"``.
    """
    from bayesshift.sampling import nuts
    from bayesshift.sampling.backend import pm
    from bayesshift.sampling.density import Density

    draws, rng = draw_count(draws), generator(seed)
    check_sampler(sampler)
    if not isinstance(model, pm.Model) or not model.free_RVs:
        raise InputError("sample takes a pm.Model that has parameters, such as the result of pymc_model().")
    if model.discrete_value_vars:
        raise InputError(f"{model.discrete_value_vars[0].name!r} is discrete; sum it out, or use pm.sample.")
    data = {shared.name: shared.get_value() for shared in model.data_vars}
    starts = {rv.name: rv.tag.starts for rv in model.free_RVs if hasattr(rv.tag, "starts")}
    if sampler is None and (found := quick(Density.of(model), data, starts, draws, rng)):
        tree = _tree(model, *found)
    else:
        tree = nuts.sample(
            lambda _: model, {}, structure=object(), draws=draws, seed=int(rng.integers(2**62))
        )
    import xarray as xr

    tree["constant_data"] = xr.Dataset({name: value for name, value in data.items() if not np.ndim(value)})
    return tree


def quick(
    density: "Density", data: "Data", starts: Mapping[str, np.ndarray], draws: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], Diagnostics] | None:
    """Every variable's draws, or None if NUTS is needed. `starts` holds rough draws (N, K) of any shares."""
    centre = density.start(data)
    if len(centre) - sum(shares.shape[1] - 1 for shares in starts.values()) > MOST_OTHERS:
        return None
    count = min(map(len, starts.values()), default=1_000)
    cloud, basis = centre + rng.standard_normal((count, len(centre))), np.eye(len(centre))
    for name, shares in starts.items():
        # PyMC centres the log shares, so one absent class moves them all. Ratios to the commonest stay.
        own, k, first = density.columns[name + SIMPLEX], shares.shape[1], shares.mean(0).argmax()
        others, logs = np.arange(k) != first, np.log(shares[:count])
        cloud[:, own], basis[own, own] = logs[:, others] - logs[:, [first]], (np.eye(k) - 1 / k)[others, :-1]
    points, found = explore(lambda points: density.logp(points @ basis, data), cloud, draws, rng)
    if len(centre) <= MOST_RETRIED and not (found.ess >= min(220, draws / 4) and found.r_hat < 1.05):
        return None
    return density.variables(points @ basis, data), found


def _tree(model: Any, variables: dict[str, np.ndarray], found: Diagnostics) -> "xr.DataTree":
    from arviz_base import from_dict

    return from_dict(
        {"posterior": {name: v.reshape(CHAINS, -1, *v.shape[1:]) for name, v in variables.items()}},
        coords={dim: list(labels) for dim, labels in model.coords.items() if labels is not None},
        dims={name: list(dims) for name, dims in model.named_vars_to_dims.items() if None not in dims},
        attrs={"posterior": {"route": found.route, "ess": found.ess, "r_hat": found.r_hat}},
    )


def check_sampler(sampler: Any) -> None:
    if sampler not in (None, "nuts"):
        raise InputError(f"sampler={sampler!r} is unknown; give 'nuts', or leave it out.")


def draw_count(draws: Any) -> int:
    if not (isinstance(draws, int | np.integer) and 100 <= draws <= MAX_DRAWS):
        raise InputError(f"draws={draws!r} must be a whole number from 100 to {MAX_DRAWS:,}.")
    return -(-int(draws) // CHAINS) * CHAINS


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed={seed!r} must be a whole number of 0 or more.") from None

"""`sample`, and its two routes."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logit

from bayesshift.errors import MAX_DRAWS, InputError
from bayesshift.sampling.diagnostics import CHAINS, DRAWS, Diagnostics, split_name
from bayesshift.sampling.population import explore

if TYPE_CHECKING:
    import xarray as xr

    from bayesshift.sampling.density import Data, Density

# How PyMC names a variable's unconstrained form, and how its values get there.
SCALES: dict[str, Callable] = {"": np.asarray, "_log__": np.log, "_logodds__": logit}
SIMPLEX = "_simplex__"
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
            lambda _: model,
            {},
            structure=object(),
            draws=draws,
            seed=int(rng.integers(2**62)),
            target_accept=0.95,
        )
    import xarray as xr

    tree["constant_data"] = xr.Dataset(
        {name: ([f"{name}_dim_{i}" for i in range(np.ndim(value))], value) for name, value in data.items()}
    )
    return tree


def quick(
    density: "Density", data: "Data", starts: Mapping[str, np.ndarray], draws: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], Diagnostics] | None:
    """Every variable's draws, or None if NUTS is needed. `starts` holds rough draws (N, ...) of any."""
    centre = density.start(data)
    count = min(map(len, starts.values()), default=1_000)
    cloud, basis, known = centre + rng.standard_normal((count, len(centre))), np.eye(len(centre)), 0
    for name, values in starts.items():
        for suffix, scale in SCALES.items():
            if own := density.columns.get(name + suffix):
                cloud[:, own], known = scale(values[:count]).reshape(count, -1), known + own.stop - own.start
        if own := density.columns.get(name + SIMPLEX):
            cloud[:, own], basis[own, own] = _log_ratios(values[:count])
            known += own.stop - own.start
    if len(centre) - known > MOST_OTHERS:
        return None
    cloud = np.clip(cloud, -600, 600)
    points, found = explore(lambda points: density.logp(points @ basis, data), cloud, draws, rng)
    if len(centre) <= MOST_RETRIED and not (found.ess >= min(220, draws / 4) and found.r_hat < 1.05):
        return None
    return density.variables(points @ basis, data), found


def unconstrained(starts: Mapping[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One of the rough draws of each variable, on each scale that PyMC might sample it on."""
    found: dict[str, np.ndarray] = {}
    with np.errstate(all="ignore"):
        for name, values in starts.items():
            one = values[rng.integers(len(values))]
            found |= {name + suffix: scale(one) for suffix, scale in SCALES.items()}
            found[name + SIMPLEX] = ((logs := np.log(np.atleast_1d(one))).T - logs.T.mean(0)).T[..., :-1]
    return found


def _log_ratios(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shares (N, ..., K) as log ratios to the commonest class, and the map from those to PyMC's scale.

    PyMC centres the log shares, so that one absent class would move them all.
    """
    k, columns, maps = shares.shape[-1], [], []
    for own in np.moveaxis(shares.reshape(len(shares), -1, k), 1, 0):
        others, logs = np.arange(k) != own.mean(0).argmax(), np.log(own + 1e-300)
        columns.append(logs[:, others] - logs[:, ~others])
        maps.append((np.eye(k) - 1 / k)[others, :-1])
    return np.hstack(columns), block_diag(*maps)


def _tree(model: Any, variables: dict[str, np.ndarray], found: Diagnostics) -> "xr.DataTree":
    from arviz_base import from_dict

    groups: dict[str, dict[str, np.ndarray]] = {}
    for name, values in variables.items():
        group, name = split_name(name)
        groups.setdefault(group, {})[name] = values.reshape(CHAINS, -1, *values.shape[1:])
    dims = {name: list(own) for name, own in model.named_vars_to_dims.items() if None not in own}
    coords = {dim: list(labels) for dim, labels in model.coords.items() if labels is not None}
    attrs = {"route": found.route, "ess": found.ess, "r_hat": found.r_hat}
    tree = from_dict(
        {"posterior": groups.pop("posterior")}, coords=coords, dims=dims, attrs={"posterior": attrs}
    )
    for group, terms in groups.items():  # a term lacks its variable's last dimension, if that is multivariate
        tree[group] = from_dict({"posterior": terms})["posterior"].to_dataset()
    return tree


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

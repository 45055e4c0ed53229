"""The one module that runs NUTS, by nutpie. A model is compiled once for each structure in a process."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesshift.sampling.diagnostics import CHAINS, Diagnostics

_KEPT = 16  # compiled models held at once
_STATISTICS = ["diverging", "energy", "logp", "n_steps", "step_size"]
_compiled: dict[Hashable, Any] = {}


def sample(
    build: Callable[[Mapping[str, Any]], Any],
    data: Mapping[str, ArrayLike],
    *,
    structure: Hashable,
    draws: int,
    seed: int,
    tune: int = 400,
    chains: int = CHAINS,
    start: Callable[[np.random.Generator], Mapping[str, ArrayLike]] | None = None,
    coords: Mapping[str, Any] | None = None,
    **settings: Any,
) -> xr.DataTree:
    """Draw from the model ``build(data)``, compiling it only if this structure is new.

    Parameters
    ----------
    build
        Returns a ``pm.Model`` that holds each entry of `data` as a ``pm.Data`` of that name. Any other
        number in the model is compiled in, and so must follow from `structure`.
    data
        Arrays by name. Lengths may change from call to call, unless they set a variable's shape.
    structure
        Names the model and everything that fixes its graph and its variables' shapes, such as
        ``("gaussian", n_classes, n_features)``.
    draws
        Draws over all chains, rounded up to a multiple of `chains`.
    seed, tune, chains
        The seed, the warm-up steps in each chain, and the number of chains.
    start
        Gives one chain's starting point: a value for each of ``model.value_vars``, by name, on the
        unconstrained scale. Without it, chains start around the initial point of the *first* data.
    coords
        Labels for the result's dimensions. Without them the labels are those first compiled.
    **settings
        Settings of ``nutpie.sample``, such as ``target_accept``.

    Returns
    -------
    xarray.DataTree
        The groups ``posterior`` and ``sample_stats``.
    """
    from bayesshift.sampling import backend  # noqa: F401, I001  (must come before nutpie loads PyMC)

    import nutpie
    import pytensor
    from rich.console import Console

    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    # nutpie casts new data to the compiled type, so integers must not share a model with floats.
    arrays = {name: np.asarray(value) for name, value in data.items()}
    key = (structure, tuple((name, array.dtype.kind, array.ndim) for name, array in sorted(arrays.items())))
    if key not in _compiled:
        if watched:
            console.print("Compiling the model, once in this process...")
        if len(_compiled) == _KEPT:
            del _compiled[next(iter(_compiled))]
        model = build(arrays)
        # Only the density is worth compiling, not the helpers that find shapes and starting points.
        with pytensor.config.change_flags(mode=pytensor.compile.Mode(linker="py", optimizer=None)):
            _compiled[key] = nutpie.compile_pymc_model(model), [value.name for value in model.value_vars]
    compiled, order = _compiled[key]

    used = {variable.name for variable in compiled.shared_var_keys}
    compiled = compiled.with_data(**{name: array for name, array in arrays.items() if name in used})
    if start is not None:

        def initial_point(chain_seed: int) -> np.ndarray:
            point = start(np.random.default_rng(chain_seed))
            return np.concatenate([np.ravel(point[name]) for name in order], dtype=float)

        compiled = replace(compiled, initial_point_func=initial_point)

    # A blocking call would swallow Ctrl-C and return half a sample as if it were whole.
    running = nutpie.sample(
        compiled,
        draws=-(-draws // chains),
        tune=tune,
        chains=chains,
        seed=seed,
        save_warmup=False,
        progress_bar=watched,
        blocking=False,
        **settings,
    )
    try:
        tree = running.wait()
    except KeyboardInterrupt:
        running.cancel()
        raise
    posterior = tree["posterior"].to_dataset()
    labels = {dim: values for dim, values in (coords or {}).items() if dim in posterior.dims}
    statistics = tree["sample_stats"].to_dataset()[_STATISTICS]
    return xr.DataTree.from_dict({"posterior": posterior.assign_coords(labels), "sample_stats": statistics})


def diagnose(tree: xr.DataTree, names: Iterable[str]) -> Diagnostics:
    """Summarise how well the chains of the posterior variables `names` mixed."""
    from arviz_stats.base import array_stats

    posterior = tree["posterior"]
    if "route" in posterior.attrs:  # the quick route's draws would fool ArviZ
        return Diagnostics(*(posterior.attrs[name] for name in ("route", "ess", "r_hat")))
    series = np.concatenate(
        [posterior[name].to_numpy().reshape(*posterior[name].shape[:2], -1) for name in names], axis=-1
    )
    series = series[..., np.ptp(series, axis=(0, 1)) > 0]  # a fixed quantity has nothing to mix
    divergences = 0
    if "sample_stats" in tree.children and "diverging" in tree["sample_stats"]:
        divergences = int(tree["sample_stats"]["diverging"].sum())
    if series.size == 0:
        return Diagnostics("NUTS", 1.0, np.inf, divergences)
    ess = array_stats.ess(series, chain_axis=0, draw_axis=1)
    r_hat = array_stats.rhat(series, chain_axis=0, draw_axis=1)
    return Diagnostics("NUTS", float(np.min(ess)), float(np.max(r_hat)), divergences)

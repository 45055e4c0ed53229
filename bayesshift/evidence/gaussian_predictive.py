"""Predictive draws and the pointwise log likelihood of Gaussian classes, for ArviZ. None of it is saved."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from bayesshift.errors import InputError
from bayesshift.evidence.gaussian import HELD, GaussianEvidence, ordered
from bayesshift.evidence.gaussian_fitted import FittedGaussians
from bayesshift.formulas.gaussian import Array, Gaussians
from bayesshift.io.names import match_labels
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table
from bayesshift.problem.draws import Draws, Variable, choose
from bayesshift.sampling.diagnostics import CHAINS


def labelled_rows(classes: np.ndarray, X: Any, y: Any) -> tuple[Table, np.ndarray]:
    """Open rows that the user gives again, and find their classes."""
    if X is None or y is None:
        raise InputError("The labelled rows are needed, since a saved model holds none; give both X and y.")
    table, columns = attach(X, y=y)
    codes = match_labels(table.frame([columns["y"]])[columns["y"]], classes)
    if not len(codes) or codes.min() < 0:
        raise InputError(f"{table.name} has no rows, or a blank label; give a class for every row.")
    return table, codes


def source_tree(
    evidence: FittedGaussians, classes: np.ndarray, inputs: Array, y: np.ndarray, weights: Array, draws: Draws
) -> xr.DataTree:
    """The tree of `GaussianModel.source_idata`, for rows (n, D) of classes `y`."""
    n_draws, units, names = len(draws), evidence.units, evidence.features.labels
    if n_draws * len(classes) * len(names) > HELD:
        raise InputError(f"Draws × classes × features is over {HELD:,}; ask for fewer draws.")
    rng = np.random.default_rng(draws.seed)
    kept = units.kept  # a constant has no density
    shown = np.sort(
        np.random.default_rng(0).permutation(len(y))[: max(HELD // (2 * n_draws * len(names)), 1)]
    )
    rows, places = units.standard(inputs[shown]), np.arange(n_draws)

    def posterior() -> Iterator[Gaussians]:
        return evidence.blocks(draws, n_draws)

    def log_density(block: Gaussians) -> Array:
        """Of each value, given its row's later ones. They add up to the row's, and ArviZ can pair them."""
        result = np.empty((len(block), *rows.shape))
        for k in range(len(classes)):
            own, root = y[shown] == k, block.roots[:, k % block.roots.shape[1]]
            white = (rows[own] - block.means[:, [k]]) @ root
            result[:, own] = np.log(root.diagonal(axis1=1, axis2=2))[:, None] - white**2 / 2
        return (result - np.log(np.sqrt(2 * np.pi) * units.scale[kept])) * weights[shown, None]

    def by_value(blocks: Iterator[Array]) -> xr.Dataset:
        values = np.concatenate(list(blocks))
        return _dataset({"features": Variable(values[places % len(values)], ("row", "feature"))}, cells)

    def replicates(blocks: Iterator[Gaussians]) -> xr.Dataset:
        return by_value(units.original(block.simulate(y[shown], rng))[..., kept] for block in blocks)

    coords = {"class": classes, "feature": names, "feature_bis": names}
    cells = {"row": shown, "feature": [names[j] for j in kept]}
    observed = xr.Dataset({"features": (("row", "feature"), inputs[shown][:, kept])}, cells)
    groups = {
        "prior": _dataset(evidence.prior_parameters(draws), coords),
        "posterior": _dataset(evidence.describe(posterior(), places), coords),
        "log_likelihood": by_value(map(log_density, posterior())),
        "prior_predictive": replicates(evidence.prior_draws(draws)),
        "posterior_predictive": replicates(posterior()),
        "observed_data": observed,
        "constant_data": xr.Dataset({"row_class": ("row", classes[y[shown]])}, {"row": shown}),
    }
    return xr.DataTree.from_dict(groups)


def target_rows(
    evidence: GaussianEvidence, classes: np.ndarray, draws: Draws, n_rows: Any, seed: int
) -> xr.Dataset:
    """The result of `GaussianModel.target_predictive`."""
    names = evidence.features.labels
    most = HELD // (len(draws) * max(len(names), len(classes)))
    if not (isinstance(n_rows, int | np.integer) and 1 <= n_rows <= most):
        raise InputError(
            f"rows={n_rows!r} must be a whole number from 1 to {most:,}; for more, adapt with fewer draws."
        )
    rng, order = np.random.default_rng(seed), ordered(draws)
    y = choose(np.log(draws.prevalence + 1e-300)[:, None].repeat(n_rows, axis=1), rng)
    values, done = np.empty((len(draws), n_rows, len(names))), 0
    distinct = sum(map(len, evidence.blocks(draws, len(draws))))
    for block in evidence.blocks(draws, len(draws)):
        # Where there are fewer parameter draws than prevalence draws, each serves several in turn.
        for first in range(done, len(draws), distinct):
            places = order[first : first + len(block)]
            part = Gaussians(block.means[: len(places)], block.roots[: len(places)])
            values[places] = evidence.units.original(part.simulate(y[places], rng))
        done += len(block)
    variables = {
        "features": Variable(values, ("row", "feature")),
        "row_class": Variable(classes[y], ("row",)),
    }
    return _dataset(variables, {"row": np.arange(n_rows), "feature": names}, draws.chains)


def _dataset(variables: dict[str, Variable], coords: dict[str, Any], chains: int = CHAINS) -> xr.Dataset:
    dataset = xr.Dataset(
        {
            name: (("chain", "draw", *v.dims), v.values.reshape(chains, -1, *v.values.shape[1:]))
            for name, v in variables.items()
        }
    )
    return dataset.assign_coords(
        {dim: coords.get(dim, np.arange(n)) for dim, n in dataset.sizes.items() if isinstance(dim, str)}
    )

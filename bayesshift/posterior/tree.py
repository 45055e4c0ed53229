"""The draws as an ArviZ DataTree."""

from typing import Any

import numpy as np
import xarray as xr

from bayesshift.evidence.base import Evidence
from bayesshift.problem.draws import COVARIATE, PRIOR, REAL, Draws, Variable
from bayesshift.problem.problem import Problem
from bayesshift.sampling.diagnostics import split_name

CLASS = ("class",)


def labelled(variable: Variable, chains: int, classes: np.ndarray, name: str | None = None) -> xr.DataArray:
    """Draws as a read-only array with dimensions (chain, draw, ...)."""
    values = variable.values.reshape(chains, -1, *variable.values.shape[1:])
    values.flags.writeable = False
    coords: dict[str, Any] = {
        "chain": np.arange(chains),
        "draw": np.arange(values.shape[1]),
        **(variable.coords or {}),
    }
    dims = ("chain", "draw", *(variable.dims or (f"{name}_dim_{i}" for i in range(values.ndim - 2))))
    coords = {dim: np.asarray(labels) for dim, labels in (coords | {"class": classes}).items() if dim in dims}
    return xr.DataArray(values, coords, dims, name)


def prior_prevalence(problem: Problem, draws: Draws) -> np.ndarray:
    """Draws (S, K) of the target's prevalence before its rows are seen, but given any history."""
    if PRIOR in draws.stored:
        return draws.stored[PRIOR].values
    return problem.prior_prevalence(len(draws), np.random.default_rng([draws.seed, 4]))


def build_tree(problem: Problem, evidence: Evidence, draws: Draws, attrs: dict[str, str]) -> xr.DataTree:
    posterior = {
        "target_prevalence": Variable(draws.prevalence, CLASS),
        "source_prevalence": Variable(draws.source_prevalence, CLASS),
    }
    if draws.batch is not None:
        posterior["batch_prevalence"] = Variable(draws.batch, CLASS)
    if not problem.drift.is_none:
        posterior["drift"] = Variable(draws.drift)
    rng = np.random.default_rng([draws.seed, 3])
    prior = {
        "target_prevalence": Variable(prior_prevalence(problem, draws), CLASS),
        "source_prevalence": Variable(rng.dirichlet(problem.source_alpha, len(draws)), CLASS),
    }
    groups = {"posterior": posterior, "prior": prior, "sample_stats": draws.sample_stats}
    for key, variable in draws.stored.items():
        group, name = split_name(key)
        if name[0] != "_":
            groups.setdefault(group, {})[name] = variable
    for name, term in groups.get("log_prior", {}).items():
        if not np.ptp(
            term.values
        ):  # a flat prior has no influence, but ArviZ cannot weigh draws that all tie
            groups["log_prior"][name] = Variable(term.values + 1e-9 * rng.random(term.values.shape))
    posterior |= evidence.parameters(draws)
    prior |= evidence.prior_parameters(draws)
    if "log_prior" in groups or draws.sample_stats:  # these draws are of a PyMC model
        prior |= _model_priors(problem, posterior.keys() - prior.keys(), len(draws), rng)
    classes = problem.source.classes
    datasets = {
        group: xr.Dataset(
            {name: labelled(v, draws.chains, classes, name) for name, v in variables.items()}, attrs=attrs
        )
        for group, variables in groups.items()
        if variables
    }
    return xr.DataTree.from_dict(datasets)


def _model_priors(problem: Problem, names: set[str], n: int, rng: np.random.Generator) -> dict[str, Variable]:
    """Draws of those of the model's parameters, in the form that their posterior draws have."""
    from bayesshift.inference.model import priors
    from bayesshift.parts.shift import class_drift

    drawn = priors(problem, names, n, rng)
    if problem.shift and "drift" in drawn:
        real = drawn[REAL] = 1.0 * (rng.random(n) < problem.shift.chance)
        drawn |= {"drift": real * class_drift(drawn["drift"]), COVARIATE: real * drawn[COVARIATE]}
    return {name: Variable(values) for name, values in drawn.items()}

"""From the trace of a PyMC sampler to `Draws`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.inference import routes
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.problem import Problem
from bayesshift.sampling.nuts import diagnose

NAMES = ("source_prevalence", "evidence_mean")  # fields of `Draws` that a trace may hold


def from_trace(problem: Problem, trace: Any, rng: np.random.Generator) -> Draws:
    """Keep what the trace holds, and draw the rest given its `target_prevalence`."""
    stored = variables_of(trace["posterior"])
    if "target_prevalence" not in stored or stored["target_prevalence"].values.shape[1:] != (
        problem.n_classes,
    ):
        raise InputError(
            "The trace has no target_prevalence for these classes; keep that variable when sampling."
        )
    diagnostics = diagnose(trace, ["target_prevalence"])
    if problem.target is None:
        prevalence = stored.pop("target_prevalence").values
        draws = routes.from_source(problem, len(prevalence), rng)
        draws = replace(draws, prevalence=prevalence, diagnostics=diagnostics)
    else:
        draws = routes.completed(problem, stored, diagnostics, rng)
        stored = draws.stored
    sampled: dict[str, Any] = {name: stored.pop(name).values for name in NAMES if name in stored}
    draws = replace(draws, **sampled)
    return replace(
        draws,
        deviation=problem.classes.standardised(draws.evidence_mean, draws.drift),
        chains=trace["posterior"].sizes["chain"],
        stored=stored,
        sample_stats=variables_of(trace["sample_stats"]) if "sample_stats" in trace.children else {},
    )


def variables_of(group: Any) -> dict[str, Variable]:
    variables = {}
    for name, array in group.data_vars.items():
        if not name.endswith("__") and array.dims[:2] == ("chain", "draw") and array.dtype.kind in "biuf":
            dims = tuple(array.dims[2:])
            coords = {dim: _plain(array[dim].to_numpy()) for dim in dims if dim in array.coords}
            variables[name] = Variable(array.to_numpy().reshape(-1, *array.shape[2:]), dims, coords)
    return variables


def _plain(labels: np.ndarray) -> np.ndarray:
    """Labels that netCDF can hold: numbers, times or text."""
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    return labels.astype(str) if labels.dtype == object else labels

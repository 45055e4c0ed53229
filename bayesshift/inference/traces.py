"""From the trace of a PyMC sampler to `Draws`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.inference import routes
from bayesshift.io.records import record
from bayesshift.problem.draws import Draws, variables_of
from bayesshift.problem.problem import Problem
from bayesshift.sampling.nuts import diagnose

NAMES = ("source_prevalence", "evidence_mean")  # fields of `Draws` that a trace may hold
POSED = "bayesshift_target"


@record
class Posed:
    """What a PyMC model was made for. The problem lacks its source, which the fitted model has."""

    problem: Problem
    method: str
    fingerprint: tuple[float, ...]  # of that source


def from_trace(problem: Problem, trace: Any, rng: np.random.Generator) -> Draws:
    """Keep what the trace holds, and draw the rest given its `target_prevalence`."""
    stored = variables_of(trace["posterior"])
    if "target_prevalence" not in stored or stored["target_prevalence"].values.shape[1:] != (
        problem.n_classes,
    ):
        raise InputError(
            "The trace has no target_prevalence for these classes; keep that variable when sampling."
        )
    if problem.audited and "audit_intercept" not in stored:
        raise InputError("The trace lacks audit_intercept; keep all the model's variables when sampling.")
    for group in {"log_prior", "log_likelihood"} & {*trace.children}:
        stored |= {f"_{group}:{name}": variable for name, variable in variables_of(trace[group]).items()}
    draws = routes.completed(problem, stored, diagnose(trace, ["target_prevalence"]), rng)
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

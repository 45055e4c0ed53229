"""A `Problem`'s PyMC model, and draws from it. The model is built once for each structure in a process."""

from threading import Lock
from typing import Any

import numpy as np

from bayesshift.inference.arrays import arrays, starts
from bayesshift.inference.traces import variables_of
from bayesshift.parts.held import fixed_shape
from bayesshift.parts.model import moments_model
from bayesshift.problem.problem import Problem
from bayesshift.sampling import nuts
from bayesshift.sampling.backend import pm
from bayesshift.sampling.density import Density
from bayesshift.sampling.diagnostics import Diagnostics
from bayesshift.sampling.routes import quick

PREVALENCE = "target_prevalence"
_densities: dict[tuple, Density] = {}
_building = Lock()


def whole_model(problem: Problem) -> Any:
    """With the source's prevalence, on which nothing else depends, and which `draw` therefore leaves out."""
    data = arrays(problem)
    with moments_model(data, problem.source.classes.tolist()) as model:
        source_prevalence(problem)
    model[PREVALENCE].tag.starts = starts(problem, data, np.random.default_rng(0))
    return model


def source_prevalence(problem: Problem) -> None:
    if problem.source.known_prevalence is None:
        share = pm.Dirichlet("source_prevalence", problem.source_alpha, dims="class")
        # A multinomial, written so that weighted rows may count as fractions.
        pm.Potential("source_counts", (problem.source.labels.counts * pm.math.log(share)).sum())


def draw(
    problem: Problem, n: int, rng: np.random.Generator, sampler: str | None
) -> tuple[dict[str, np.ndarray], Diagnostics]:
    """Draws (n, ...) of the model's variables."""
    data = arrays(problem)
    structure = tuple((name, fixed_shape(name, value)) for name, value in data.items())
    if sampler is None:
        with _building:
            if structure not in _densities:
                with pm.Model(model=None):  # never as a part of some model that the user has open
                    _densities[structure] = Density.of(moments_model(data))
        if found := quick(_densities[structure], data, {PREVALENCE: starts(problem, data, rng)}, n, rng):
            return found
    with pm.Model(model=None):
        trace = nuts.sample(
            moments_model,
            data,
            structure=structure,
            draws=n,
            seed=int(rng.integers(2**62)),
            target_accept=0.95,
        )
    variables = {name: variable.values for name, variable in variables_of(trace["posterior"]).items()}
    return variables, nuts.diagnose(trace, [PREVALENCE])

"""A `Problem`'s PyMC model, and draws from it. The model is built once for each structure in a process."""

from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from bayesshift.inference import strata
from bayesshift.inference.arrays import blocks
from bayesshift.inference.routes import completed
from bayesshift.parts.held import fixed_shape
from bayesshift.parts.model import build
from bayesshift.problem.draws import Draws, Variable, variables_of
from bayesshift.problem.problem import Problem
from bayesshift.sampling import nuts
from bayesshift.sampling.backend import pm
from bayesshift.sampling.density import Density, prior_draws
from bayesshift.sampling.diagnostics import Diagnostics
from bayesshift.sampling.routes import quick, unconstrained

STRATUM_DRAWS = 400_000  # strata times draws of what they share; with many strata that is all but known
_densities: dict[tuple, Density] = {}
_building = Lock()


def whole_model(problem: Problem) -> Any:
    """With the source's prevalence, on which nothing else depends, and which `draw` therefore leaves out."""
    data: dict[str, Any] = {}
    starts: dict[str, np.ndarray] = {}
    for arrays, rough in blocks(problem, np.random.default_rng(0)):
        data, starts = data | arrays, starts | rough
    if problem.source.known_prevalence is None:
        data |= {"source_prior": problem.source_alpha, "source_counts": problem.source.labels.counts}
        starts["source_prevalence"] = np.random.default_rng(0).dirichlet(data["source_counts"] + 1, 1_000)
    coords = {"class": problem.source.classes.tolist()}
    if problem.strata and problem.audited:
        coords["audited_stratum"] = problem.strata.names[problem.audited.strata].tolist()
    if problem.results and problem.results.names:
        coords["result"] = list(problem.results.names)
    model = build(data, coords)
    for name, values in starts.items():
        model[name].tag.starts = values
    return model


def priors(problem: Problem, names: set[str], n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draws (n, ...) from the priors of those of the model's parameters that are named."""
    with pm.Model(model=None):
        return {rv.name: prior_draws(rv, n, rng) for rv in whole_model(problem).free_RVs if rv.name in names}


def draw(problem: Problem, n: int, rng: np.random.Generator, sampler: str | None = None) -> Draws:
    """Blocks of the model that share no parameter are drawn one after the other."""
    if problem.strata:
        strata.check_cells(len(problem.strata.names), problem.n_classes, n)
    variables: dict[str, Variable] = {}
    found: list[Diagnostics] = []
    for data, starts in blocks(problem, rng):
        count = n
        if "stratum_counts" in data:
            count = min(max(STRATUM_DRAWS // len(data["stratum_counts"]) // 4 * 4, 1_000), n)
        drawn, diagnostics = draw_block(data, starts, count, rng, sampler)
        variables |= {name: Variable(values) for name, values in drawn.items()}
        found.append(diagnostics)
    worst = replace(
        found[0],
        ess=min(d.ess for d in found),
        r_hat=max(d.r_hat for d in found),
        divergences=sum(d.divergences for d in found),
    )
    return completed(problem, variables, worst, rng)


def draw_block(
    data: dict[str, np.ndarray],
    starts: dict[str, np.ndarray],
    n: int,
    rng: np.random.Generator,
    sampler: str | None,
) -> tuple[dict[str, np.ndarray], Diagnostics]:
    """Draws (n, ...) of the variables of the model that these arrays make."""
    structure: tuple = tuple((name, fixed_shape(name, value)) for name, value in data.items())
    with pm.Model(model=None):  # never as a part of some model that the user has open
        if sampler is None:
            with _building:
                if structure not in _densities:
                    _densities[structure] = Density.of(build(data))
            if found := quick(_densities[structure], data, starts, n, rng):
                return found
        seed = int(rng.integers(2**62))
        # A compiled model's results have the lengths that it was compiled with.
        structure += (len(data.get("stratum_counts", ())),)
        # Latent classes have other modes, in which a chain that started anywhere could stay.
        start = partial(unconstrained, starts) if "cell_results" in data else None
        trace = nuts.sample(
            build, data, structure=structure, draws=n, seed=seed, start=start, target_accept=0.95
        )
    variables = {name: variable.values for name, variable in variables_of(trace["posterior"]).items()}
    return variables, nuts.diagnose(trace, [name for name in starts if name in variables] or variables)

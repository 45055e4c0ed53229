"""From a `Problem` to `Draws`: what the PyMC model integrates out is drawn afterwards."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.em import maximise
from bayesshift.inference import strata
from bayesshift.inference.audits import rest_of_rows
from bayesshift.inference.class_means import ClassMeans, stream
from bayesshift.io.progress import track
from bayesshift.problem.clusters import correlated
from bayesshift.problem.draws import (
    COVARIATE,
    PRIOR,
    RATES,
    REAL,
    REST,
    ROW_DRAWS,
    Draws,
    Variable,
    choose,
    dirichlet,
)
from bayesshift.problem.drift import EDGES
from bayesshift.problem.problem import Problem
from bayesshift.sampling.diagnostics import CHAINS, Diagnostics, split_name

FEW_ROWS = 10  # up to here the mean of h is far from normal, and the exact likelihood is cheap
RATIO_DRAWS = 100
MOST_TERMS = 200  # of one variable in the log likelihood; more are added up
FORECAST = "forecast_centre", "forecast_variance", "forecast_chance"
# Steps on the way to other variables, which a posterior does not keep.
WORKINGS = (
    "overruled_prevalence",
    "column_effects",
    "cell_effects",
    "cell_worth",
    "audit_intercept",
    "audited_prevalence",
    "stratum_expected",
    "stratum_worth",
    "stratum_unlike",
)


def assemble(
    problem: Problem,
    prevalence: np.ndarray,
    batch: np.ndarray | None,
    means: np.ndarray,
    drift: np.ndarray,
    diagnostics: Diagnostics,
    rng: np.random.Generator,
) -> Draws:
    """Complete a route's draws with the source prevalence, which nothing else depends on."""
    source, n = problem.source, len(prevalence)
    if source.known_prevalence is None:
        source_prevalence = rng.dirichlet(problem.source_alpha + source.labels.counts, n)
    else:
        source_prevalence = np.tile(source.known_prevalence, (n, 1))
    deviation, seed = problem.classes.standardised(means, drift), int(rng.integers(2**62))
    return Draws(
        prevalence, batch, source_prevalence, means, deviation, drift, seed, CHAINS, diagnostics, {}, {}
    )


def from_source(problem: Problem, n: int, rng: np.random.Generator, known: np.ndarray | None = None) -> Draws:
    """Draws that use no target row: the prevalence is `known`, or comes from its prior."""
    scale = rng.choice(
        len(problem.drift.scales), n, p=problem.drift.weights[0] / problem.drift.weights[0].sum()
    )
    prevalence = (
        problem.prior_prevalence(n, rng) if known is None else np.broadcast_to(known, (n, known.shape[-1]))
    )
    found = Diagnostics("exact", n)
    if problem.is_exact and (seen := problem.results):
        rates = seen.rates.draw(n, rng)
        draws = assemble(problem, prevalence.copy(), None, rates @ seen.evidence, np.zeros(n), found, rng)
        return replace(draws, stored={RATES: Variable(rates)})
    start, means = stream(rng, False), ClassMeans.of(problem).draw(scale, rng)
    draws = assemble(problem, prevalence.copy(), None, means, problem.drift.scales[scale], found, rng)
    return replace(draws, stream=start)


def completed(
    problem: Problem, variables: dict[str, Variable], diagnostics: Diagnostics, rng: np.random.Generator
) -> Draws:
    """Given draws of the model's variables, draw all that it integrates out."""
    stored, drawn = dict(variables), {name: variable.values for name, variable in variables.items()}
    prevalence = stored.pop("target_prevalence").values
    prevalence, audits = prevalence / prevalence.sum(1, keepdims=True), problem.audited
    if audits:
        stored[REST] = Variable(rest := rest_of_rows(audits, drawn, rng), ("audited", "band", "class"))
        counted = (audits.known + rest).sum(2)
        counted /= counted.sum(2, keepdims=True)
        # The rows are a sample of their population, which leans to the other strata if they are few.
        leaning = problem.concentrations().mean(0) if not problem.strata else 2 * drawn["audited_prevalence"]
        populations = dirichlet(audits.size[:, None] * counted + leaning, rng)
        if audits.between is not None:
            populations, counted = map(correlated, (populations, counted), audits.between)
    if problem.target is None:
        draws = from_source(problem, len(prevalence), rng, prevalence)
    elif problem.is_exact and RATES in drawn:
        draws = _with_results(problem, prevalence, drawn[RATES], rng)
    elif problem.row_ratios is not None:
        draws = _with_rows(problem, prevalence, rng)
    elif audits and not problem.strata:
        draws = _with_moments(problem, populations[:, 0], counted[:, 0], stored, rng)
    else:
        prevalence = drawn.get("overruled_prevalence", prevalence)
        draws = _with_moments(problem, prevalence, prevalence if audits else None, stored, rng)
    if problem.strata:
        both = np.empty((2, len(draws), len(problem.strata.names), problem.n_classes))
        if "stratum_worth" in drawn or "cell_worth" in drawn:
            both[0], both[1] = strata.by_stratum(problem, draws, drawn, rng)
        if audits:
            both[0][:, audits.strata], both[1][:, audits.strata] = populations, counted
        draws = strata.with_strata(problem, draws, *both)
    return replace(draws, diagnostics=diagnostics, stored=draws.stored | _kept(stored, len(draws)))


def _kept(stored: dict[str, Variable], n: int) -> dict[str, Variable]:
    """What a posterior keeps, with n draws of each."""
    kept = {}
    for name, variable in stored.items():
        values = variable.values
        if split_name(name)[0] != "posterior" and values[0].size > MOST_TERMS:
            values = values.reshape(len(values), -1).sum(1)
        if name not in WORKINGS:
            kept[name] = replace(
                variable, values=values[np.arange(n) % len(values)] if len(values) < n else values
            )
    return kept


def _with_moments(
    problem: Problem,
    prevalence: np.ndarray,
    batch: np.ndarray | None,
    stored: dict[str, Variable],
    rng: np.random.Generator,
) -> Draws:
    """Draw the kind of shift, into `stored`; the batch's share, if not given; and the class means."""
    from bayesshift.parts.prevalence import draw as prior_draws
    from bayesshift.parts.shift import class_drift

    target, scale = problem.target, np.zeros(len(prevalence), int)
    assert target is not None
    if problem.shift is not None:
        # A user's trace may hold the prevalence alone.
        usual = {
            "chance_of_real_shift": problem.shift.chance,
            "drift": problem.shift.drift,
            "chance_of_class_drift": 0,
        }
        chance, drift, drifted = (
            stored.pop(name).values if name in stored else usual[name] for name in usual
        )
        real = rng.random(len(scale)) < chance
        scale, stored[REAL] = real * EDGES.searchsorted(class_drift(drift)), Variable(real * 1.0)
        if COVARIATE in stored:
            stored[COVARIATE] = Variable(
                stored[COVARIATE].values * real * (rng.random(len(scale)) >= drifted)
            )
    if all(name in stored for name in FORECAST):
        centre, variance, chance = (stored.pop(name).values for name in FORECAST)
        stored[PRIOR] = Variable(prior_draws(problem.concentrations(), centre, variance, chance, rng))
    class_means, share = ClassMeans.of(problem), batch
    if share is None:
        share = class_means.batch_share(prevalence, scale, target.mean[0], rng)
        batch = class_means.size * share + target.audit_counts[0]
        batch /= batch.sum(1, keepdims=True)
    start, means = stream(rng, True), class_means.draw(scale, rng, (share, target.mean[0]))
    draws = assemble(problem, prevalence, batch, means, problem.drift.scales[scale], Diagnostics("", 0), rng)
    return replace(draws, stream=start)


def _with_results(
    problem: Problem, prevalence: np.ndarray, rates: np.ndarray, rng: np.random.Generator
) -> Draws:
    """Each row's class, given its result."""
    seen, joint = problem.results, prevalence[:, None] * rates.mT + 1e-300
    assert seen is not None and problem.target is not None
    rows = np.ceil(seen.results).astype(np.int64)
    classes = rng.multinomial(rows, joint / joint.sum(2, keepdims=True))
    counts = seen.results / np.maximum(rows, 1) @ classes + problem.target.audit_counts[0]
    batch, none = counts / counts.sum(1, keepdims=True), np.zeros(len(rates))
    return assemble(problem, prevalence, batch, rates @ seen.evidence, none, Diagnostics("", 0), rng)


def _with_rows(problem: Problem, prevalence: np.ndarray, rng: np.random.Generator) -> Draws:
    """Each of a few rows' classes, under one draw of their ratios."""
    ratios, summary = problem.row_ratios, problem.summary
    assert ratios is not None and summary is not None
    ratios = ratios[:, : summary.rows]
    picked = choose(np.log(ratios @ prevalence.T + 1e-300).sum(1).T, rng)
    classes = choose(np.log(ratios[picked] * prevalence[:, None] + 1e-300), rng)
    draws = from_source(problem, len(prevalence), rng, prevalence)
    return replace(draws, batch=np.eye(problem.n_classes)[classes].mean(1))


def row_ratios(problem: Problem, evidence: Evidence, scores: np.ndarray) -> np.ndarray:
    """Draws (R, FEW_ROWS, K) of a few rows' likelihood ratios. Rows of ones make up their number."""
    rng = np.random.default_rng(0)
    draws = from_source(problem, ROW_DRAWS, rng)
    log_ratio = evidence.row_sampler(draws)(scores) + drift_offset(problem, draws)[:, None]
    ratios, shares = reweight(log_ratio, np.ones(problem.n_classes)), draws.prevalence
    chance = (ratios @ shares.T + 1e-25).prod(1)
    # Ratios hold only up to a constant, so the rows are not let to choose among the draws.
    ratios /= chance.mean(1)[:, None, None] ** (1 / len(scores))
    order = np.argsort(chance @ shares[:, -1] / chance.sum(1))  # evenly along the answer that each would give
    ratios = ratios[order[ROW_DRAWS // RATIO_DRAWS // 2 :: ROW_DRAWS // RATIO_DRAWS]]
    return np.pad(ratios, ((0, 0), (0, FEW_ROWS - len(scores)), (0, 0)), constant_values=1)


def drift_offset(problem: Problem, draws: Draws) -> np.ndarray:
    """What drift adds to the log ratios in each draw, (S, K).

    A class that moves δ standard deviations away from the others loses δ · Δ / 2 in log density at the
    boundary, where Δ is the spread of its log odds.
    """
    labels, log_ratio = problem.source.labels, problem.source.log_ratio
    spread = []
    for k, rows in enumerate(labels.members):
        rows = rows[:: -(-len(rows) // 2_000)]
        lead = log_ratio[rows, k] - np.delete(log_ratio[rows], k, axis=1).max(1)
        spread.append(min(np.sqrt(np.cov(lead, aweights=labels.weights[rows], bias=True)), 6))
    squared = draws.drift[:, None] ** 2
    return (
        -draws.deviation
        * squared
        / np.sqrt(squared + 1 / problem.classes.size + 1e-300)
        * np.array(spread)
        / 2
    )


def from_em(
    problem: Problem,
    evidence: Evidence,
    scores: np.ndarray,
    weights: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> Draws:
    """EM once for each draw of the class parameters, on a Bayesian bootstrap of the target's rows."""
    if problem.alpha is not None and problem.alpha.min() < 1:
        raise InputError(
            "EM has no maximum under a prior with counts below 1; raise them, or use method='moments'."
        )
    draws = from_source(problem, n, rng)
    prevalence, batch, stuck = np.empty_like(draws.prevalence), np.empty_like(draws.prevalence), 0
    weights, uniform = weights * weights.sum() / (weights @ weights), np.ones(problem.n_classes)
    for s, log_ratio in enumerate(track(_each_draw(evidence, draws, scores), "EM", n)):
        ratio = reweight(log_ratio, uniform) + 1e-300
        fit = maximise(ratio, weights * rng.standard_exponential(len(ratio)), problem.alpha, tol=1e-6)
        prevalence[s], stuck = fit.prevalence, stuck + (not fit.converged)
        classes = choose(np.log(ratio * fit.prevalence + 1e-300), rng)
        batch[s] = np.bincount(classes, weights, problem.n_classes) / weights.sum()
    return replace(
        draws, prevalence=prevalence, batch=batch, diagnostics=Diagnostics("EM", n, divergences=stuck)
    )


def _each_draw(evidence: Evidence, draws: Draws, scores: np.ndarray) -> Iterator[np.ndarray]:
    """Log ratios (n, K) under each draw in turn, made a block of draws at a time."""
    step = int(np.clip(20_000_000 // (len(scores) * draws.prevalence.shape[1]), 1, ROW_DRAWS))
    for start in range(0, len(draws), step):
        block = replace(draws.take(slice(start, start + step)), seed=draws.seed + start)
        sampler = evidence.row_sampler(block)
        log_ratio = np.concatenate(
            [sampler(scores[i : i + 4_096]) for i in range(0, len(scores), 4_096)], axis=1
        )
        yield from np.broadcast_to(log_ratio, (len(block), *log_ratio.shape[1:]))

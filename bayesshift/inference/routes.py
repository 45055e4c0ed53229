"""From a `Problem` to `Draws`: what the PyMC model integrates out is drawn afterwards."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.em import maximise
from bayesshift.inference.likelihood import Likelihood
from bayesshift.io.progress import track
from bayesshift.problem.draws import COVARIATE, PRIOR, REAL, ROW_DRAWS, Draws, Variable, choose, dirichlet
from bayesshift.problem.drift import EDGES
from bayesshift.problem.moments import TargetMoments
from bayesshift.problem.problem import Problem
from bayesshift.sampling.diagnostics import CHAINS, Diagnostics

FEW_ROWS = 10  # up to here the mean of h is far from normal, and the exact likelihood is cheap
FORECAST = "forecast_centre", "forecast_variance", "forecast_chance"
FEW_ROWS_ROUTE = "the exact mixture likelihood"


def likelihood_of(problem: Problem) -> tuple[Likelihood, np.ndarray]:
    """The likelihood, and the log weight (G,) of each drift scale once the audits are seen."""
    shape = problem.classes.mean.shape
    target = problem.target or TargetMoments.unaudited(np.zeros((1, shape[1])), np.ones(1), shape[0])
    likelihood = Likelihood.of(problem.classes, target, problem.drift.scales)
    return likelihood, np.log(problem.drift.weights[0] + 1e-300) + likelihood.log_audit[0]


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
    likelihood, log_drift = likelihood_of(problem)
    row = choose(np.tile(log_drift, (n, 1)), rng)
    prevalence = problem.prior_prevalence(n, rng) if known is None else np.tile(known, (n, 1))
    means = likelihood.class_means(row, rng)
    return assemble(problem, prevalence, None, means, problem.drift.scales[row], Diagnostics("exact", n), rng)


def from_moments(problem: Problem, n: int, rng: np.random.Generator, sampler: str | None = None) -> Draws:
    from bayesshift.inference.model import draw

    variables, diagnostics = draw(problem, n, rng, sampler)
    return completed(
        problem, {name: Variable(values) for name, values in variables.items()}, diagnostics, rng
    )


def population_and_batch(
    share: np.ndarray,
    size: np.ndarray | float,
    audits: np.ndarray,
    alpha: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    counts = size * share + audits
    return dirichlet(alpha + counts, rng), counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300)


def log_marginal(alpha: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The log chance of class counts (..., K) under Dirichlet priors (J, K), up to a constant: (..., J)."""
    after = alpha + counts[..., None, :]
    return (gammaln(after) - gammaln(alpha)).sum(-1) + gammaln(alpha.sum(1)) - gammaln(after.sum(-1))


def completed(
    problem: Problem, variables: dict[str, Variable], diagnostics: Diagnostics, rng: np.random.Generator
) -> Draws:
    """Given draws of the model's variables, draw the kind of shift, the batch share and the class means."""
    from bayesshift.parts.prevalence import draw as prior_draws
    from bayesshift.parts.shift import class_drift

    target, stored = problem.target, dict(variables)
    assert target is not None
    prevalence = stored.pop("target_prevalence").values
    prevalence, row = prevalence / prevalence.sum(1, keepdims=True), np.zeros(len(prevalence), int)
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
        real = rng.random(len(row)) < chance
        row, stored[REAL] = real * EDGES.searchsorted(class_drift(drift)), Variable(real * 1.0)
        if COVARIATE in stored:
            stored[COVARIATE] = Variable(stored[COVARIATE].values * real * (rng.random(len(row)) >= drifted))
    if all(name in stored for name in FORECAST):
        centre, variance, chance = (stored.pop(name).values for name in FORECAST)
        stored[PRIOR] = Variable(prior_draws(problem.concentrations(), centre, variance, chance, rng))
    likelihood = likelihood_of(problem)[0]
    share = likelihood.batch_share(prevalence, row, target.mean[0], rng)
    batch = population_and_batch(share, target.size[0], target.audit_counts[0], np.ones(1), rng)[1]
    means = likelihood.class_means(row, rng, (share, target.mean[0]))
    return replace(
        assemble(problem, prevalence, batch, means, problem.drift.scales[row], diagnostics, rng),
        stored=stored,
    )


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


def from_few_rows(
    problem: Problem, evidence: Evidence, scores: np.ndarray, n: int, rng: np.random.Generator
) -> Draws:
    """The exact mixture likelihood: Gibbs sampling of the rows' classes, in one chain for each draw."""
    draws, alpha = from_source(problem, n, rng), problem.concentrations()
    log_ratio = evidence.row_sampler(draws)(scores)
    log_ratio = log_ratio[np.arange(n) * len(log_ratio) // n] + drift_offset(problem, draws)[:, None]
    flags, prior = np.eye(problem.n_classes), rng.integers(len(alpha), size=n)
    member = np.zeros((len(scores), n, problem.n_classes))
    counts = member.sum(0)
    for _ in range(4 + len(scores)):
        for i in range(len(scores)):
            counts -= member[i]
            member[i] = flags[choose(log_ratio[:, i] + np.log(alpha[prior] + counts), rng)]
            counts += member[i]
        prior = choose(log_marginal(alpha, counts), rng)
    prevalence = dirichlet(alpha[prior] + counts, rng)
    return replace(
        draws, prevalence=prevalence, batch=counts / len(scores), diagnostics=Diagnostics(FEW_ROWS_ROUTE, n)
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

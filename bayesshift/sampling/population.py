"""The quick route: a population of points, weighed or moved under the model's own log density."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayesshift.io.progress import track
from bayesshift.sampling.diagnostics import Diagnostics, judge
from bayesshift.sampling.proposal import Proposal

type LogDensity = Callable[[np.ndarray], np.ndarray]
type Found = tuple[np.ndarray, Diagnostics]

ROUND, ROUNDS = 1_000, 10  # points in each round of fitting the proposal, and the most rounds
MOST_WEIGHED = 14  # dimensions, beyond which weights are seldom even enough
LEAST_EFFICIENCY = 0.05
CHAINS, FIRST_STAGE, MOST_STEPS = 200, 12, 250


def explore(logp: LogDensity, cloud: np.ndarray, draws: int, rng: np.random.Generator) -> Found:
    """Draws from `logp`, given a `cloud` (N, D) that covers it roughly."""
    proposal = Proposal.fit(cloud, np.full(len(cloud), 1 / len(cloud)), len(cloud))
    if cloud.shape[1] <= MOST_WEIGHED:
        proposal, efficiency = _fit(logp, proposal, rng)
        if efficiency > LEAST_EFFICIENCY and (found := _weigh(logp, proposal, efficiency, draws, rng)):
            return found
    return _move(logp, proposal, draws, rng)


def _size(weights: np.ndarray) -> float:
    return float(1 / (weights @ weights))


def _fit(logp: LogDensity, proposal: Proposal, rng: np.random.Generator) -> tuple[Proposal, float]:
    """Fit the proposal to its own weighted points, until that no longer pays."""
    n, best = ROUND + 200 * max(len(proposal.centre) - 4, 0), 0.0
    for _ in range(ROUNDS):
        points, log_q = proposal.draw(n, rng)
        log_weight = np.maximum(logp(points) - log_q, -1e30)
        efficiency = _size(softmax(log_weight)) / n
        # Flatten the weights, so that a few lucky points cannot shrink the proposal onto themselves.
        while _size(weights := softmax(log_weight)) < n / 10:
            log_weight *= 0.7
        proposal = Proposal.fit(points, weights, _size(weights))
        if efficiency > 0.2 or 2 * LEAST_EFFICIENCY < efficiency < 1.3 * best:
            break
        best = max(best, efficiency)
    return proposal, efficiency


def _weigh(
    logp: LogDensity, proposal: Proposal, efficiency: float, draws: int, rng: np.random.Generator
) -> Found | None:
    """Importance sampling, until the points are worth half the draws; None if they never come near."""
    wanted, size = max(draws / 2, 400), 0.0
    points, log_weight = np.empty((0, len(proposal.centre))), np.empty(0)
    while size < wanted and len(points) < wanted / (2 * LEAST_EFFICIENCY):
        more, log_q = proposal.draw(int((1.15 * wanted - size) / max(efficiency, 0.35)), rng)
        points, log_weight = np.vstack([points, more]), np.append(log_weight, logp(more) - log_q)
        size = _size(weights := softmax(log_weight))
        efficiency = size / len(points)
    if not size >= wanted / 3:
        return None
    picked = weights.cumsum()[:-1].searchsorted((rng.permutation(draws) + rng.random()) / draws)
    # Resampled draws would fool the usual diagnostics, so this is the weights' own effective number.
    return points[picked], Diagnostics("importance sampling", 1 / (1 / size + 1 / draws))


def _move(logp: LogDensity, proposal: Proposal, draws: int, rng: np.random.Generator) -> Found:
    """Metropolis chains, in ever longer stages. Each stage's proposal is fitted to the one before."""
    points, kept = proposal.draw(CHAINS, rng)[0], -(-draws // CHAINS)
    current, size, steps = logp(points), 0.5, 0
    while True:
        trace = np.empty((max(FIRST_STAGE, steps // 2, kept * (steps > 0)), *points.shape))
        for step in track(range(len(trace)), "Sampling", len(trace)):
            white, log_q = proposal.whiten(points)
            moved, moved_q = proposal.step(
                white, np.minimum(size * rng.lognormal(0, 0.6, (CHAINS, 1)), 1), rng
            )
            then = logp(moved)
            with np.errstate(invalid="ignore"):
                accept = current - log_q - (then - moved_q) < rng.standard_exponential(CHAINS)
            trace[step] = points = np.where(accept[:, None], moved, points)
            current, size = np.where(accept, then, current), min(size * np.exp(accept.mean() - 0.28), 1.1)
        steps += len(trace)
        ess, r_hat = judge(trace.transpose(1, 0, 2))
        if steps > FIRST_STAGE and ((ess >= 3.5 * CHAINS and r_hat < 1.01) or steps >= MOST_STEPS):
            break
        late = trace[len(trace) // 2 :: -(-len(trace) // 20)]
        if (stuck := (trace[0] == trace[-1]).all(1)).mean() < 0.5:  # these start again from the others
            others = rng.choice(np.flatnonzero(~stuck), stuck.sum())
            points[stuck], current[stuck], late = points[others], current[others], late[:, ~stuck]
        late = late.reshape(-1, trace.shape[2])
        proposal = Proposal.fit(late, np.full(len(late), 1 / len(late)), len(late) / 2)
    thinned = trace[np.linspace(0, len(trace) - 1, kept).round().astype(int)].transpose(1, 0, 2)
    return thinned.reshape(-1, trace.shape[2])[:draws], Diagnostics("Markov chains", min(ess, draws), r_hat)

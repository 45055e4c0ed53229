"""What the models of pools and of latent classes share: the prevalence is drawn straight from the counts."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import helmert

from bayesshift.errors import InputError
from bayesshift.evidence.rates import Rate
from bayesshift.inference import routes, strata
from bayesshift.inference.arrays import STARTS, Arrays
from bayesshift.inference.model import draw_block
from bayesshift.problem.belief import Belief
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem
from bayesshift.sampling.diagnostics import Diagnostics
from bayesshift.sampling.routes import MOST_RETRIED


def population_arrays(prior: Prior, classes: np.ndarray, positive: int | None, count: int) -> Arrays:
    """Of `parts.populations`."""
    alpha, belief = prior.concentration("target_prevalence", classes, positive), prior.target_prevalence
    data = {"target_prior": np.ones((1, len(classes))) if alpha is None else alpha[None]}
    if isinstance(belief, Belief) and belief.table is not None and count == 1:
        belief = belief if positive else belief.mirrored()
        return data | {"target_table": np.array(belief.table), "target_support": np.array(belief.support)}
    if isinstance(belief, Belief) and belief.table is not None:
        raise InputError(
            "Each stratum has the prior target_prevalence here, so give it as a Beta or as counts."
        )
    if count > 1 and alpha is not None:
        return {"population_prior": np.tile(alpha, (count, 1))}
    return data | ({"population_zeros": np.zeros((count, len(classes) - 1))} if count > 1 else {})


def population_starts(data: Arrays, shares: np.ndarray, rng: np.random.Generator) -> Arrays:
    """From rough shares (N, T, K)."""
    if "population_zeros" not in data:
        return {"population_shares": shares} if shares.shape[1] > 1 else {"target_prevalence": shares[:, 0]}
    level = np.exp(np.log(shares).mean(1) + rng.normal(0, shares.shape[1] ** -0.5, shares[:, 0].shape))
    return {
        "population_odds": np.log(shares) @ helmert(shares.shape[2]).T,
        "population_level": level / level.sum(1, keepdims=True),
        "population_spread": rng.lognormal(0, 0.5, len(shares)),
    }


def rate_arrays(name: str, rates: list[Rate], rng: np.random.Generator) -> tuple[Arrays, Arrays, np.ndarray]:
    """The arrays of `proportions.rates`, their starts, and draws (N, T) of the rates from their priors."""
    shape = np.array([(rate.a + rate.right, rate.b + rate.wrong) for rate in rates], float)
    low, high = np.array([(0, 1) if rate.belief else (rate.low, rate.high) for rate in rates], float).T
    drawn, free = rng.beta(shape[:, 0], shape[:, 1], (STARTS, len(rates))).clip(1e-9, 1 - 1e-9), high > low
    data = {f"{name}_least": low}
    if not free.any():
        return data, {}, low + 0 * drawn
    data |= {f"{name}_shapes": shape[free].T, f"{name}_reach": np.diag(high - low)[free]}
    return data, {f"{name}_place": drawn[:, free]}, low + (high - low) * drawn


def sample(
    data: Arrays, starts: Arrays, n: int, rng: np.random.Generator, sampler: str | None = None
) -> tuple[Arrays, Diagnostics]:
    many = sum(values[0].size for values in starts.values()) > MOST_RETRIED
    data = {name: np.asarray(value, float) for name, value in data.items()}
    return draw_block(data, starts, n, rng, "nuts" if many else sampler)


def completed(
    problem: Problem, shares: np.ndarray, batch: np.ndarray, stored: dict[str, Variable], *rest: Any
) -> Draws:
    """From each stratum's shares (S, T, K). `rest` is the diagnostics and a generator."""
    means = np.broadcast_to(problem.classes.mean, (len(shares), *problem.classes.mean.shape))
    draws = routes.assemble(problem, shares[:, 0], batch[:, 0], means, np.zeros(len(shares)), *rest)
    draws = replace(draws, stored=stored)
    return strata.with_strata(problem, draws, shares, batch) if problem.strata else draws

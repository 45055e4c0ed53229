"""The risk where costs are known only for the target's rows, whose classes are not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from bayesshift.decisions.policies import Rules
from bayesshift.decisions.pricing import Pricing
from bayesshift.decisions.rates import BLOCKS, Rates
from bayesshift.decisions.risk import Crowd, Plan, Risk
from bayesshift.decisions.rows import Corrector
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.em import maximise
from bayesshift.problem.draws import Draws

MOST_BANDS, BAND_ROWS = 10, 100
FIT_ROWS = 5_000  # of each band
REPLICATES = 10
LEVEL = 0.005


@dataclass(frozen=True)
class PricedRows:
    log_ratio: np.ndarray  # (n, K)
    table: np.ndarray  # (K, A) or (n, K, A)
    weights: np.ndarray  # (n,): their mean is 1
    chosen: bool  # whether they are some part of the target, and not a fair sample of it


def row_risk(
    rates: Rates, corrector: Corrector, rules: Rules, pricing: Pricing, rows: PricedRows, draws: Draws
) -> Risk:
    """Σ_k π_k · (the mean cost in class k).

    The rows say what each score costs, and the source which scores each class has.
    """
    p, (n, n_classes) = corrector.plug_in(rows.log_ratio), rows.log_ratio.shape
    choices = rules.choices(p, rows.log_ratio, rows.table)
    plan, positions = Plan.of(pricing, rows.table, choices, Crowd(choices, np.ones(n))), np.arange(n)
    rng, nearby = np.random.default_rng([draws.seed, 5]), _smoother(rows)
    by_class = rates.means(lambda k, own: nearby(plan.cost(k, positions), rates.log_ratio[own]))

    band, tilts = _tilts(rows, rng)
    totals = np.array([np.einsum("nk,nk->n", p, tilt[band]) for tilt in tilts])
    blocks, noise = rng.permutation(n) % BLOCKS, rng.standard_exponential((len(draws), BLOCKS)) - 1
    for k in range(n_classes):
        cost, shares = plan.cost(k, positions), rows.weights * p[:, k] * tilts[:, band, k] / totals + 1e-300
        shares /= shares.sum(1, keepdims=True)
        means = shares @ cost
        by_class[:, k] += means[np.arange(len(draws)) % len(tilts)] - (
            by_class[:, k].mean(0) if rows.chosen else means[0]
        )
        # The rows' costs are a sample too: a Bayesian bootstrap, to first order, of random blocks of them.
        adder = csr_array((shares[0], (blocks, positions)), (BLOCKS, n))
        by_class[:, k] += noise @ (adder @ (cost - nearby(cost, rows.log_ratio)))

    prevalence = draws.prevalence
    if rows.chosen:  # their own shares, which move as the prevalence does
        prevalence = prevalence * (rows.weights @ p / (prevalence.mean(0) + 1e-300))
        prevalence /= prevalence.sum(1, keepdims=True)
    return Risk(plan.policies, np.einsum("sk,skp->sp", prevalence, by_class), by_class)


def _smoother(rows: PricedRows) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function that averages values (n, F) over the rows that score most like each of some log ratios."""

    def key(log_ratio: np.ndarray) -> np.ndarray:
        if log_ratio.shape[1] == 2:
            return np.diff(log_ratio)[:, 0].round(9)
        return (log_ratio.argmax(1) + reweight(log_ratio, np.ones(log_ratio.shape[1])).max(1) / 2).round(9)

    own = key(rows.log_ratio)
    order, n = own.argsort(), len(own)
    own, weights = own[order], rows.weights[order, None] + 1e-6

    def nearby(values: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
        first, last = (own.searchsorted(key(log_ratio), side) for side in ("left", "right"))
        reach = np.maximum((int(n**0.4) + 2 - (last - first)) // 2, 0)
        first, last = np.maximum(first - reach, 0), np.minimum(last + reach, n)
        sums = np.pad(np.hstack([weights * values[order], weights]).cumsum(0), ((1, 0), (0, 0)))
        sums = sums[last] - sums[first]
        return sums[:, :-1] / sums[:, -1:]

    return nearby


def _tilts(rows: PricedRows, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row's band of cost (n,), and factors (R, B, K) on the probabilities there, to be used in turn.

    Where costs and scores go together, either the cost follows the score and says no more of the class, or
    it follows the class and each band has a prevalence of its own. Unlabelled rows cannot tell which, so
    half the draws take each reading.
    """
    n, k = rows.log_ratio.shape
    count, none = min(n // BAND_ROWS, MOST_BANDS), (np.zeros(n, int), np.ones((1, 1, k)))
    if rows.table.ndim == 2 or count < 2:
        return none
    size = np.abs(rows.table).sum((1, 2))
    edges = np.unique(np.quantile(size, np.arange(1, count) / count))
    band = np.unique(edges.searchsorted(size), return_inverse=True)[1]
    ratio = reweight(rows.log_ratio, np.ones(k)) + 1e-12
    members = [rng.permutation(np.flatnonzero(band == b))[:FIT_ROWS] for b in range(band.max() + 1)]

    def fit(own: np.ndarray, noise: np.ndarray | float = 1.0) -> np.ndarray:
        return maximise(ratio[own], (rows.weights[own] + 1e-12) * noise, np.full(k, 1.1), tol=1e-5).prevalence

    whole = fit(np.concatenate(members))
    gain = sum(np.log(ratio[own] @ fit(own) / (ratio[own] @ whole)).sum() for own in members)
    if len(members) < 2 or chdtrc((len(members) - 1) * (k - 1), 2 * max(gain, 0)) > LEVEL:
        return none
    tilts = np.ones((2 * REPLICATES, len(members), k))
    for tilt in tilts[1::2]:
        tilt[:] = [fit(own, rng.standard_exponential(len(own))) / whole for own in members]
    return band, tilts

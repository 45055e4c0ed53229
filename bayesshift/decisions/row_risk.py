"""The risk where costs are known only for the target's rows, whose classes are not."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from bayesshift.decisions.policies import choices, policy_costs
from bayesshift.decisions.rates import BLOCKS
from bayesshift.decisions.row_costs import weights_column
from bayesshift.decisions.rule import Rule
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.em import maximise
from bayesshift.io.tables import Table
from bayesshift.problem.target import read_weights

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

MOST_BANDS, BAND_ROWS = 10, 100
FIT_ROWS = 5_000  # of each band
REPLICATES = 10
LEVEL = 0.005


def row_risk(
    post: "Posterior", rule: Rule, cut: float | None, rows: Table, *, chosen: bool
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The fields of a `Risk`. The rows say what each score costs, and the source which scores each class has.

    `chosen` says that they are some part of the target, and not a fair sample of it.
    """
    evidence, draws, rates, column = post.evidence, post.draws, post._rates, weights_column(post, rows)
    frame = rows.frame([*evidence.columns(rows), *rule.columns(rows), *[column] * (column is not None)])
    log_ratio, table = evidence.held_out(evidence.read(rows, frame)), rule.table(rows, frame)
    weights = np.ones(len(frame)) if column is None else read_weights(rows, frame, column)
    weights = weights / weights.mean()

    p, (n, n_classes) = post._corrector().plug_in(log_ratio), log_ratio.shape
    own, positions = choices(post, rule, cut, log_ratio, table), np.arange(n)
    policies, costs = policy_costs(rule, table, own, own, np.ones(n))
    rng, nearby = np.random.default_rng([draws.seed, 5]), _smoother(log_ratio, weights)
    by_class = rates.means(lambda k, some: nearby(costs(k, positions), rates.log_ratio[some]))

    band, tilts = _tilts(log_ratio, table, weights, rng)
    totals = np.array([np.einsum("nk,nk->n", p, tilt[band]) for tilt in tilts])
    blocks, noise = rng.permutation(n) % BLOCKS, rng.standard_exponential((len(draws), BLOCKS)) - 1
    for k in range(n_classes):
        cost, shares = costs(k, positions), weights * p[:, k] * tilts[:, band, k] / totals + 1e-300
        shares /= shares.sum(1, keepdims=True)
        means = shares @ cost
        by_class[:, k] += means[np.arange(len(draws)) % len(tilts)] - (
            by_class[:, k].mean(0) if chosen else means[0]
        )
        # The rows' costs are a sample too: a Bayesian bootstrap, to first order, of random blocks of them.
        adder = csr_array((shares[0], (blocks, positions)), (BLOCKS, n))
        by_class[:, k] += noise @ (adder @ (cost - nearby(cost, log_ratio)))

    prevalence = draws.prevalence
    if chosen:  # their own shares, which move as the prevalence does
        prevalence = prevalence * (weights @ p / (prevalence.mean(0) + 1e-300))
        prevalence /= prevalence.sum(1, keepdims=True)
    return policies, by_class, prevalence


def _smoother(log_ratio: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function that averages values (n, F) over the rows that score most like each of some log ratios."""

    def key(log_ratio: np.ndarray) -> np.ndarray:
        if log_ratio.shape[1] == 2:
            return np.diff(log_ratio)[:, 0].round(9)
        return (log_ratio.argmax(1) + reweight(log_ratio, np.ones(log_ratio.shape[1])).max(1) / 2).round(9)

    own = key(log_ratio)
    order, n = own.argsort(), len(own)
    own, weights = own[order], weights[order, None] + 1e-6

    def nearby(values: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
        first, last = (own.searchsorted(key(log_ratio), side) for side in ("left", "right"))
        reach = np.maximum((int(n**0.4) + 2 - (last - first)) // 2, 0)
        first, last = np.maximum(first - reach, 0), np.minimum(last + reach, n)
        sums = np.pad(np.hstack([weights * values[order], weights]).cumsum(0), ((1, 0), (0, 0)))
        sums = sums[last] - sums[first]
        return sums[:, :-1] / sums[:, -1:]

    return nearby


def _tilts(
    log_ratio: np.ndarray, table: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's band of cost (n,), and factors (R, B, K) on the probabilities there, to be used in turn.

    Where costs and scores go together, either the cost follows the score and says no more of the class, or
    it follows the class and each band has a prevalence of its own. Unlabelled rows cannot tell which, so
    half the draws take each reading.
    """
    n, k = log_ratio.shape
    count, none = min(n // BAND_ROWS, MOST_BANDS), (np.zeros(n, int), np.ones((1, 1, k)))
    if table.ndim == 2 or count < 2:
        return none
    size = np.abs(table).sum((1, 2))
    edges = np.unique(np.quantile(size, np.arange(1, count) / count))
    band = np.unique(edges.searchsorted(size), return_inverse=True)[1]
    ratio = reweight(log_ratio, np.ones(k)) + 1e-12
    members = [rng.permutation(np.flatnonzero(band == b))[:FIT_ROWS] for b in range(band.max() + 1)]

    def fit(own: np.ndarray, noise: np.ndarray | float = 1.0) -> np.ndarray:
        return maximise(ratio[own], (weights[own] + 1e-12) * noise, np.full(k, 1.1), tol=1e-5).prevalence

    whole = fit(np.concatenate(members))
    gain = sum(np.log(ratio[own] @ fit(own) / (ratio[own] @ whole)).sum() for own in members)
    if len(members) < 2 or chdtrc((len(members) - 1) * (k - 1), 2 * max(gain, 0)) > LEVEL:
        return none
    tilts = np.ones((2 * REPLICATES, len(members), k))
    for tilt in tilts[1::2]:
        tilt[:] = [fit(own, rng.standard_exponential(len(own))) / whole for own in members]
    return band, tilts

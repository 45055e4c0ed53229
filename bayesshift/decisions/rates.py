"""Draws of the mean of any quantity within each class of the target, such as a rule's error rates.

The errors of these rates and of the prevalence come from the same source rows, so they share a draw: a
Bayesian bootstrap of each class's rows is tilted linearly to that draw's class mean of h.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from bayesshift.decisions.counted import counted_means
from bayesshift.decisions.odds import Odds, representatives
from bayesshift.evidence.base import Evidence
from bayesshift.formulas.correction import reweight
from bayesshift.problem.draws import Draws, dirichlet
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Source

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

BLOCKS = 200  # rows are pooled into this many, so that work does not grow as draws times rows
BANDS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99])
UNSEEN = 0.5  # the weight of a row like the other classes', for errors not yet seen

type Values = Callable[[int, np.ndarray], np.ndarray]  # (class, rows) -> (len(rows), F)


@dataclass(frozen=True)
class Rates:
    """B rows that stand for the target's classes."""

    log_ratio: np.ndarray  # (B, K)
    weights: np.ndarray  # (K, B): the share of each class that each row stands for
    means: Callable[[Values], np.ndarray]  # draws (S, K, F) of each class's mean of some values of the rows
    prevalence: np.ndarray  # (S, K): that which goes with them; the batch's own, if some of it was counted


def class_rates(problem: Problem, evidence: Evidence, draws: Draws, odds: Odds) -> Rates:
    """The closed form where the evidence has one and the classes have not moved; else the source's rows."""
    if problem.audits:
        return Rates(problem.audits.row_log_ratio, *counted_means(problem, draws))
    model = evidence.class_model(draws) if np.quantile(draws.drift * ~odds.real, 0.95) <= 0.02 else None
    if model is None:
        still = _source_rates(problem, draws, problem.shift is not None and _is_calibrated(problem.source))
    else:
        still = Rates(
            model[0], model[1].mean(0), partial(_model_means, model[1], len(draws)), draws.prevalence
        )
    if not (real := odds.real.mean()):
        return still
    weights = np.hstack([(1 - real) * still.weights, real * odds.weights()])
    log_ratio = np.vstack([still.log_ratio, odds.log_ratio])
    return Rates(log_ratio, weights, partial(_shifted_means, still, odds, draws.seed), draws.prevalence)


def rates_for(post: "Posterior", table: np.ndarray) -> Rates:
    """The rates under these costs. Those that differ by row are known for the source's rows alone."""
    return _source_rates(post.problem, post.draws, False) if table.ndim == 3 else post._rates


def priced(rates: Rates, table: np.ndarray) -> np.ndarray:
    """Costs by row, in which one that stands in for another class's unseen row has that class's mean."""
    if table.ndim == 2:
        return table
    weights = rates.weights.T
    return np.where(weights[..., None] > 0, table, np.einsum("nk,nka->ka", weights, table))


def against_rest(means: np.ndarray, prevalence: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """From class means (S, K, F), the means (S, F) in class k and among all other rows."""
    others = np.delete(prevalence, k, 1) + 1e-300
    return means[:, k], np.einsum("sk,skf->sf", others / others.sum(1, keepdims=True), np.delete(means, k, 1))


def _model_means(mass: np.ndarray, n_draws: int, values: Values) -> np.ndarray:
    """Classes in closed form, as the chances (S or 1, K, B) of cells."""
    means = np.stack([mass[:, k] @ values(k, np.arange(mass.shape[2])) for k in range(mass.shape[1])], 1)
    return means[np.arange(n_draws) * len(means) // n_draws]


def _shifted_means(still: Rates, odds: Odds, seed: int, values: Values) -> np.ndarray:
    """In draws of a real shift, classes as the target's rows and their corrected probabilities show them."""
    rows = len(still.log_ratio) + np.arange(len(odds.log_ratio))
    own = [values(k, rows) for k in range(len(still.weights))]
    shifted = odds.class_means(own, np.random.default_rng([seed, 7]))
    if odds.real.all():
        return shifted
    means = still.means(values)
    means[odds.real] = shifted
    return means


def _source_rates(problem: Problem, draws: Draws, calibrated: bool) -> Rates:
    """Classes as the source's out-of-sample rows show them.

    If `calibrated`, each is centred on all rows' probabilities, as the advice is, and not on its labels.
    """
    labels, log_ratio, everyone = problem.source.labels, problem.source.log_ratio, None
    if calibrated:
        rows, mass = representatives(log_ratio, labels.weights / labels.weights.sum(), 4_000)
        everyone = rows, mass, reweight(log_ratio[rows], labels.share)

    def means(values: Values) -> np.ndarray:
        return np.stack(
            [_class_mean(problem, draws, k, values, everyone) for k in range(problem.n_classes)], 1
        )

    weights = (labels.y == np.arange(problem.n_classes)[:, None]) * labels.within
    return Rates(log_ratio, weights, means, draws.prevalence)


def _class_mean(problem: Problem, draws: Draws, k: int, values: Values, everyone: tuple | None) -> np.ndarray:
    """Draws (S, F). `everyone` has rows that stand for the whole source, their masses and probabilities."""
    labels, classes = problem.source.labels, problem.classes
    rng = np.random.default_rng([draws.seed, 2, k])
    rows = rng.permutation(labels.members[k])
    others = np.concatenate([own[:: -(-len(own) // 100)] for j, own in enumerate(labels.members) if j != k])
    own, unseen = (np.hstack([classes.values[r], values(k, r)]) for r in (rows, others))
    weight, size, d = labels.within[rows], min(labels.size[k], 1e12), classes.values.shape[1]

    starts = np.unique(np.linspace(0, len(rows), BLOCKS, endpoint=False).astype(int))
    mass = np.add.reduceat(weight, starts) + 1e-300
    share = np.append(weight * size, UNSEEN) / (size + UNSEEN)
    cells = np.vstack([own, unseen.mean(0)])
    gaps = cells - share @ cells
    # A block's mean varies less than its rows do, so it counts as one row and not as all of them.
    pooled = mass @ mass / (weight @ weight)
    blocks = np.vstack(
        [np.add.reduceat(gaps[:-1] * weight[:, None], starts) / mass[:, None], gaps[-1] / pooled]
    )
    alpha = np.append(mass * size / pooled, UNSEEN)
    noise = dirichlet(np.broadcast_to(alpha, (len(draws), len(alpha))), rng) @ blocks

    products = (gaps[:, :d].T * share) @ gaps
    # The ridge stops the tilt along directions of h in which this class's rows hardly vary.
    slope = np.linalg.solve(products[:, :d] + 0.02 * classes.covariance[k], products[:, d:])
    # Drift moves a class in ways that h does not see, too.
    rest = (noise[:, d:] - noise[:, :d] @ slope) * np.sqrt(1 + size * draws.drift**2)[:, None]
    # Every class's unseen row adds to the spread, but a bias from each of many classes would add up.
    mean = np.average(cells[:, d:], 0, np.append(weight * size, 2 / problem.n_classes))
    if everyone:
        some, mass, p = everyone
        mean = np.average(values(k, some), 0, mass * p[:, k] + 1e-300)
    mean = mean + (draws.evidence_mean[:, k] - (classes.mean - classes.pull)[k]) @ slope + rest
    seen = np.vstack([own[:, d:], unseen[:, d:]])
    return np.clip(mean, seen.min(0), seen.max(0))


def _is_calibrated(source: Source) -> bool:
    """Whether the labels agree with the probabilities in each band of them: Hosmer and Lemeshow's test."""
    labels, p = source.labels, reweight(source.log_ratio, source.labels.share)
    if not np.isfinite(labels.size).all():
        return True
    band = (BANDS.searchsorted(p) + (len(BANDS) + 1) * np.arange(p.shape[1])).ravel()
    weights = labels.weights[:, None]
    miss = np.bincount(band, (weights * (np.eye(p.shape[1])[labels.y] - p)).ravel())
    variance = np.bincount(band, (weights**2 * p * (1 - p)).ravel())
    share = 1 - 1 / p.shape[1]  # each class's misses are also the others'
    return bool(
        chdtrc(share * max((variance > 1).sum(), 2), share * (miss**2 / (variance + 1)).sum()) > 0.001
    )

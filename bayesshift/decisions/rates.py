"""Draws of the mean of any quantity within each class of the target, such as a rule's error rates.

The errors of these rates and of the prevalence come from the same source rows, so they share a draw: a
Bayesian bootstrap of each class's rows is tilted linearly to that draw's class mean of h.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from bayesshift.decisions.odds import Odds, representatives
from bayesshift.evidence.base import Evidence
from bayesshift.formulas.correction import reweight
from bayesshift.problem.draws import Draws, dirichlet
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Source

BLOCKS = 200  # rows are pooled into this many, so that work does not grow as draws times rows
BANDS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99])
UNSEEN = 0.5  # the weight of a row like the other classes', for errors not yet seen

type Values = Callable[[int, np.ndarray], np.ndarray]  # (class, rows) -> (len(rows), F)


@dataclass(frozen=True)
class ModelRates:
    """Classes in closed form: cells with log ratios (B, K), and their chances (S or 1, K, B)."""

    log_ratio: np.ndarray
    mass: np.ndarray
    n_draws: int

    def weights(self) -> np.ndarray:
        """The share (K, B) of each class that each row of `log_ratio` stands for."""
        return self.mass.mean(0)

    def means(self, values: Values) -> np.ndarray:
        cells = np.arange(len(self.log_ratio))
        means = np.stack([self.mass[:, k] @ values(k, cells) for k in range(self.mass.shape[1])], 1)
        return means[np.arange(self.n_draws) * len(means) // self.n_draws]


@dataclass(frozen=True)
class SourceRates:
    """Classes as the source's out-of-sample rows show them."""

    problem: Problem
    draws: Draws
    calibrated: bool = (
        False  # centre each class on all rows' probabilities, as the advice is, not on its labels
    )

    @property
    def log_ratio(self) -> np.ndarray:
        return self.problem.source.log_ratio

    def weights(self) -> np.ndarray:
        labels = self.problem.source.labels
        return (labels.y == np.arange(self.problem.n_classes)[:, None]) * labels.within

    def means(self, values: Values) -> np.ndarray:
        """Draws (S, K, F)."""
        return np.stack([self._class_mean(k, values) for k in range(self.problem.n_classes)], 1)

    @cached_property
    def _everyone(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows that stand for the whole source, their masses and their probabilities."""
        source = self.problem.source
        rows, mass = representatives(
            source.log_ratio, source.labels.weights / source.labels.weights.sum(), 4_000
        )
        return rows, mass, reweight(source.log_ratio[rows], source.labels.share)

    def _class_mean(self, k: int, values: Values) -> np.ndarray:
        labels, classes, draws = self.problem.source.labels, self.problem.classes, self.draws
        rng = np.random.default_rng([draws.seed, 2, k])
        rows = rng.permutation(labels.members[k])
        others = np.concatenate(
            [own[:: -(-len(own) // 100)] for j, own in enumerate(labels.members) if j != k]
        )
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
        mean = np.average(cells[:, d:], 0, np.append(weight * size, 2 / self.problem.n_classes))
        if self.calibrated:
            some, mass, p = self._everyone
            mean = np.average(values(k, some), 0, mass * p[:, k] + 1e-300)
        mean = mean + (draws.evidence_mean[:, k] - (classes.mean - classes.pull)[k]) @ slope + rest
        seen = np.vstack([own[:, d:], unseen[:, d:]])
        return np.clip(mean, seen.min(0), seen.max(0))


@dataclass(frozen=True)
class ShiftedRates:
    """In draws of a real shift, classes as the target's rows and their corrected probabilities show them."""

    still: ModelRates | SourceRates  # for the other draws; its rows come first
    odds: Odds
    seed: int

    @property
    def log_ratio(self) -> np.ndarray:
        return np.vstack([self.still.log_ratio, self.odds.log_ratio])

    def weights(self) -> np.ndarray:
        real = self.odds.real.mean()
        return np.hstack([(1 - real) * self.still.weights(), real * self.odds.weights()])

    def means(self, values: Values) -> np.ndarray:
        rows = len(self.still.log_ratio) + np.arange(len(self.odds.log_ratio))
        shifted = self.odds.class_means(
            [values(k, rows) for k in range(self.odds.odds.shape[1])], np.random.default_rng([self.seed, 7])
        )
        if self.odds.real.all():
            return shifted
        means = self.still.means(values)
        means[self.odds.real] = shifted
        return means


type Rates = ModelRates | SourceRates | ShiftedRates


def priced(rates: Rates, table: np.ndarray) -> np.ndarray:
    """Costs by row, in which one that stands in for another class's unseen row has that class's mean."""
    if table.ndim == 2:
        return table
    weights = rates.weights().T
    return np.where(weights[..., None] > 0, table, np.einsum("nk,nka->ka", weights, table))


def class_rates(problem: Problem, evidence: Evidence, draws: Draws, odds: Odds) -> Rates:
    """The closed form where the evidence has one and the classes have not moved; else the source's rows."""
    model = evidence.class_model(draws) if np.quantile(draws.drift * ~odds.real, 0.95) <= 0.02 else None
    still: Rates
    if model is None:
        still = SourceRates(problem, draws, problem.shift is not None and _is_calibrated(problem.source))
    else:
        still = ModelRates(*model, len(draws))
    return ShiftedRates(still, odds, draws.seed) if odds.real.any() else still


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

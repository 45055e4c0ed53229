"""What each draw multiplies the likelihood ratios by.

Under a prior shift that is the prevalence. Under a real one, it is whatever makes the target's rows average
to the drawn share, so that a move which the scores already show is not corrected for twice.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from bayesshift.formulas.correction import reweight
from bayesshift.inference.routes import drift_offset
from bayesshift.problem.draws import Draws
from bayesshift.problem.history import centred
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Source

ROWS = 600
SLOPES = ndtri((np.arange(7) + 0.5) / 7)  # normal scores of the factor by which the log ratios may be off
SLOPE_SPREAD = 1.5  # its log deviation, over the drift
MOST_SLOPE_SPREAD = 0.5
SLOPE_GROUPS, SLOPE_ROWS = 20, 2_000  # of a history, from which the factor is learnt
UNEVEN = 0.15  # drift that neither the intercepts nor that factor describe, in within-class deviations
DOUBT = 2  # that prior is worth this many groups


@dataclass(frozen=True)
class Odds:
    odds: np.ndarray  # (S, K)
    slope: np.ndarray  # (S,)
    real: np.ndarray  # (S,): whether the draw is of a real shift
    log_ratio: np.ndarray  # (m, K): rows that stand for the target
    mass: np.ndarray  # (m,)
    rows: float  # their effective number

    @classmethod
    def of(cls, problem: Problem, draws: Draws) -> "Odds":
        odds = draws.prevalence * np.exp(np.clip(drift_offset(problem, draws), -30, 30))
        slope, real, summary = np.ones(len(draws)), draws.real, problem.summary
        real = real | bool(problem.audits)  # labels fix the rows' average, whatever the kind of shift
        if not real.any():
            return cls(odds, slope, real, odds[:0], slope[:0], 0)
        assert summary is not None and draws.batch is not None and problem.target is not None
        centre, spread = 0.0, min(SLOPE_SPREAD * draws.drift[real].mean(), MOST_SLOPE_SPREAD)
        if problem.audits:
            centre, spread = (f(np.log(draws.stored["audit_slope"].values)) for f in (np.mean, np.std))
        elif problem.shift and problem.shift.history:
            centre, spread = _past_slopes(problem.source, spread)
        slope[real] = np.exp(centre + spread * SLOPES[np.arange(real.sum()) % len(SLOPES)])
        rows, mass = representatives(summary.log_ratio, summary.weights, ROWS * min(problem.n_classes - 1, 3))
        log_ratio = summary.log_ratio[rows]
        share = (summary.rows * draws.batch + 2 * draws.prevalence) / (summary.rows + 2)
        for value in np.unique(slope[real]):
            own = real & (slope == value)
            odds[own] = matching(value * log_ratio, mass, share[own])
        return cls(odds, slope, real, log_ratio, mass, max(problem.target.size[0], 1))

    def weights(self) -> np.ndarray:
        """The share (K, m) of each class that each row stands for."""
        weights = sum(ratio.T * (odds.T @ scale) for _, odds, ratio, scale in self._parts())
        return weights / np.sum(weights, 1, keepdims=True)

    def class_means(self, values: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """In the real draws, the means (s, K, F) of each class's `values` (m, F)."""
        means, counts = (
            np.empty((self.real.sum(), len(values), values[0].shape[1])),
            np.empty(self.odds[self.real].shape),
        )
        for own, odds, ratio, scale in self._parts():
            counts[own] = self.rows * odds * (total := scale @ ratio)
            for k, chance in enumerate(ratio.T):
                means[own, k] = scale @ (chance[:, None] * values[k]) / total[:, [k]]
        uneven = rng.lognormal(np.log(UNEVEN), 0.5, (len(means), 1))
        for k, weights in enumerate(self.weights()):  # and the rows are only a sample of their class
            gaps = (values[k] - weights @ values[k]) * np.sqrt(weights)[:, None]
            noise = rng.standard_normal((len(means), min(gaps.shape))) @ np.linalg.qr(gaps, "r")
            noisy = means[:, k] + noise * np.sqrt(1 / (counts[:, [k]] + 2) + uneven**2)
            means[:, k] = _within(noisy, values[k].min(0), values[k].max(0), means[:, k].mean(0))
        return means

    def _parts(self) -> Iterator[tuple[np.ndarray, ...]]:
        """For each slope: its draws, their odds, the ratios, and each row's mass over its total (s, m)."""
        odds, slopes = self.odds[self.real], self.slope[self.real]
        for slope in np.unique(slopes):
            own, ratio = slopes == slope, _ratios(slope * self.log_ratio)
            yield own, odds[own], ratio, self.mass / (odds[own] @ ratio.T)


def _past_slopes(source: Source, spread: float) -> tuple[float, float]:
    """The mean and deviation of the log factor in the latest groups, given each one's own intercepts."""
    labels, found = source.labels, []
    assert labels.groups is not None
    sizes = np.bincount(labels.groups)
    for group in (np.arange(len(sizes)) if source.calendar else sizes.argsort(kind="stable"))[-SLOPE_GROUPS:]:
        rows = np.flatnonzero(labels.groups == group)[:: -(-sizes[group] // SLOPE_ROWS) or 1]
        log_ratio, weights = np.clip(centred(source.log_ratio[rows]), -15, 15), labels.weights[rows] + 1e-12
        truth = np.eye(log_ratio.shape[1])[labels.y[rows]]
        share = (weights @ truth + 0.1) / (weights.sum() + 0.1 * truth.shape[1])
        p = reweight(log_ratio, matching(log_ratio, weights / weights.sum(), share[None])[0])
        # One step of Newton's method from a factor of 1.
        gaps = log_ratio - np.vecdot(p, log_ratio)[:, None]
        tied, intercepts = weights @ (p * gaps), np.diag(weights @ p) - p.T * weights @ p
        information = (
            weights @ np.vecdot(p, gaps**2) - tied @ np.linalg.lstsq(intercepts, tied, rcond=1e-9)[0] + 1e-6
        )
        found.append((np.clip(weights @ np.vecdot(truth, gaps) / information, -1, 1), information))
    step, information = np.transpose(found)
    trust = spread**2 / (spread**2 + 1 / information)
    centre = trust @ step / (trust.sum() + DOUBT)
    excess = max(trust**2 @ ((step - centre) ** 2 - 1 / information), 0)
    return centre, np.sqrt((excess + DOUBT * spread**2) / (trust @ trust + DOUBT))


def representatives(log_ratio: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of some rows and their masses, taken evenly along the scores and more in rare classes."""
    k = log_ratio.shape[1]
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    p = reweight(log_ratio, np.ones(k))
    order = np.argsort(p[:, 1] if k == 2 else p.argmax(1) + p.max(1) / 2)
    appeal = (p @ (1 / (weights @ p + 1e-12)) / k + 1)[order] / 2
    total = (weights[order] * appeal).cumsum()
    picked = total[:-1].searchsorted((np.arange(count) + 0.5) / count * total[-1])
    return order[picked], 1 / appeal[picked] / (1 / appeal[picked]).sum()


def matching(log_ratio: np.ndarray, mass: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The odds (S, K) at which rows (m, K) average to each of these shares, by Newton's method."""
    ratio, k = _ratios(log_ratio), log_ratio.shape[1]
    odds, squares = np.clip(share, 1e-9, 1 - 1e-9), ratio**2
    wanted, left = logit(odds), np.arange(len(odds))
    for _ in range(25):
        own = odds[left]
        inverse = 1 / (own @ ratio.T)
        mean = np.clip(own * (inverse @ (ratio * mass[:, None])), 1e-100, 1 - 1e-15)
        response = 1 - (own**2 * ((inverse * inverse) @ (squares * mass[:, None])) - mean**2) / (
            mean * (1 - mean)
        )
        miss = wanted[left] - logit(mean)
        own *= np.exp(np.clip(miss / np.maximum(response, 0.02) * (k - 1) / k, -1.5, 1.5))
        odds[left] = np.maximum(own / own.sum(1, keepdims=True), 1e-60)
        if not len(left := left[np.abs(miss).max(1) > 0.02]):
            break
    return odds


def _within(draws: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Draws (S, F) cut off at their bounds, and moved so that this leaves their mean where it was."""
    for _ in range(8):
        draws = draws + 1.3 * (mean - np.clip(draws, low, high).mean(0))
    return np.clip(draws, low, high)


def _ratios(log_ratio: np.ndarray) -> np.ndarray:
    return reweight(log_ratio, np.ones(log_ratio.shape[1])) + 1e-60

"""How often each class gives each hard result, and how well that is known."""

from dataclasses import replace

import numpy as np
from scipy.special import betainc, betaincinv

from bayesshift.io.records import record
from bayesshift.problem.belief import Belief
from bayesshift.problem.draws import dirichlet


@record
class ResultRates:
    """Class k's rates of J results are Dirichlet(prior_k + counts_k).

    With two results, `bounds` may confine each class's rate of the second to a range, or fix it.
    """

    prior: np.ndarray  # (K, J)
    counts: np.ndarray  # (K, J): effective labelled rows
    bounds: np.ndarray | None = None  # (K, 2)
    beliefs: tuple[Belief | None, ...] = (None, None)  # on a right result, where `prior` only resembles them

    @classmethod
    def of(cls, counts: np.ndarray) -> "ResultRates":
        """The prior is worth two rows a class however many results there are: uniform, for two."""
        return cls(np.full(counts.shape, 2 / max(counts.shape[1], 2)), counts)

    @property
    def concentration(self) -> np.ndarray:
        return self.prior + self.counts

    @property
    def ranges(self) -> np.ndarray:
        """`bounds`, or 0 to 1 for each class."""
        return np.tile([0.0, 1.0], (len(self.prior), 1)) if self.bounds is None else self.bounds

    @property
    def fixed(self) -> np.ndarray:
        """Whether each class's rates are known exactly, (K,)."""
        return np.equal(*self.ranges.T)

    @property
    def mean(self) -> np.ndarray:
        """(K, J). A range is given only to a class with a flat prior and no counts."""
        mean = self.concentration / self.concentration.sum(1, keepdims=True)
        if self.bounds is None:
            return mean
        ranged = self.bounds[:, 0] + mean[:, 1] * np.ptp(self.bounds, axis=1)
        return _both(np.where([bool(belief) for belief in self.beliefs], mean[:, 1], ranged))

    def with_other(self) -> "ResultRates":
        """With one more result, for all those that no labelled row gave."""
        return replace(
            self,
            prior=np.pad(self.prior, ((0, 0), (0, 1)), "edge"),
            counts=np.pad(self.counts, ((0, 0), (0, 1))),
        )

    def spanning(self, limits: np.ndarray) -> "ResultRates":
        """Two classes' rates of two results, confined so that T rates within `limits` (T, 2) lie between."""
        (low, high), bounds = self.mean[:, 1].argsort(), self.ranges.copy()
        bounds[low, 1] = np.clip(limits[:, 1].min(), *bounds[low])
        bounds[high, 0] = np.clip(limits[:, 0].max(), *bounds[high])
        return replace(self, bounds=bounds)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draws (n, K, J)."""
        concentration = np.broadcast_to(self.concentration, (n, *self.prior.shape))
        rates = dirichlet(concentration, rng)
        if self.bounds is None:
            return rates
        low, high = (np.broadcast_to(end, rates.shape[:2]) for end in self.bounds.T)
        rate = np.where(self.fixed, low, rates[..., 1])
        out = (rate < low) | (rate > high)
        first, second = concentration[out].T
        rate[out] = _truncated_beta(second, first, low[out], high[out], rng)
        for k, belief in enumerate(self.beliefs):
            if belief:
                rate[:, k] = belief.draw(n, rng) if k else 1 - belief.draw(n, rng)
        return _both(rate)


def _both(rate: np.ndarray) -> np.ndarray:
    return np.maximum(np.stack([1 - rate, rate], -1), 1e-300)


def _truncated_beta(
    a: np.ndarray, b: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """By the inverse CDF, mirrored so that the range lies in the lower tail, where the CDF is precise."""
    mirror = a / (a + b) < (low + high) / 2
    a, b, start, end = np.where(mirror, [b, a, 1 - high, 1 - low], [a, b, low, high])
    level = rng.uniform(betainc(a, b, start), betainc(a, b, end))
    # Where the tail underflows, all of its mass is at the nearer end.
    drawn = np.where(level > 1e-290, betaincinv(a, b, np.where(level > 1e-290, level, 0)), end)
    return np.clip(np.where(mirror, 1 - drawn, drawn), low, high)


@record
class ResultCounts:
    """All that the exact model sees."""

    rates: ResultRates  # given the source and the audited rows
    results: np.ndarray  # (J,): effective unlabelled rows with each result
    evidence: np.ndarray | None = None  # (J, D): each result's h
    names: tuple[str, ...] = ()

"""How wide the interval would be with other amounts of data, under a normal approximation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from bayesshift.problem.draws import COVARIATE, Draws
from bayesshift.problem.moments import ClassMoments
from bayesshift.problem.problem import Problem


@dataclass(frozen=True)
class Design:
    """Amounts of data, and the prevalence and drift at which to judge them."""

    classes: ClassMoments
    share: np.ndarray  # (K,)
    alpha: np.ndarray  # (K,)
    source: np.ndarray  # (K,): labels in each class
    rows: float
    audits: float
    audit_size: np.ndarray  # (K,)
    scales: np.ndarray  # (G,)
    weights: np.ndarray  # (G,)
    worth: float = 1.0  # of a row or a label; more where the scores need less correcting

    @classmethod
    def of(cls, problem: Problem, draws: Draws) -> "Design":
        target = problem.audited_target
        scales = np.quantile(draws.drift, (np.arange(100) + 0.5) / 100, method="nearest")
        scales, counts = np.unique(scales, return_counts=True)
        share = draws.prevalence.mean(0) + 1e-9
        alpha = np.ones(len(share)) if problem.alpha is None else problem.alpha
        audits = target.audit_counts.sum()
        rows = max(target.size.sum() - audits * bool(problem.audits), 0)
        amounts = problem.classes.size, rows, audits, target.audit_size.sum(0)
        design = cls(problem.classes, share / share.sum(), alpha, *amounts, scales, counts / 100)
        if problem.shift is None or COVARIATE not in draws.stored or not draws.real.any():
            return design
        seen = max((np.trace(problem.shift.class_mean) - 1) / (len(share) - 1), 1e-6)  # of a prior shift
        gain = 1 + min(draws.stored[COVARIATE].values.mean(), 1) * (1 - seen) / seen
        design = replace(design, worth=1 / (seen + (1 - seen) / gain**2))
        # A real shift is not of this form, so it is stood in for by the drift that gives the same widths.
        width = np.ptp(np.quantile(draws.prevalence, [0.025, 0.975], axis=0), axis=0).sum()
        scales = np.append(0, np.geomspace(0.005, 4, 14))
        return design.with_drift(
            np.interp(width, [design.with_drift(s).width().sum() for s in scales], scales)
        )

    def with_drift(self, scales: np.ndarray | float, weights: np.ndarray | float = 1.0) -> "Design":
        return replace(self, scales=np.atleast_1d(scales), weights=np.atleast_1d(weights))

    def noise(self, drift: float = 0.0) -> np.ndarray:
        """The covariance (D, D) of h̄ about the mixture of class means."""
        share, gaps = self.share, self.gaps
        unknown, rows = 1 / (self.source * self.worth) + drift**2, max(self.rows * self.worth, 1e-6)
        weight = share / rows + share**2 * unknown / (1 + self.audit_size * unknown)
        between = (gaps.T * share) @ gaps / rows
        return np.tensordot(weight, self.classes.covariance, 1) + between + 1e-14 * np.eye(gaps.shape[1])

    @property
    def gaps(self) -> np.ndarray:
        return self.classes.mean - self.share @ self.classes.mean

    def covariance(self, drift: float) -> np.ndarray:
        """The covariance (K, K) of the prevalence."""
        centre = self.alpha / self.alpha.sum()
        precision = self.gaps @ np.linalg.solve(self.noise(drift), self.gaps.T)
        precision += np.diag((self.alpha.sum() + 1) / centre + self.audits / self.share)
        free = np.vstack([np.eye(len(centre) - 1), -np.ones(len(centre) - 1)])
        return free @ np.linalg.solve(free.T @ precision @ free, free.T)

    def width(self, ci_prob: float = 0.95) -> np.ndarray:
        """The width (K,) of each class's central interval, mixing over the drift scales."""
        sd = np.sqrt([np.diag(self.covariance(scale)) for scale in self.scales])
        low, high = np.zeros(sd.shape[1]), 6 * sd.max(0)
        for _ in range(30):
            middle = (low + high) / 2
            short = self.weights @ (2 * ndtr(middle / sd) - 1) < ci_prob
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return low + high

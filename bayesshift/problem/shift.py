"""What the source, its history and the target's misfit say about a real shift, before the prevalence."""

import numpy as np
from scipy.special import chdtr, chdtrc, expit, logit, logsumexp, softmax

from bayesshift.io.records import record
from bayesshift.problem.drift import SCALES, GroupMoments
from bayesshift.problem.history import History, relative
from bayesshift.problem.moments import ClassMoments
from bayesshift.problem.probe import Misfit
from bayesshift.problem.source import Source

# The chance of a real shift before any misfit is seen. Groups that show none soon bring theirs down.
CHANCE, CHANCE_BY_DESIGN, CHANCE_WITH_GROUPS, CHANCE_IF_STATED = 0.13, 0.08, 0.5, 0.02
# A real shift leaves a misfit of lognormal size, or once in twenty times none.
MISFITS = np.geomspace(0.003, 3, 31)
MISFIT_PRIOR = 0.95 * softmax(-0.5 * (np.log(MISFITS / 0.15) / 1.2) ** 2) + 0.05 * (MISFITS[0] == MISFITS)
LEAST_DRIFT, DRIFT_A_MISFIT = 0.1, 0.25
CLASS_DRIFT = 2.2  # where each class drifts by itself, its drift over that of their mixture
DESIGN_LEVEL = 0.01


@record
class Shift:
    """p is a row's probabilities at the source's prevalence."""

    class_mean: np.ndarray  # (K, K): of p
    class_variance: np.ndarray  # (K, K)
    mean: np.ndarray  # (K,): in the target
    log_jacobian: float  # of p in h, so that the densities of their means can be weighed against each other
    chance: float  # of a real shift
    drift: float  # its typical size
    natural: bool  # whether the source's class shares are a sample of anything, and not fixed by design
    history: History | None
    history_moves: bool = False  # whether its groups were plainly more than prior shifts of one another

    @classmethod
    def of(
        cls,
        source: Source,
        p: np.ndarray,
        classes: ClassMoments,
        mean: np.ndarray,
        misfits: list[Misfit],
        groups: GroupMoments | None,
        now: float | None,
    ) -> "Shift | None":
        """None for stated error rates, and for stated classes that nothing can contradict."""
        labels, misfits = source.labels, [misfit for misfit in misfits if misfit.testable]
        stated = source.known_prevalence is not None
        if stated and (not misfits or np.isnan(source.prevalence).any()):
            return None
        means, covariances = labels.moments(p)
        weighted = (classes.values - labels.within @ classes.values / len(means)).T * labels.within
        slopes = np.linalg.solve(
            weighted @ classes.values + 1e-8 * np.eye(len(weighted)), weighted @ p[:, 1:]
        )
        log_jacobian = float(np.log(np.linalg.svdvals(slopes) + 1e-9).sum())
        history = History.of(source, p, now)
        natural = not stated and (_varies(history.counts) if history else not _is_even(labels.counts))
        seen = [_weigh(misfit) for misfit in misfits]
        drift = np.hypot(LEAST_DRIFT, DRIFT_A_MISFIT * np.sqrt(np.mean([square for _, square in seen] or 0)))
        if groups is not None:
            seen.append(_weigh(groups.misfit()))
            if not (history and natural):  # then they teach only how far their classes lie apart
                drift = max(drift, SCALES[groups.weights().cumsum().searchsorted(0.3)] / CLASS_DRIFT)
        chance = CHANCE if natural else CHANCE_IF_STATED if stated else CHANCE_BY_DESIGN
        odds = logit(chance if groups is None else CHANCE_WITH_GROUPS) + sum(factor for factor, _ in seen)
        return cls(
            class_mean=means,
            class_variance=covariances.diagonal(axis1=1, axis2=2),
            mean=mean,
            log_jacobian=log_jacobian,
            chance=float(expit(min(odds, 30))),
            drift=float(drift),
            natural=natural,
            history=history,
            history_moves=bool(groups and seen[-1][0] > 3),
        )

    def spread(self, source: Source) -> np.ndarray:
        """The variance (K,) that a drift of 1 gives log p̄. The 1 is for change that moves no score."""
        share = source.prevalence
        return relative(share @ self.class_variance, share) + 1


def _weigh(misfit: Misfit) -> tuple[float, float]:
    """The log Bayes factor for a real shift, and the misfit's mean square if there is one."""
    log_likelihood = misfit.log_likelihood(np.append(0, MISFITS))[0]
    log_posterior = log_likelihood[1:] - log_likelihood[0] + np.log(MISFIT_PRIOR)
    return float(logsumexp(log_posterior)), float(softmax(log_posterior) @ MISFITS**2)


def _varies(counts: np.ndarray) -> bool:
    """Whether groups' class shares differ by more than chance. If not, someone may have made them alike."""
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum() + 1e-12
    return bool(
        chdtrc(np.prod(np.subtract(counts.shape, 1)), ((counts - expected) ** 2 / expected).sum())
        < DESIGN_LEVEL
    )


def _is_even(counts: np.ndarray) -> bool:
    return bool(chdtr(len(counts) - 1, counts.var() / counts.mean() * len(counts)) < 1 - DESIGN_LEVEL)

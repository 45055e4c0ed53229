"""Does the prior on the target prevalence drive the answer?"""

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.problem.draws import Draws
from bayesshift.problem.problem import Problem
from bayesshift.words import points

SLIGHT = 0.05


def prior(problem: Problem, draws: Draws) -> Check:
    """Read the posterior as a precision-weighted mean of the prior and the data, and take the prior out."""
    alpha = problem.concentrations()
    centre = alpha[0] / alpha[0].sum()
    spread = centre * (1 - centre) * np.mean(1 / (alpha.sum(1) + 1))
    mean, variance = draws.prevalence.mean(0), draws.prevalence.var(0)
    weight = np.minimum(variance / spread, 0.99)
    pull = np.abs(mean - np.clip((mean - weight * centre) / (1 - weight), 0, 1))
    if problem.shift and problem.shift.history and problem.shift.natural and problem.alpha is None:
        return Check(
            "prior", True, "The prior is learnt from how the prevalence has varied in the source's history."
        )
    if np.average(weight, weights=mean) > 0.5:
        move = points(max(pull.max(), np.sqrt(variance.max())))
        return Check(
            "prior",
            False,
            f"The prior counts for more than the data; another could move the answer by {move} or more.",
        )
    if problem.alpha is not None and (pull > np.sqrt(variance)).any():
        return Check(
            "prior",
            False,
            f"The prior disagrees with the data, and pulls the answer by about {points(pull.max())}.",
        )
    finding = "The data count for more than the prior"
    if pull.max() <= SLIGHT:
        return Check("prior", True, f"{finding}, which moves the answer by {points(pull.max())}.")
    return Check(
        "prior",
        None,
        f"The data are too weak to rule out an effect of the prior, which may move the answer by "
        f"{points(pull.max())}; quote the interval, not the estimate.",
    )

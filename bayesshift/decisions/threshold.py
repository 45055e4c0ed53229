"""The adapted rule as one cut on the user's own score."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from bayesshift.decisions.rows import Corrector
from bayesshift.decisions.rule import Rule
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.problem.source import Source

FARTHEST = 36.0  # log odds beyond which a probability rounds to 1


def boundary(chance: Callable[[float], float], cut: float) -> float:
    """Where an increasing `chance` reaches `cut`, within ±FARTHEST."""
    if chance(-FARTHEST) >= cut:
        return -FARTHEST
    return (
        FARTHEST
        if chance(FARTHEST) < cut
        else brentq(lambda x: chance(x) - cut, -FARTHEST, FARTHEST, xtol=1e-13)
    )


def threshold(evidence: Evidence, corrector: Corrector, source: Source, rule: Rule) -> float:
    k, cut = rule.positive, rule.cut
    if k is None or cut is None or len(source.classes) > 2:
        raise InputError(
            "One threshold needs two classes, a positive one, and costs that are the same for every row and "
            "make each mistake cost something; otherwise use decide."
        )
    if evidence.row_at(0.5, k) is None:
        found = boundary(lambda x: corrector.chance(x, k), cut)
        return np.inf if found == FARTHEST else float(expit(found + logit(source.unadapted[k])))

    try:
        scale, _ = np.sinh, evidence.row_at(2, k)
    except InputError:  # the scores are probabilities
        scale = expit

    def chance(x: float) -> float:
        row = evidence.row_at(scale(x), k)
        assert row is not None
        return corrector.reduce(evidence.scores(row), lambda p: p.mean(0))[0, k]

    if chance(-FARTHEST) >= cut > chance(FARTHEST):
        raise InputError("The score falls as the positive class grows likelier; reverse it, or use decide.")
    found = boundary(chance, cut)
    return np.inf if found == FARTHEST else float(scale(-np.inf if found == -FARTHEST else found))

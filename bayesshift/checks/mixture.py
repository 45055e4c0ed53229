"""Does the target look like a mixture of the source's classes? A new class or drift says no."""

import numpy as np
from scipy.special import chdtrc

from bayesshift.checks.check import Check
from bayesshift.problem.drift import Drift
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design
from bayesshift.words import points

LEVEL = 0.03  # shared among the views of the misfit
RANGE_LEVEL = 0.005
HARMLESS = 0.002  # large samples reject everything; a misfit that moves the answer less than this passes


def mixture(problem: Problem, design: Design) -> Check:
    assert problem.summary is not None
    found = _out_of_range(problem, design) or _misfit(problem, design)
    shift = problem.shift
    if found.passed is False and shift and shift.history and shift.history_moves:
        message = (
            "The target is no mere mixture of the source's classes, and nor were its past groups or periods."
        )
        return Check("mixture", True, message)
    return found


def _misfit(problem: Problem, design: Design) -> Check:
    assert problem.summary is not None
    misfits = [misfit for misfit in problem.summary.misfits if misfit.testable]
    if not misfits:
        return Check(
            "mixture", None, "The evidence has too few outcomes to show whether the classes have changed."
        )
    drift = Drift.learnt(misfits, None, False, 1)
    move = (
        design.with_drift(drift.scales, drift.weights[0]).width() - design.with_drift(0).width()
    ).max() / 2
    if min(misfit.p_value[0] for misfit in misfits) > LEVEL / len(misfits) or move < HARMLESS:
        message = (
            "The target looks like a mixture of the source's classes: no misfit is both clear and large."
        )
        return Check("mixture", True, message)
    allowed = (
        "which the interval does not allow for"
        if problem.drift.seen is None and problem.shift is None
        else "and the interval is widened for it"
    )
    return Check(
        "mixture",
        False,
        "The target does not look like a mixture of the source's classes (a new class, or drift within "
        f"one); that could move the answer by a further {points(move)}, {allowed}.",
    )


def _out_of_range(problem: Problem, design: Design) -> Check | None:
    """The mean of h lies beyond what any prevalence could give."""
    from scipy.optimize import nnls

    assert problem.target is not None
    unmix = np.linalg.inv(np.linalg.cholesky(design.noise() + problem.classes.common))
    gaps = unmix @ (problem.classes.mean - problem.target.mean[0]).T
    tie = 1e3 * max(np.abs(gaps).max(), 1)  # holds the shares' sum at 1
    system = np.vstack([gaps, np.full(gaps.shape[1], tie)]), np.append(np.zeros(len(gaps)), tie)
    share, distance = nnls(*system)
    if share.all() or chdtrc(np.count_nonzero(share == 0), distance**2) / 2 > RANGE_LEVEL:
        return None
    beyond = np.linalg.lstsq(*system)[0]
    worst = int(np.where(share == 0, beyond, np.inf).argmin())
    return Check(
        "mixture",
        False,
        f"Too few rows look like “{problem.source.classes[worst]}” even for a prevalence of 0, so the error "
        f"rates differ from the source's and the answer could be off by {points(min(abs(beyond[worst]), 1))} "
        "or more.",
    )

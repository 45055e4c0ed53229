"""What kind of shift was found, or assumed."""

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.problem.draws import COVARIATE, Draws
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design
from bayesshift.words import points


def shift_found(draws: Draws) -> str:
    """One sentence; none where the draws do not tell the kinds apart."""
    if COVARIATE not in draws.stored:
        return ""
    if (real := draws.real.mean()) < 0.5:
        doubt = f", with a {real:.0%} chance that more has changed" * bool(real >= 0.02)
        return f"This looks like a prior shift: the classes look as they did, in new proportions{doubt}."
    low, high = np.quantile(draws.stored[COVARIATE].values[draws.real], [0.2, 0.8])
    if high < 0.35:
        return "This is mostly a prior shift, but the classes have drifted too."
    if low > 0.65:
        return "This is mostly a covariate shift: the scores already show it, and need little correcting."
    return "This is part prior shift and part covariate shift, so the scores are corrected only in part."


def drift(problem: Problem, draws: Draws, design: Design) -> Check:
    allowed = problem.drift
    if problem.shift and problem.summary and (found := shift_found(draws)):
        seen = (
            problem.shift.history
            or problem.summary.audits
            or any(m.testable for m in problem.summary.misfits)
        )
        if seen:
            return Check("drift", True, found)
        return Check(
            "drift",
            None,
            "Nothing here can reveal drift, so the interval allows only for the usual chance of it.",
        )
    if allowed.origin == "same rows":
        return Check(
            "drift", True, "The labelled rows come from the target itself, so there is no drift to allow for."
        )
    if allowed.is_none:
        move = points((design.with_drift(0.2).width() - design.with_drift(0).width()).max() / 2)
        why = (
            "Nothing here can reveal drift, so the interval assumes"
            if allowed.origin == "unseen"
            else "The interval assumes"
        )
        return Check(
            "drift",
            None,
            f"{why} that the evidence errs no differently in the target; a modest change (a drift of 0.2) "
            f"would widen it by {move} either way.",
        )
    move = points(max((design.width() - design.with_drift(0).width()).max() / 2, 0))
    origin = (
        "that you stated"
        if allowed.origin == "given"
        else f"of {allowed.origin}"
        if problem.shift
        else f"learnt from {allowed.origin}"
    )
    return Check("drift", True, f"The interval allows for the drift {origin}, which adds {move} either way.")

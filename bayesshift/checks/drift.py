"""What the interval assumes about drift."""

from bayesshift.checks.check import Check, points
from bayesshift.inference.problem import Problem
from bayesshift.inference.widths import Design


def drift(problem: Problem, design: Design) -> Check:
    allowed = problem.drift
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
    origin = "that you stated" if allowed.origin == "given" else f"learnt from {allowed.origin}"
    return Check("drift", True, f"The interval allows for the drift {origin}, which adds {move} either way.")

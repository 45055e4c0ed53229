"""The checks that every posterior gets."""

from bayesshift.checks.audits import audit_agreement, audit_selection
from bayesshift.checks.census import census
from bayesshift.checks.check import Check
from bayesshift.checks.drift import drift
from bayesshift.checks.mixture import mixture
from bayesshift.checks.prior import prior
from bayesshift.checks.sampler import sampler
from bayesshift.checks.separation import separation
from bayesshift.problem.draws import Draws
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design


def standard_checks(problem: Problem, draws: Draws) -> list[Check]:
    if problem.summary is None:
        message = (
            "The prevalence was stated, not estimated, so nothing shows whether the classes have changed."
        )
        return [Check("mixture", None, message), sampler(draws)]
    if problem.direct:
        return [prior(problem, draws), sampler(draws)]
    design = Design.of(problem, draws)
    same_rows = problem.within  # then the source has nothing to differ from
    checks: list[Check | None] = [
        None if same_rows else mixture(problem, design),
        drift(problem, draws, design),
        separation(problem, design),
    ]
    if problem.summary.audits:
        checks += [audit_selection(problem), None if same_rows else audit_agreement(problem, design)]
    return [
        check
        for check in (*checks, census(problem.strata), prior(problem, draws), sampler(draws))
        if check is not None
    ]

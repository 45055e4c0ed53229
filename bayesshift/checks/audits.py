"""Were the audited rows picked as the user says, and do they look like the source's rows of their class?"""

import numpy as np
from scipy.special import chdtrc

from bayesshift.checks.check import Check
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design
from bayesshift.words import points


def audit_selection(problem: Problem) -> Check:
    summary = problem.summary
    assert summary is not None
    rows = f"The {summary.audits:,} labelled rows"
    if summary.audit == "class":
        advice = "if they were picked at random or by score, leave out audit='class'"
        return Check(
            "audit_selection",
            None,
            f"{rows} are taken to stand for their classes, not for the prevalence; {advice}.",
        )
    if not summary.selected:
        return Check(
            "audit_selection", True, f"{rows} score like the rest of the target, as a random sample would."
        )
    by_score = summary.audit == "score"
    if by_score and not problem.audited_target.audit_counts.any():
        message = f"{rows} leave some scores almost unaudited, where the source's error rates are trusted."
        return Check("audit_selection", None, message)
    if summary.audit is None and problem.within:
        message = (
            f"{rows} score differently from the rest, and are taken to have been picked by score; if they "
            "were picked by class, or come from elsewhere, the answer needs audit='class'."
        )
        return Check("audit_selection", None, message)
    if by_score:
        return Check(
            "audit_selection", True, f"{rows} were picked by score, and the answer is corrected for that."
        )
    return Check(
        "audit_selection",
        False,
        f"{rows} are plainly not a random sample; the answer is corrected for picking by score, and is off "
        "by an unknown amount if anything else guided the choice.",
    )


def audit_agreement(problem: Problem, design: Design) -> Check | None:
    target, classes = problem.audited_target, problem.classes
    size = target.audit_size.sum(0)
    if not size.any():
        return None
    mean = np.einsum("tk,tkd->kd", target.audit_size, target.audit_mean) / np.maximum(size, 1e-300)[:, None]
    gap = (mean - classes.mean) * (size > 0)[:, None]
    distance = (
        np.einsum("kd,kde,ke->k", gap, np.linalg.inv(classes.covariance), gap)
        * size
        / (1 + size / classes.size)
    )
    move = np.linalg.lstsq((classes.mean - classes.mean.mean(0)).T, design.share @ gap)[0]
    move_words = points(min(np.abs(move).max(), 1))
    if chdtrc(np.count_nonzero(size) * gap.shape[1], distance.sum()) > 0.005:
        message = "Audited rows differ from the source's rows of their class by no more than chance."
        return Check("audit_agreement", True, message)
    return Check(
        "audit_agreement",
        False,
        f"Audited rows of “{problem.source.classes[distance.argmax()]}” do not look like the source's; the "
        f"source alone would have put the answer about {move_words} away.",
    )

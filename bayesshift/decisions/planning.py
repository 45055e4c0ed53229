"""What to collect next: where the interval's width comes from, and what more data would do to it."""

from dataclasses import replace

import numpy as np

from bayesshift.errors import InputError
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design

SOURCES = ("source labels", "target rows", "drift")


def width_shares(design: Design, ci_prob: float) -> np.ndarray:
    """The share (K, 3) of the squared width that is due to each of SOURCES."""
    still = design.with_drift(0)
    known = replace(still, source=np.full(len(design.share), np.inf))
    target, no_drift, whole = (d.width(ci_prob) ** 2 for d in (known, still, design))
    return np.maximum(np.column_stack([no_drift - target, target, whole - no_drift]) / whole[:, None], 0)


def check_plan(problem: Problem, source_labels: int, target_rows: int, audits: int) -> None:
    more = source_labels, target_rows, audits
    if not (all(isinstance(n, int | np.integer) and n >= 0 for n in more) and any(more)):
        raise InputError(
            "Give source_labels=, target_rows= or audits= as whole numbers, one at least above 0."
        )
    if source_labels and not np.isfinite(problem.classes.size).any():
        raise InputError(
            "The classes are known exactly here, so labels add nothing; leave out source_labels=."
        )


def width_ratio(
    design: Design,
    source_share: np.ndarray,
    ci_prob: float,
    source_labels: int,
    target_rows: int,
    audits: int,
) -> np.ndarray:
    """The width (K,) with that much more data, over the width now. Audits label rows already in hand."""
    rows = design.rows + target_rows
    more = replace(
        design,
        source=design.source + source_labels * source_share,
        rows=max(rows - audits, 0),
        audits=design.audits + audits,
        audit_size=design.audit_size + audits * design.share,
    )
    return more.width(ci_prob) / design.width(ci_prob)

"""What to collect next: where the interval's width comes from, and what more data would do to it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, softmax

from bayesshift.decisions.intervals import interval
from bayesshift.decisions.odds import matching, representatives
from bayesshift.decisions.picking import appeal_of
from bayesshift.errors import InputError
from bayesshift.formulas.correction import reweight
from bayesshift.inference.audits import fit_prior, overrule_scale
from bayesshift.problem.audits import BANDS, doubt
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

UNSEEN = 0.02  # of a coin's variance is added to each label's, for errors that the scores do not foretell
SOURCES = ("source labels", "target rows", "drift")


def width_shares(design: Design, ci_prob: float) -> np.ndarray:
    """The share (K, 3) of the squared width that is due to each of SOURCES."""
    still = design.with_drift(0)
    known = replace(still, source=np.full(len(design.share), np.inf))
    target, no_drift, whole = (d.width(ci_prob) ** 2 for d in (known, still, design))
    return np.maximum(np.column_stack([no_drift - target, target, whole - no_drift]) / whole[:, None], 0)


def need_moments(problem: Problem) -> None:
    if problem.direct:
        raise InputError(
            "Widths are not forecast for pools, rates by stratum or latent classes; to see what more data "
            "would do, estimate again with larger counts."
        )


def check_plan(problem: Problem, source_labels: int, target_rows: int, audits: int) -> None:
    need_moments(problem)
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
    design: Design, source_share: np.ndarray, ci_prob: float, source_labels: int, target_rows: int
) -> np.ndarray:
    """The width (K,) with that much more data, over the width now."""
    more = replace(
        design, source=design.source + source_labels * source_share, rows=design.rows + target_rows
    )
    return more.width(ci_prob) / design.width(ci_prob)


def width_after(
    post: "Posterior", k: int, ci_prob: float, picked: bool, batch: bool
) -> Callable[[int], float]:
    """Class k's expected width given how many more rows are labelled, at random or as `pick_audits` would.

    Today's draws are the prior, so that a long tail which a few labels would cut off is allowed for.
    """
    from scipy.stats import binom

    from bayesshift.parts.audits import overruling

    problem, summary, draws, audits = post.problem, post.problem.summary, post.draws, post.problem.audits
    assert summary is not None and draws.batch is not None
    rows, mass = representatives(summary.log_ratio, summary.weights, 1_000)
    mean, left = draws.batch.mean(0).clip(1e-4, 1 - 1e-4), max(summary.rows - summary.audits, 1)
    log_ratio = summary.log_ratio[rows] * np.median(post._odds.slope)
    p = reweight(log_ratio, matching(log_ratio, mass, mean[None])[0])
    coin = mean[k] * (1 - mean[k])
    unsure = p[:, k] * (1 - p[:, k]) + UNSEEN * coin
    appeal = appeal_of(doubt(p), mass) if picked else 1
    each = mass @ (unsure / appeal) * (audits.effect if audits else 1)  # the variance that one label leaves
    # Labels may show that the scores' form is off, or that all the rest misleads; today's draws lack that.
    misfit = 0 if audits else mass @ unsure / (BANDS * fit_prior(problem, None)[0])
    sampling = coin / max(audits.size.sum() if audits else post._design.rows, 1)
    noise = np.random.default_rng(0).standard_normal((2, len(draws)))
    offset = overruling(0 if audits else overrule_scale(problem), noise[0])
    share = expit(logit(draws.batch[:, k].clip(1e-9, 1 - 1e-9)) + offset) + np.sqrt(misfit) * noise[1]
    share = np.sort(np.abs(share).clip(1e-9, 1 - 1e-9))
    share = np.interp(np.linspace(0, len(share) - 1, 2_000), np.arange(len(share)), share)
    truths, z, tail = share[25::50], ndtri((np.arange(40) * 17 % 40 + 0.5) / 40), (1 - ci_prob) / 2

    def width(n: int) -> float:
        worth = coin / max(each / n - mass @ unsure / left, 1e-14) if n < left else 1e14  # in plain labels
        if worth > 1e4 * coin / (np.ptp(truths) ** 2 + 1e-14):  # too sharp for the draws to matter
            widths = 2 * ndtri(1 - tail) * np.sqrt(truths * (1 - truths) / worth)
        else:
            seen = binom.ppf(ndtr(z), round(worth) + 1, truths)[:, None] / (round(worth) + 1)
            below = softmax(worth * (seen * np.log(share) + (1 - seen) * np.log1p(-share)), 1).cumsum(1)
            widths = np.diff([np.interp([tail, 1 - tail], own, share) for own in below])[:, 0]
        return float(np.hypot(widths, 0 if batch else 2 * ndtri(1 - tail) * np.sqrt(sampling)).mean())

    strata = problem.strata
    if batch or strata is None or np.allclose(strata.population, strata.rows / strata.rows.sum()):
        return width
    # That is the width for the rows as they were sampled; the population weighs its strata otherwise.
    scale = float(np.ptp(interval(draws.prevalence[:, k], ci_prob))) / width(1)
    return lambda n: scale * width(n)


def audits_needed(width: Callable[[int], float], wanted: float, left: int) -> int:
    """The fewest of the rows that are `left` to label, for a width that now exceeds the one `wanted`."""
    if not left or width(left) > wanted:
        raise InputError(
            f"width={wanted:g} is out of reach: with every row labelled it would be "
            f"{width(max(left, 1)):.3g}, since the rows are only a sample. Get more rows, or ask about just "
            "these with batch=True."
        )
    return 1 + bisect_left(range(1, left + 1), True, key=lambda n: width(n) <= wanted)

"""Does the target give hard results that the source's error rates cannot explain?"""

import numpy as np
from scipy.special import betainc

from bayesshift.checks.check import Check
from bayesshift.checks.mixture import HARMLESS, RANGE_LEVEL
from bayesshift.errors import InputError
from bayesshift.io.names import listing
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultRates
from bayesshift.words import points


def new_results(problem: Problem, log_ratio: np.ndarray) -> Check | None:
    """Rows with the `log_ratio` (K,) of a result that the source never gave; a few are to be expected."""
    summary = problem.summary
    assert summary is not None
    share = summary.weights @ (summary.log_ratio == log_ratio).all(1)
    if not share:
        return None
    chance = (1 + problem.source.labels.size.min() / summary.rows) ** -(share * summary.rows)
    passed = chance > RANGE_LEVEL or share < HARMLESS
    verdict = (
        "which is few enough to be chance; they are counted"
        if passed
        else f"too many for chance; they are counted, but could put the answer off by {points(share)}"
    )
    return Check(
        "new_results", passed, f"{100 * share:.2g}% of the target's results are not in the source, {verdict}."
    )


def stratum_range(names: np.ndarray, rates: ResultRates, limits: np.ndarray) -> Check | None:
    """Strata whose rate of the second result, within `limits` (T, 2), is beyond what either class gives."""
    low, high = rates.mean[:, 1].argsort()

    def below(k: int, rate: np.ndarray) -> np.ndarray:
        start, end = rates.ranges[k]
        return betainc(*rates.concentration[k, ::-1], np.clip((rate - start) / (end - start + 1e-300), 0, 1))

    beyond = np.minimum(below(low, limits[:, 1]), 1 - below(high, limits[:, 0])) < RANGE_LEVEL
    if not beyond.any():
        return None
    return Check(
        "stratum_range",
        False,
        f"No prevalence explains the results in {listing(names[beyond], 4)}, so the error rates there differ "
        "from those given, and they may in the other strata too.",
    )


def refuse_sampled_by_result(problem: Problem, rates: ResultRates, names: tuple) -> None:
    """Such a source has round numbers of each result, and error rates that leave no room for the target's."""
    seen, counts = problem.results, rates.counts
    if seen is None or rates.bounds is not None or problem.within or counts.shape[1] != len(seen.results):
        return

    def designed(totals: np.ndarray) -> bool:
        return bool(totals.min() >= 20 and (np.ptp(totals) < 1e-6 or not (totals.round(6) % 25).any()))

    beyond = seen.results / seen.results.sum() < rates.mean.min(0)
    if designed(counts.sum(0)) and not designed(counts.sum(1)) and beyond.any() and seen.results.sum() >= 100:
        raise InputError(
            f"The source has {listing(counts.sum(0).round().astype(int))} rows of each result, as if it was "
            "sampled by result, and its error rates then cannot give the target's results. Give its rows as "
            "the target's labels=, or its counts to bs.from_audit; if it is a plain sample, say "
            f"confirm=[{names[0]!r}]."
        )

"""How well a rule finds one class in the target."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesshift.decisions.counted import counted_means
from bayesshift.decisions.policies import choices, own_cut
from bayesshift.decisions.rates import Rates, against_rest, rates_for
from bayesshift.decisions.row_costs import source_costs
from bayesshift.decisions.rule import Rule
from bayesshift.decisions.shares import need_strata, shares
from bayesshift.errors import InputError
from bayesshift.evidence.results import ResultEvidence

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

METRICS = ("sensitivity", "specificity", "precision", "auc", "accuracy", "f1")


def lead(log_ratio: np.ndarray, k: int, prevalence: np.ndarray) -> np.ndarray:
    """The log ratio (n,) of class k against the mixture of the others."""
    others = np.delete(prevalence, k) + 1e-300
    return log_ratio[:, k] - np.logaddexp.reduce(
        np.delete(log_ratio, k, 1) + np.log(others / others.sum()), axis=1
    )


def performance(
    post: "Posterior", costs: Any, threshold: float | None, k: int | None, strata: bool = False
) -> np.ndarray:
    """Draws (S, 6) of METRICS for class k; with `strata`, each one's in turn, (S, 6 T)."""
    if k is None:
        raise InputError(f"Say which of {post.classes.tolist()} is to be found, with positive=.")
    if costs is not None and threshold is not None:
        raise InputError("costs and threshold= are two different rules; give one.")
    rule = Rule.of(1 - np.eye(len(post.classes)) if costs is None else costs, post.classes, k)
    if (table := source_costs(post, rule, None)) is None:
        raise InputError("Error rates under costs that differ by row need those costs for the source's rows.")
    rates = rates_for(post, table)
    found = choices(post, rule, own_cut(post, rule, threshold), rates.log_ratio, table)
    action = found.get("threshold", found["adapted"])[1]
    right = (
        table.reshape(-1, *table.shape[-2:])[:, k].mean(0).argmin() if rule.acting is None else rule.acting
    )
    flagged = action == right
    if costs is None and threshold is None and isinstance(post.evidence, ResultEvidence):
        if len(post.evidence.results) == len(post.classes) == 2 and (post.evidence.faces < 0).any():
            flagged = rates.log_ratio.argmax(1) == k
        elif post.problem.source.baseline is not None:  # at which each result names its own class
            flagged = found["unadapted"][1] == right
    if not strata:
        return _metrics(rates, k, flagged)
    need_strata(post.problem)
    if post.problem.periods:
        raise InputError("Each period has a rule of its own; estimate one, or give by= in place of time=.")
    each = shares(post.problem, post.draws).values.transpose(1, 0, 2)
    if post.problem.audits and table.ndim == 2:
        own = (Rates(rates.log_ratio, *counted_means(post.problem, post.draws, t)) for t in range(len(each)))
        return np.hstack([_metrics(one, k, flagged) for one in own])
    if post.draws.in_stratum(0) is not post.draws:
        apart = (replace(post, draws=post.draws.in_stratum(t))._rates for t in range(len(each)))
        return np.hstack([_metrics(one, k, flagged, each[[t]]) for t, one in enumerate(apart)])
    return _metrics(rates, k, flagged, each)


def _metrics(rates: Rates, k: int, flagged: np.ndarray, each: np.ndarray | None = None) -> np.ndarray:
    """For the rule that flags those rows of `rates.log_ratio`; or at `each` (T, S, K) of some prevalences."""
    typical = rates.prevalence.mean(0) + 1e-300
    _, level = np.unique(lead(rates.log_ratio, k, typical).round(10), return_inverse=True)
    weights, others = rates.weights, np.delete(typical, k)
    own, rest = (
        np.bincount(level, weights[k]),
        np.bincount(level, others @ np.delete(weights, k, 0) / others.sum()),
    )
    # The AUC is linear in each side's placements among the other, to first order.
    beats, beaten = (rest.cumsum() - rest / 2)[level], (1 - own.cumsum() + own / 2)[level]
    means = rates.means(lambda j, rows: np.column_stack([flagged[rows], (beats if j == k else beaten)[rows]]))

    def at(prevalence: np.ndarray) -> np.ndarray:
        inside, outside = against_rest(means, prevalence, k)
        present = prevalence[:, k]
        hits, alarms = present * inside[:, 0], (1 - present) * outside[:, 0]
        # A draw in which no row happens to be flagged says nothing of the precision, and takes the others'.
        usual = hits.sum() / (hits + alarms).sum() if flagged.any() and (hits + alarms).any() else np.nan
        precision = np.divide(hits, hits + alarms, out=np.full(len(hits), usual), where=hits + alarms > 0)
        precision = precision if flagged.any() else precision * np.nan
        auc = np.clip(inside[:, 1] + outside[:, 1] - weights[k] @ beats, 0, 1)
        accuracy, f1 = 1 - alarms - present + hits, 2 * hits / (hits + alarms + present + 1e-300)
        return np.column_stack([inside[:, 0], 1 - outside[:, 0], precision, auc, accuracy, f1])

    return at(rates.prevalence) if each is None else np.hstack([*map(at, each)])

"""How well a rule finds one class in the target, without the target's labels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesshift.decisions.policies import choices, own_cut
from bayesshift.decisions.rates import Rates, against_rest, rates_for
from bayesshift.decisions.row_costs import source_costs
from bayesshift.decisions.rule import Rule
from bayesshift.errors import InputError

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

METRICS = ("sensitivity", "specificity", "precision", "auc")


def lead(log_ratio: np.ndarray, k: int, prevalence: np.ndarray) -> np.ndarray:
    """The log ratio (n,) of class k against the mixture of the others."""
    others = np.delete(prevalence, k) + 1e-300
    return log_ratio[:, k] - np.logaddexp.reduce(
        np.delete(log_ratio, k, 1) + np.log(others / others.sum()), axis=1
    )


def performance(post: "Posterior", costs: Any, threshold: float | None, k: int | None) -> np.ndarray:
    """Draws (S, 4) of METRICS for class k, under the costs, or the threshold, or else the likeliest class."""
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
    return _metrics(rates, post.draws.prevalence, k, action == right)


def _metrics(rates: Rates, prevalence: np.ndarray, k: int, flagged: np.ndarray) -> np.ndarray:
    """For the rule that flags those rows of `rates.log_ratio`."""
    typical = prevalence.mean(0) + 1e-300
    _, level = np.unique(lead(rates.log_ratio, k, typical).round(10), return_inverse=True)
    weights, others = rates.weights, np.delete(typical, k)
    own, rest = (
        np.bincount(level, weights[k]),
        np.bincount(level, others @ np.delete(weights, k, 0) / others.sum()),
    )
    # The AUC is linear in each side's placements among the other, to first order.
    beats, beaten = (rest.cumsum() - rest / 2)[level], (1 - own.cumsum() + own / 2)[level]
    means = rates.means(lambda j, rows: np.column_stack([flagged[rows], (beats if j == k else beaten)[rows]]))
    inside, outside = against_rest(means, prevalence, k)
    hits, alarms = prevalence[:, k] * inside[:, 0], (1 - prevalence[:, k]) * outside[:, 0]
    precision = np.divide(
        hits, hits + alarms, out=np.full(len(hits), np.nan), where=flagged.any() & (hits + alarms > 0)
    )
    auc = np.clip(inside[:, 1] + outside[:, 1] - weights[k] @ beats, 0, 1)
    return np.column_stack([inside[:, 0], 1 - outside[:, 0], precision, auc])

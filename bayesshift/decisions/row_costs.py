"""Costs that differ by row. Only the source shows which class a cost falls on, so it comes first."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesshift.decisions.outline import filled_in
from bayesshift.decisions.rule import Rule
from bayesshift.errors import InputError
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.costs import for_rows, has_values, row_indexes
from bayesshift.io.names import find_column, has_columns, name_key
from bayesshift.io.tables import Table, numbers
from bayesshift.posterior.inputs import feature_costs
from bayesshift.problem.target import read_weights

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

PLAIN = 3.5  # standard errors
SAMPLE_ROWS = 20_000  # of each chunk


def source_costs(post: "Posterior", rule: Rule, X: Table | None) -> np.ndarray | None:
    """The costs (K, A), or (n, K, A) for the source's rows; None if they are known only for the target's."""
    costs, inputs, source = rule.costs, post.inputs, post.problem.source
    if not costs.per_row:
        return rule.table()
    had = inputs.columns is None or {*map(name_key, costs.columns)} <= {*inputs.columns}
    if not had or (has_values(costs) and (X is not None or not _are_the_sources(post, rule))):
        return None
    features, rows = {*map(name_key, feature_costs(post.evidence))}, inputs.rows

    def column(name: str) -> np.ndarray:
        if X is not None and name_key(name) in features and inputs.columns is not None:
            # A saved file holds only the outline, and a live answer must not differ from a loaded one.
            return repriced(post, name, filled_in(source, inputs.outline(name, source)), X)
        values = inputs.values(name)
        return repriced(post, name, values if rows is None else values[rows], X or inputs.target)

    costs = for_rows(costs, inputs.index, rows) if has_values(costs) else costs
    return costs.table(post.classes, rule.positive, {name: column(name) for name in costs.columns})


def _are_the_sources(post: "Posterior", rule: Rule) -> bool:
    """Whether costs that were given as one value a row are for the source's rows."""
    inputs, summary, indexes = post.inputs, post.problem.summary, row_indexes(rule.costs)

    def fit(rows: pd.Index | int) -> bool:
        try:
            return bool(for_rows(rule.costs, rows))
        except InputError:
            return False

    target: pd.Index | int = summary.rows if summary else 0
    if indexes and inputs.target is not None and inputs.target.indexed:
        target = inputs.target.frame([]).index
    if inputs.loaded and indexes and not (fit(target) and len(indexes[0]) == (summary and summary.rows)):
        raise InputError(
            "A saved file holds no index by which to pair these costs with the source's rows; give them in "
            "that order with .to_numpy(), or give the rows that they describe as X=."
        )
    if not fit(inputs.index):
        return False
    apart = isinstance(target, pd.Index) and isinstance(inputs.index, pd.Index)
    if fit(target) and not (apart and indexes and all(len(i) > len(target) for i in indexes)):  # type: ignore[arg-type]
        raise InputError(
            "These costs fit the rows of both the source and the target, so they could be either's; give the "
            "target's rows as X=, or name a column of the source."
        )
    return True


def repriced(post: "Posterior", name: Hashable, values: np.ndarray, table: Table | None) -> np.ndarray:
    """The source's `values`; or if prices in `table` have plainly changed, those, in the same order."""
    if table is None or not has_columns(table, [name]):
        return values
    now, weights = sample(
        post, table, [name], lambda chunk: numbers(table, chunk, [name], allow_missing=True)
    )
    now, weights = now[np.isfinite(now[:, 0])], weights[np.isfinite(now[:, 0])]
    if not weights.sum() or not _differ(*_source_mixture(post, values[:, None]), *_mean(now, weights)):
        return values
    labels = post.problem.source.labels
    level, mass = (
        np.unique(values, return_inverse=True)[1],
        post.draws.prevalence.mean(0)[labels.y] * labels.within,
    )
    # Each old price gets the mean of the new ones over the same stretch of ranks.
    order, edges = now[:, 0].argsort(), np.append(0, np.bincount(level, mass + 1e-12).cumsum())
    ranks, spent = (
        np.append(0, part[order].cumsum()) / weights.sum() for part in (weights, weights * now[:, 0])
    )
    edges /= edges[-1]
    return (np.diff(np.interp(edges, ranks, spent)) / np.diff(edges))[level]


def are_like_target(post: "Posterior", log_ratio: np.ndarray, weights: np.ndarray) -> bool:
    """Whether rows score as the target does, and so are not some chosen part of it."""
    summary, share = post.problem.summary, 0.9 * post.draws.prevalence.mean(0) + 0.1 / len(post.classes)
    if summary is None:
        expected = _source_mixture(post, reweight(post.problem.source.log_ratio, share))
    else:
        expected = _mean(reweight(summary.log_ratio, share), summary.weights)
    return not _differ(*expected, *_mean(reweight(log_ratio, share), weights))


def sample(
    post: "Posterior", table: Table, columns: list, read: Callable[[pd.DataFrame], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`read` of an even sample of each chunk, and the rows' weights, which add up to their number."""
    column = weights_column(post, table)

    def look(chunk: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, int]:
        some = chunk if len(chunk) <= SAMPLE_ROWS else chunk.sample(SAMPLE_ROWS, random_state=0)
        weights = np.ones(len(some)) if column is None else read_weights(table, some, column)
        return read(some), weights * (len(chunk) / max(len(some), 1)), len(chunk)

    parts = list(table.map(look, [*columns, *([] if column is None else [column])]))
    if not (rows := sum(part[2] for part in parts)):
        raise InputError(f"{table.name} has no rows; give at least one.")
    values, weights = (np.concatenate([part[i] for part in parts]) for i in range(2))
    return values, weights / max(weights.sum(), 1e-300) * rows


def weights_column(post: "Posterior", table: Table) -> Hashable:
    name = post.inputs.weights
    return find_column(table, name) if name is not None and has_columns(table, [name]) else None


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (F,) of rows (n, F), and its variance."""
    weights = weights / weights.sum()
    return weights @ values, weights**2 @ (values - weights @ values) ** 2


def _source_mixture(post: "Posterior", values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same that the source's rows predict for the target."""
    labels, prevalence = post.problem.source.labels, post.draws.prevalence
    means, covariances = labels.moments(values)
    noise = prevalence.mean(0) ** 2 / labels.size @ covariances.diagonal(axis1=1, axis2=2)
    return prevalence.mean(0) @ means, noise + (prevalence @ means).var(0)


def _differ(a: np.ndarray, a_variance: np.ndarray, b: np.ndarray, b_variance: np.ndarray) -> bool:
    return bool((np.abs(a - b) > PLAIN * np.sqrt(a_variance + b_variance) + 1e-6 * np.abs(a)).any())

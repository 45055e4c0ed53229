"""`bs.backtest`: what bayesshift would have said of each past group or period, beside the truth."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import CI_PROB, check_interval
from bayesshift.errors import InputError
from bayesshift.estimation import estimate
from bayesshift.io.frames import Part
from bayesshift.io.names import find_column, match_labels, read_labels
from bayesshift.io.progress import track
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding
from bayesshift.models.one_table import counted_periods
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.record import LEAST_PAST, real_costs
from bayesshift.problem.history import LEAST_ROWS
from bayesshift.problem.sums import group_codes, read_periods
from bayesshift.problem.target import read_strata, read_weights

OPTIONS = (
    "score result model features exclude positive weights cluster prior trained_prevalence drift draws seed "
    "confirm"
)


def backtest(
    source: Any,
    *,
    label: Hashable,
    time: Any = None,
    groups: Any = None,
    costs: Any = None,
    ci_prob: float = CI_PROB,
    encoding: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Estimate each period from those before it, or each group from the others, without its labels.

    The model is fitted anew each time. `options` are those of `estimate` that describe the source.

    Returns
    -------
    pandas.DataFrame
        A row for each group: its `rows`, the `truth`, the estimate's `mean`, `lower` and `upper`, and whether
        those `covered` the truth. They are about the positive class; with none, each class has its own
        columns. With `costs`, `cost_adapted` and `cost_unadapted` are what each rule really cost a row.
    """
    check_interval(ci_prob)
    if (time is None) == (groups is None):
        raise InputError(
            "A backtest needs a history; name its periods with time=, or its sites with groups=."
        )
    if unknown := [name for name in options if name not in OPTIONS.split()]:
        raise InputError(f"backtest has no option {unknown[0]}=; it takes {', '.join(OPTIONS.split())}.")
    role, results = "groups" if time is None else "time", options.get("result")
    text = [label, *([results] if isinstance(results, str) else results or ())]
    table, columns = attach(source, text, encoding=encoding, time=time, groups=groups)
    check_encoding(encoding, table)
    frame, column = table.frame(), columns[role]
    classes, y = read_labels(frame[label := find_column(table, label)])
    if role == "time":
        names, group = read_periods(table, frame, column)
        usable = counted_periods(group, y >= 0)
    else:
        group = group_codes(values := read_strata(table, frame, column))
        names, usable = values[np.unique(group, return_index=True)[1]], np.bincount(group, y >= 0) > 0
    known, rows = usable[group] & (y >= 0), {}
    if usable.sum() <= LEAST_PAST:
        raise InputError(f"{role}= names {usable.sum()} with labels, and a backtest needs three or more.")
    tested = np.flatnonzero(usable)[LEAST_PAST * (role == "time") :]
    for g in track(tested.tolist(), "Backtesting", len(tested)):
        own, past = known & (group == g), known & (group < g if role == "time" else group != g)
        if len(np.unique(y[past])) < len(np.unique(y[known])):
            continue  # no estimate could have known of a class that had not been seen
        if role == "time" and np.count_nonzero(np.bincount(group[past]) >= LEAST_ROWS) < LEAST_PAST:
            continue
        target = Part(table, frame.drop(columns=label), own)
        post = estimate(Part(table, frame, past), target, label=label, **{role: column}, **options)
        rows[names[g]] = _judged(post, target, classes[y[own]], costs, ci_prob)
    if not rows:
        raise InputError(
            "No group has a past with enough rows of every class; merge groups, or rare classes."
        )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("period" if role == "time" else "group")


def _judged(post: Posterior, target: Table, labels: np.ndarray, costs: Any, ci_prob: float) -> dict[str, Any]:
    frame, source, y = target.frame(), post.problem.source, match_labels(labels, post.classes)
    weights = (
        np.ones(len(y)) if post.inputs.weights is None else read_weights(target, frame, post.inputs.weights)
    )
    found = post.summary(batch=True, ci_prob=ci_prob)[["mean", "lower", "upper"]]
    found.insert(0, "truth", np.bincount(y, weights, len(found)) / weights.sum())
    found["covered"] = found.truth.between(found.lower, found.upper)
    row: dict[str, Any] = {"rows": len(y)}
    for k, (name, values) in enumerate(found.to_dict("index").items()):
        if source.positive in (None, k):
            row |= {key if k == source.positive else f"{key}_{name}": value for key, value in values.items()}
    return row if costs is None else row | real_costs(post, costs, target, y, weights)

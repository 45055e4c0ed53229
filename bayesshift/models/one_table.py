"""One table in which only some rows are labelled. They are both the source and the target's audits."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.io.names import find_column, match_labels
from bayesshift.io.tables import Table
from bayesshift.models.base import Model
from bayesshift.models.options import draws_for, read_options
from bayesshift.models.periods import by_period
from bayesshift.posterior.core import Posterior
from bayesshift.problem.selection import Selection
from bayesshift.problem.sums import group_codes, read_periods
from bayesshift.problem.target import Batch, Reader, read_strata
from bayesshift.sampling.routes import generator

ROLES = "cluster", "chance"
UNSEEN = 0.3  # of the rows
COMPLETE = 0.95  # of a period's rows, once labelled, stand for it whichever they are


def selection_weights(model: Model, source: Table, target: Table, weights: Any, by: Any) -> np.ndarray | None:
    """Weights that undo the picking of labelled rows by their score; None if they look random."""
    reader = model._reader(target, {"weights": weights, "by": by, "cluster": False})
    rows = Batch.join([reader.first_pass()[0], _own_rows(model, reader, source)])
    rows = replace(rows, stratum=group_codes(rows.stratum))
    selection = Selection.find(rows)
    if selection is None:
        return None
    result = selection.weights(replace(rows, stratum=0 * rows.stratum))
    if not result.any():  # the answer needs no weights, so this matters only if much of the table is unseen
        if np.average(selection.rate[selection.band(rows.log_ratio)] == 0, weights=rows.weight) < UNSEEN:
            return None
        raise InputError(
            "Rows with some scores were never labelled, so nothing is known of them; label a few."
        )
    if (kept := model._inputs.rows) is None:
        return result
    # A row that was dropped as a copy follows the one that was kept, whatever its weight.
    return result[np.maximum(kept.searchsorted(np.arange(len(source.frame([]))), "right") - 1, 0)]


def group_by_stratum(model: Model, source: Table, by: str) -> None:
    """Error rates may differ between strata, and the labelled rows show by how much.

    This follows the fit because folds must not follow strata: the target's rows come from the same ones.
    """
    column, known = find_column(source, by), model.fit_.source
    groups = group_codes(read_strata(source, source.frame([column]), column))
    groups = groups if model._inputs.rows is None else groups[model._inputs.rows]
    if groups.any():
        model.fit_ = replace(model.fit_, source=replace(known, labels=replace(known.labels, groups=groups)))


def adapt_within(
    model: Model, source: Table, target: Table, *, audit: str | None, weights: Any, by: Any, **rest: Any
) -> Posterior:
    """Each label stands for the rows that score like it, unless the labelled rows were picked by class."""
    given, method = {"weights": weights, "by": by} | {role: rest[role] for role in ROLES}, rest["method"]
    n, rng = draws_for(rest["draws"], method), generator(rest["seed"])
    checked = given | {"labels": True if audit or given["chance"] else None}
    options = read_options(
        model, method, rest["drift"], audit, rest["ordered"], rest["population"], checked, rest["sampler"]
    )
    if rest["drift"] and audit in ("random", "score"):
        raise InputError(
            "The labelled rows are the target's own, so nothing can have drifted; leave out drift=."
        )
    reader, label = model._reader(target, given), rest.get("label")
    label = None if label is None else find_column(source, label)
    audit = "class" if is_separate(audit, method, rest["drift"]) else audit
    options = replace(
        options,
        audit=audit,
        own_rows=_own_rows(model, reader, source, label),
        label=label or model.fit_.source.label,
    )
    return model._adapt(reader, options, method, n, rng)


def is_separate(audit: str | None, method: str, drift: Any) -> bool:
    """Whether the labelled rows are a source of their own: said to be, or treated as one by these options."""
    return audit == "class" or (audit is None and (method != "moments" or bool(drift)))


def counted_periods(period: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Whether each period's labels (T,) are all in: for every row, or for the usual sample of them."""
    share = np.bincount(period, labelled) / np.bincount(period)
    usual = np.quantile(share[share > 0], 0.75) if labelled.any() else 1.0
    return share >= (COMPLETE if usual >= COMPLETE else usual / 2)


def adapt_over_time(
    model: Model,
    table: Table,
    counted: np.ndarray,
    label: Any,
    time: Any,
    *,
    audit: str | None,
    weights: Any,
    **rest: Any,
) -> Posterior:
    """Every period of one table. Labels in those not yet `counted` are audits only if the user says so."""
    given, method = {"weights": weights, "by": rest["by"], "time": time, "labels": label}, rest["method"]
    given |= {role: rest[role] for role in ROLES}
    n, rng = draws_for(rest["draws"], method), generator(rest["seed"])
    checked = given | {"labels": label if audit else None}
    options = read_options(
        model, method, rest["drift"], audit, rest["ordered"], rest["population"], checked, rest["sampler"]
    )
    reader, frame = model._reader(table, given), table.frame()
    period = read_periods(table, frame, time)[1]
    blank = match_labels(frame[label], model.classes_)[counted[period]] < 0
    if blank.mean() > 1 - COMPLETE:
        rows = replace(reader.read(frame[counted[period]], None)[0], stratum=period[counted[period]])
        if audit in ("score", "class") or Selection.find(rows):
            raise InputError(
                "The labelled rows of past periods are no random sample, so they do not show how common each "
                "class was; in place of time=, give by= with ordered=True, and say how they were picked."
            )
    adapt = partial(model._adapt, method=method, n=n, rng=rng)
    return by_period(
        model.fit_.source, reader if audit else replace(reader, labels=None), options, adapt, counted, label
    )


def _own_rows(model: Model, reader: Reader, source: Table, label: Any = None) -> Batch:
    """The labelled rows, scored out of sample; or as any others, if the model has not seen their `label`."""
    own, known, rows = replace(reader, table=source, labels=label), model.fit_.source, model._inputs.rows
    batch = own.read(source.frame(own.columns), None)[0]
    if label is not None:
        return batch
    return replace(batch if rows is None else batch[rows], log_ratio=known.log_ratio, label=known.labels.y)

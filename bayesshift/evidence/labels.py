"""The source's labels, weights and groups, read from its columns and checked."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.features import is_attached
from bayesshift.evidence.strays import stray_labels
from bayesshift.io.names import label_key, listing, match_class, quote, read_labels
from bayesshift.io.tables import Table
from bayesshift.problem.calendar import Calendar
from bayesshift.problem.history import LEAST_ROWS
from bayesshift.problem.source import Labels
from bayesshift.problem.sums import group_codes, read_periods
from bayesshift.problem.target import read_strata, read_weights


def read_confirmed(confirm: Any, known: Iterable[Any]) -> frozenset[str]:
    """The keys of the columns and labels in `confirm`, each of which must be among those `known`."""
    names = list(confirm) if isinstance(confirm, Iterable) and not isinstance(confirm, str) else [confirm]
    known = list(known)
    if strange := [name for name in names if label_key(name) not in {*map(label_key, known)}]:
        raise InputError(
            f"confirm= names {listing(strange)}, which is no column of evidence and no label; choose from "
            f"{listing(known)}."
        )
    return frozenset(map(label_key, names))


def refuse_strays(table: Table, column: pd.Series, labels: Labels, confirmed: frozenset[str]) -> None:
    classes, counts = labels.classes, np.bincount(labels.y)
    for k, twin in stray_labels(classes, counts).items():
        if label_key(classes[k]) not in confirmed:
            meant = "a slip" if twin is None else f"a slip for {quote(classes[twin])}"
            raise InputError(
                f"{table.place(column.index[labels.members[k][0]])}: the label {quote(classes[k])}, in "
                f"{counts[k]:,} of {len(column):,} rows, looks like {meant}. Correct or remove those rows; "
                f"if it is a class of its own, say confirm=[{quote(classes[k])}]."
            )


def as_written(table: Table, column: pd.Series, labels: Labels) -> np.ndarray:
    """Each class as the user's own column holds it. A file holds only text, so there it is the class."""
    if not table.in_memory:
        return labels.classes
    return pd.Series([column.iloc[rows[:1000]].value_counts().index[0] for rows in labels.members]).to_numpy()


def read_source_labels(table: Table, frame: pd.DataFrame, columns: dict[str, Any]) -> Labels:
    classes, y = read_labels(frame[columns["y"]])
    if (y < 0).any():
        raise InputError(
            f"{table.place(frame.index[(y < 0).argmax()])}: the label is blank; fit needs one for every row. "
            "bs.estimate(table, label=...) takes a table in which only some rows are labelled."
        )
    if len(classes) < 2:
        raise InputError(
            f"The source holds only the class {listing(classes)}; give labelled rows of at least two."
        )
    weights = read_weights(table, frame, columns["weights"]) if "weights" in columns else None
    if weights is not None and not weights.any():
        raise InputError("Every weight in the source is zero; give weights above 0, or none.")
    if not (mass := np.bincount(y, weights, len(classes))).all():
        raise InputError(
            f"The class {quote(classes[mass.argmin()])} has no source rows, or none with a weight above 0; "
            "label some, or remove the class."
        )
    groups = None
    if "groups" in columns:
        groups = group_codes(read_strata(table, frame, columns["groups"]))
        if groups.max() == 0:
            raise InputError("groups= names one group; drift is learnt from two or more.")
    return Labels.of(classes, y, weights, groups)


def with_periods(
    labels: Labels, table: Table, frame: pd.DataFrame, column: Any, name: Any
) -> tuple[Labels, Calendar]:
    """The labels with their periods as groups, earliest first. A target's will be in the column `name`."""
    names, period = read_periods(table, frame, column)
    if np.count_nonzero(np.bincount(period) >= LEAST_ROWS) < 2:
        raise InputError(
            f"time= needs two labelled periods of {LEAST_ROWS} rows or more, and {listing(names, 3)} are "
            "too few or too short; give longer periods, such as weeks, or leave it out."
        )
    named = isinstance(name, str) and not is_attached(name)
    return replace(labels, groups=period), Calendar(name if named else None, names)


def positive_class(positive: Any, classes: np.ndarray) -> int | None:
    """The class that the user names, or 1 or True where the labels make that plain."""
    if positive is not None:
        return match_class(positive, classes)
    return 1 if classes.dtype.kind in "biu" and classes.astype(int).tolist() == [0, 1] else None

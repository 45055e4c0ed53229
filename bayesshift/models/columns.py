"""Arguments that hold one value a row: each may be a column's name or the values themselves."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.inference.source import Labels
from bayesshift.inference.sums import group_codes
from bayesshift.inference.target import read_strata, read_weights
from bayesshift.io.frames import FrameTable
from bayesshift.io.names import find_column, find_columns, listing, match_class, quote, read_labels
from bayesshift.io.tables import Table, open_table

TEXT_ROLES = ("y", "groups", "by", "labels")


def attach(
    data: Any, text: Iterable[Any] = (), *, features: Any = None, **roles: Any
) -> tuple[Table, dict[str, Any]]:
    """Open `data`, and find or add a column for each role that is given. `features` gets a list of them."""
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    table = open_table(data, text=[*text, *(name for role, name in named.items() if role in TEXT_ROLES)])
    columns: dict[str, Any] = {role: find_column(table, name) for role, name in named.items()}
    values = {role: value for role, value in roles.items() if value is not None and role not in named}
    if isinstance(features, str) or (
        isinstance(features, list | tuple) and all(isinstance(f, str) for f in features)
    ):
        columns["features"] = find_columns(table, [features] if isinstance(features, str) else features)
    elif features is not None:
        values["features"] = features
    if not values:
        return table, columns

    frame = table.frame()
    added = [frame]
    for role, value in values.items():
        extra = aligned(value, frame, role, indexed=isinstance(data, pd.DataFrame | pd.Series))
        if role != "features" and extra.shape[1] != 1:
            raise InputError(f"{role} has {extra.shape[1]} columns; give one value for each row.")
        names = [f"\0{name}" for name in extra.columns] if role == "features" else [f"\0{role}"]
        columns[role] = names if role == "features" else names[0]
        added.append(extra.set_axis(names, axis=1))
    text = [*table.text, *(columns[role] for role in values if role in TEXT_ROLES)]
    return FrameTable(pd.concat(added, axis=1), table.name, table.named, text), columns


def aligned(value: Any, frame: pd.DataFrame, role: str, *, indexed: bool) -> pd.DataFrame:
    """`value` as a frame on the index of `frame`. Rows pair by position, so a shuffled index is refused."""
    if isinstance(value, pd.Series | pd.DataFrame):
        extra = pd.DataFrame(value)
        shuffled = indexed and len(extra) == len(frame) and not extra.index.equals(frame.index)
        if shuffled and extra.index.isin(frame.index).all():
            raise InputError(
                f"{role} has the rows' index in another order; align it with .loc, or pass .to_numpy()."
            )
    else:
        extra = open_table(value, text=[0] if role in TEXT_ROLES else []).frame()
    if len(extra) != len(frame):
        raise InputError(f"{role} has {len(extra):,} values for {len(frame):,} rows; give one for each row.")
    return extra.set_axis(frame.index)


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


def positive_class(positive: Any, classes: np.ndarray) -> int | None:
    """The class that the user names, or 1 or True where the labels make that plain."""
    if positive is not None:
        return match_class(positive, classes)
    return 1 if classes.dtype.kind in "biu" and classes.astype(int).tolist() == [0, 1] else None

"""Arguments that hold one value a row: each may be a column's name or the values themselves."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.align import pair
from bayesshift.io.frames import Part
from bayesshift.io.names import find_column, find_columns, has_columns
from bayesshift.io.tables import Table, open_table

NUMBER_ROLES = ("weights", "chance", "features")  # every other names things, and is read as it is written
MOST_CROSSED = 12


def by_columns(by: Any) -> list[str]:
    """The names of the columns that `by` may mean: one, or several to be crossed."""
    names = list(by) if isinstance(by, list | tuple) and len(by) <= MOST_CROSSED else [by]
    return names if all(isinstance(name, str) for name in names) and len({*names}) == len(names) else []


def attach(
    data: Any, text: Iterable[Any] = (), *, encoding: str | None = None, features: Any = None, **roles: Any
) -> tuple[Table, dict[str, Any]]:
    """Open `data`, and find or add a column for each role that is given. `features` gets a list of them."""
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    text = [*text, *(name for role, name in named.items() if role not in NUMBER_ROLES)]
    crossed = by_columns(roles.get("by"))
    table = open_table(data, text=[*text, *crossed], encoding=encoding)
    columns: dict[str, Any] = {role: find_column(table, name) for role, name in named.items()}
    if any(has_columns(table, [name]) for name in crossed):  # or else they are a few rows' strata
        found = (*dict.fromkeys(find_columns(table, crossed)),)
        columns["by"] = found if found[1:] else found[0]
    values = {role: value for role, value in roles.items() if value is not None and role not in columns}
    if isinstance(features, str) or (
        isinstance(features, list | tuple) and all(isinstance(f, str) for f in features)
    ):
        columns["features"] = find_columns(table, [features] if isinstance(features, str) else features)
    elif features is not None:
        values["features"] = features
    if not values:
        return table, columns

    frame = table.unjudged()
    added, rows, paths = [frame], table.key(frame), table.paths
    first: tuple[str, pd.Index] | None = None
    for role, value in values.items():
        given = open_table(
            value, text=[0, getattr(value, "name", 0)] * (role not in NUMBER_ROLES), encoding=encoding
        )
        extra, paths = given.frame(), paths + given.paths
        if role != "features" and extra.shape[1] != 1:
            raise InputError(f"{role} has {extra.shape[1]} columns; give one value for each row.")
        if isinstance(rows, int) and isinstance(own := given.key(extra), pd.Index):
            first = first or (role, own)
            _refuse_two_orders(*first, role, own)
        names = [f"\0{name}" for name in extra.columns] if role == "features" else [f"\0{role}"]
        columns[role] = names if role == "features" else names[0]
        places = pair(given.key(extra), rows, role, partial=role in ("labels", "chance"))
        extra = extra if isinstance(places, slice) else extra.reset_index(drop=True).reindex(places)
        added.append(extra.set_axis(frame.index).set_axis(names, axis=1))
    whole = Part(table, pd.concat(added, axis=1), text=[columns[r] for r in values if r not in NUMBER_ROLES])
    whole.paths = paths
    return whole, columns


def _refuse_two_orders(first: str, index: pd.Index, role: str, own: pd.Index) -> None:
    if len(own) == len(index) and not own.equals(index) and own.isin(index).all():
        raise InputError(
            f"{first} and {role} have one index in two orders, and the rows have none to choose by; give the "
            "rows as a frame with that index, or sort the two alike."
        )

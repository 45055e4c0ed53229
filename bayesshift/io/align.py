"""Pairing values with rows. Whatever has an index pairs by it, and the rule is written here alone."""

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.names import quote


def pair(
    values: pd.Index | int, rows: pd.Index | int, name: str, *, partial: bool = False
) -> np.ndarray | slice:
    """Return, for each row, the position of its value.

    Parameters
    ----------
    values, rows : Index or int
        Each side's index, or its length if it has none. Unless both have one, they pair by position.
    name : str
        What messages call the values.
    partial : bool
        Whether the values may be for only some of the rows. The others then get -1.
    """
    n, m = (side if isinstance(side, int) else len(side) for side in (values, rows))
    unequal = InputError(f"{name} has {n:,} values for {m:,} rows; give one for each row.")
    if isinstance(values, int) or isinstance(rows, int):
        if n != m:
            raise unequal
        return slice(None)
    if values.equals(rows):
        return slice(None)
    # The shorter may have been numbered afresh, and would then match rows that are not its own.
    if n != m and _from_zero(values if n < m else rows):
        raise unequal
    remedy = "give it the rows' index, or pass .to_numpy() to pair by position"
    if not (values.is_unique and (rows.is_unique or n != m)):
        raise InputError(f"{name} has another index than the rows, and one repeats a label; {remedy}.")
    places = values.get_indexer(rows) if values.nlevels == rows.nlevels else np.full(m, -1)
    if (places >= 0).all() or (partial and (places >= 0).sum() == n):
        return places
    in_order = values.is_monotonic_increasing and rows.is_monotonic_increasing
    if n == m and in_order and (_from_zero(values) or _from_zero(rows)):
        return slice(None)  # one was numbered afresh, and neither has been re-sorted
    if n != m and not partial:
        raise unequal
    stray = values.difference(rows)[0] if partial and n < m else rows[places.argmin()]
    raise InputError(f"{name} and the rows differ in their indexes, as at {quote(stray)}; {remedy}.")


def _from_zero(index: pd.Index) -> bool:
    return index.dtype.kind in "iu" and len(index) > 0 and index.min() == 0 and index.max() == len(index) - 1


def index_of(data: object) -> pd.Index | None:
    """Return the index of a pandas object, or None for anything else."""
    return data.index if isinstance(data, pd.Series | pd.DataFrame) else None

"""The source's periods, and where in time any other period lies among them."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayesshift.errors import InputError
from bayesshift.io.names import listing, stratum_keys
from bayesshift.io.records import record


@record
class Calendar:
    column: str | None
    names: np.ndarray  # (G,): earliest first

    @property
    def times(self) -> np.ndarray:
        return self.place(self.names[:0])[0]

    def place(self, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times of these periods and of `others`, in units of the usual step from one to the next.

        Numbers and dates keep their gaps. Other names follow one another, the source's first.
        """
        own, keys = stratum_keys(self.names).tolist(), stratum_keys(others).tolist()
        known = pd.Index([*own, *(key for key in keys if key not in own)])
        values = _numbers(known)
        if values is None and len(others) and _numbers(pd.Index(own)) is not None:
            raise InputError(
                f"The target's periods {listing(others, 3)} are not written as the source's are, "
                f"{listing(self.names, 3)}; write them the same way."
            )
        if values is None or (np.diff(values[: len(own)]) <= 0).any():  # a categorical's own order
            values = np.arange(len(known))
        times = (values - values[0]) / np.median(np.diff(values[: len(own)]))
        return times[: len(own)], times[known.get_indexer(keys)]


def as_days(names: Iterable[Any]) -> np.ndarray | None:
    """Days since the first of these dates; None unless there is just one way to read them all as dates."""
    texts = pd.Index([str(name).strip().title() for name in names])
    with warnings.catch_warnings(action="ignore"):  # pandas warns of whichever order it had to give up
        forms = {guess_datetime_format(text, dayfirst) for text in texts[:40] for dayfirst in (False, True)}
    readings = set()
    for form in ["ISO8601", *(form for form in forms if form and "%Y" in form[2:])]:
        if (dates := pd.to_datetime(texts, errors="coerce", format=form, utc=True)).notna().all():
            readings.add(tuple((dates - dates[0]) / pd.Timedelta(days=1)))
    return np.array(readings.pop()) if len(readings) == 1 else None


def _numbers(keys: pd.Index) -> np.ndarray | None:
    """Numbers, days, or the one number in names such as "week 3"."""
    if (values := pd.to_numeric(keys, errors="coerce")).notna().all():
        return values.to_numpy(float)
    if (days := as_days(keys)) is not None:
        return days
    pieces = [re.split(r"(\d+)", key) for key in keys]
    if all(len(piece) == 3 and piece[::2] == pieces[0][::2] for piece in pieces):
        return np.array([float(piece[1]) for piece in pieces])
    return None

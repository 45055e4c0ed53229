"""One interface to every kind of table: files, frames, arrays and Dask collections."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.names import find_columns
from bayesshift.io.progress import track


class Table:
    def __init__(self, frame: pd.DataFrame, name: str, named: bool, in_memory: bool) -> None:
        self._frame, self.name, self.named, self.in_memory = frame, name, named, in_memory
        self.columns: list[Any] = list(frame.columns)

    def frame(self, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
        return self._frame if columns is None else self._frame[find_columns(self, columns)]

    def chunks(self, columns: Sequence[Hashable] | None = None) -> Iterator[pd.DataFrame]:
        yield self.frame(columns)

    def map[T](
        self,
        function: Callable[[pd.DataFrame], T],
        columns: Sequence[Hashable] | None = None,
        *,
        progress: str | None = None,
    ) -> Iterator[T]:
        results = map(function, self.chunks(columns))
        return track(results, progress) if progress else results

    def place(self, index_label: Any) -> str:
        return f"{self.name}, row {index_label}"


def open_table(data: Any, *, text: Iterable[Hashable] = ()) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        frame = (
            pd.read_parquet(path)
            if path.suffix == ".parquet"
            else pd.read_csv(path, dtype=dict.fromkeys(text, str))
        )
        return Table(frame, path.name, True, False)
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.Series):
        return Table(data.to_frame(), "the table", data.name is not None, True)
    if isinstance(data, pd.DataFrame):
        return Table(data, "the table", True, True)
    return Table(pd.DataFrame(np.asarray(data), copy=False), "the array", False, True)


def numbers(
    table: Table, chunk: pd.DataFrame, columns: Sequence[Hashable], *, allow_missing: bool = False
) -> np.ndarray:
    values = chunk[list(columns)].to_numpy(dtype=float)
    if not allow_missing and not np.isfinite(values).all():
        raise InputError(f"{table.name} has a blank or infinite value.")
    return values

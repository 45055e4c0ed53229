"""The interface that every kind of table offers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.names import find_columns, name_key, quote
from bayesshift.io.progress import track
from bayesshift.io.threads import in_threads

type Columns = Iterable[Hashable] | None


class Table(ABC):
    """Rows and named columns, wherever they are kept. Make one with `open_table`.

    Attributes
    ----------
    name : str
        What messages call the table.
    columns : list
        The columns' labels.
    named : bool
        False if the labels are only positions, as for an array.
    in_memory : bool
        True for frames and arrays.
    indexed : bool
        Whether the rows have an index of the user's own, by which other arguments pair with them.
    paths : tuple of Path
        The files that it was read from, which must never be written over.
    encoding : str or None
        That of a text file.
    """

    named = True
    in_memory = False
    indexed = False
    paths: tuple[Path, ...] = ()
    encoding: str | None = None

    def __init__(self, name: str, columns: Iterable[Any], text: Iterable[Hashable]) -> None:
        self.name, self.columns = name, list(columns)
        if len(set(self.columns)) < len(self.columns):
            twice = Counter(self.columns).most_common(1)[0][0]
            raise InputError(f"Two columns of {name} are named {quote(twice)}. Rename or remove one.")
        keys = {name_key(column) for column in text}
        self.text = {column for column in self.columns if name_key(column) in keys} if keys else set()

    @abstractmethod
    def frame(self, columns: Columns = None) -> pd.DataFrame:
        """Return all rows of these columns (by default, of all)."""

    @abstractmethod
    def chunks(self, columns: Columns = None) -> Iterator[pd.DataFrame]:
        """Yield all rows of these columns in order, a few million cells at a time."""

    def map[T](
        self,
        function: Callable[[pd.DataFrame], T],
        columns: Columns = None,
        *,
        progress: str | None = None,
        threads: bool = False,
    ) -> Iterator[T]:
        """Yield `function(chunk)` for each chunk, in order; for Dask, computed on the workers.

        `progress` describes the work beside a progress bar, which shows only if it lasts. With `threads`,
        several chunks are worked on at once.
        """
        chosen = self._choose(columns)
        results = self._apply(function, chosen, threads)
        return track(results, progress, self._count(chosen)) if progress else results

    def unjudged(self) -> pd.DataFrame:
        """Return all rows and columns; where possible, without refusing a column that may never be used."""
        return self.frame()

    def kept(self) -> "Table | None":
        """Return a table that will always give today's rows or an error, if one can be had cheaply."""
        return self

    def key(self, chunk: pd.DataFrame) -> pd.Index | int:
        """Return what `pair` needs to know of a chunk's rows."""
        return chunk.index if self.indexed else len(chunk)

    def place(self, index_label: Any) -> str:
        """Return the words for the row with this label in a chunk's index, such as "file.csv, row 12"."""
        return f"{self.name}, row {quote(index_label)}"

    def row_numbers(self, start: int, count: int) -> np.ndarray:
        """Return the numbers, from 1, of the `count` rows that follow the first `start`."""
        return start + 1 + np.arange(count)

    def _choose(self, columns: Columns) -> list[Any]:
        return self.columns if columns is None else list(dict.fromkeys(find_columns(self, columns)))

    def _apply[T](
        self, function: Callable[[pd.DataFrame], T], columns: list[Any], threads: bool
    ) -> Iterator[T]:
        return (in_threads if threads else map)(function, self.chunks(columns))

    @abstractmethod
    def _count(self, columns: list[Any]) -> int | None:
        """Return the number of chunks, if it is known."""


def to_pandas(cells: pa.Array | pa.ChunkedArray, *, exact: bool = False) -> Any:
    """Return Arrow cells as an array for pandas; with `exact`, integers stay integers beside blanks."""
    kind = cells.type
    if isinstance(kind, pa.UuidType):
        cells = pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.large_string())
    elif pa.types.is_decimal(kind):
        # By way of text, which rounds correctly.
        cells = cells.cast(pa.string()) if exact else cells.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_null(kind):
        cells = cells.cast(pa.float64())
    elif pa.types.is_string_view(kind):
        cells = cells.cast(pa.large_string())
    elif pa.types.is_dictionary(kind):  # older versions of PyArrow refuse Polars' unsigned indices
        values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        cells = cells.cast(pa.dictionary(pa.int32(), values, kind.ordered))
    elif cells.null_count and pa.types.is_boolean(kind):
        return pd.BooleanDtype().__from_arrow__(cells)
    elif cells.null_count and exact and pa.types.is_integer(kind):
        return (pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()).__from_arrow__(cells)
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        single = isinstance(cells, pa.ChunkedArray) and cells.num_chunks == 1
        return (cells.chunk(0) if single else cells).to_numpy(zero_copy_only=False)
    return cells.to_pandas().array

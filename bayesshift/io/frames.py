"""Tables that are already objects: frames and arrays, in memory or under Dask."""

import copy
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.base import Columns, Table, to_pandas
from bayesshift.io.cells import Survey
from bayesshift.io.names import quote
from bayesshift.io.sources import CHUNK_CELLS
from bayesshift.io.stored import HELD_BYTES


def survey_column(table: Table, column: pd.Series) -> tuple[Survey, pa.Array]:
    """Return a survey of a column of text or objects, and its cells as text."""
    try:
        cells = pa.array(column.astype("string"), pa.large_string(), from_pandas=True)
    except UnicodeError as error:
        raise InputError(
            f"Column {quote(column.name)} of {table.name} holds bytes that are not text. Decode or drop it."
        ) from error
    survey = Survey(column.name, lambda row: table.place(column.index[row]))
    survey.add(cells)
    return survey, cells


class FrameTable(Table):
    """A pandas frame. It keeps its types, but numbers held as text or objects are read as numbers."""

    in_memory = True

    def __init__(
        self, frame: pd.DataFrame, name: str, named: bool, text: Iterable[Hashable], indexed: bool = False
    ) -> None:
        super().__init__(name, frame.columns.tolist(), text)
        self._frame, self.named, self.indexed = frame, named, indexed
        self._unjudged = {
            column
            for column, dtype in zip(self.columns, frame.dtypes.tolist(), strict=True)
            if dtype.kind in "OU" and not isinstance(dtype, pd.CategoricalDtype) and column not in self.text
        }

    def frame(self, columns: Columns = None) -> pd.DataFrame:
        chosen = self._choose(columns)
        for name in [name for name in chosen if name in self._unjudged]:
            column = self._frame[name]
            survey, cells = survey_column(self, column)
            kind = survey.settle()
            objects = pd.api.types.infer_dtype(column) != "string"
            if survey.holds_decimals(kind) or (objects and kind != "text"):
                self._frame = self._frame.copy(deep=False)
                self._frame[name] = to_pandas(survey.convert(cells, kind))
            self._unjudged.remove(name)
        return self._frame.copy(deep=False) if chosen == self.columns else self._frame[chosen]

    def unjudged(self) -> pd.DataFrame:
        return self._frame

    def kept(self) -> Table | None:
        # A large frame is shared, if pandas copies on writing. Nothing guards a large array.
        small, own = 8 * self._frame.size <= HELD_BYTES, copy.copy(self)
        if not (small or self.named):
            return None
        guarded = not pd.__version__.startswith("2.") or pd.options.mode.copy_on_write is True
        own._frame, own._unjudged = self._frame.copy(deep=small or not guarded), set(self._unjudged)
        return own

    def chunks(self, columns: Columns = None) -> Iterator[pd.DataFrame]:
        frame = self.frame(columns)
        step = max(1, CHUNK_CELLS // max(1, frame.shape[1]))
        if len(frame) <= step:
            yield frame
        else:
            yield from (frame.iloc[start : start + step] for start in range(0, len(frame), step))

    def _count(self, columns: list[Any]) -> int:
        return -(-len(self._frame) // max(1, CHUNK_CELLS // max(1, len(columns))))


class Part(FrameTable):
    """Some rows or columns of a table, perhaps with more beside them. Messages place them in the whole."""

    def __init__(
        self, whole: Table, frame: pd.DataFrame, rows: np.ndarray | None = None, text: Iterable[Hashable] = ()
    ) -> None:
        own = frame if rows is None else frame[rows]
        super().__init__(
            own, whole.name, whole.named, [*whole.text, *text], not isinstance(whole.key(frame), int)
        )
        self.paths, self.encoding, self.in_memory = whole.paths, whole.encoding, whole.in_memory
        self._whole, self._rows = whole, np.arange(len(frame)) if rows is None else np.flatnonzero(rows)

    def row_numbers(self, start: int, count: int) -> np.ndarray:
        return 1 + self._rows[start : start + count]

    def place(self, index_label: Any) -> str:
        return self._whole.place(index_label)


class DaskTable(Table):
    """A Dask data frame, whose chunks are its partitions."""

    def __init__(self, frame: Any, name: str, named: bool, text: Iterable[Hashable]) -> None:
        super().__init__(name, frame.columns.tolist(), text)
        self._frame, self.named, self.indexed = frame, named, named

    def kept(self) -> None:
        return None  # its files may change, and it may be far too large to copy

    def key(self, chunk: pd.DataFrame) -> pd.Index | int:
        # Partitions that were read from files each count from 0, which is no index of the user's.
        return super().key(chunk) if chunk.index.is_unique else len(chunk)

    def __getstate__(self) -> dict[str, Any]:
        # A mapped function carries the table for its messages; the data must not travel with it.
        return {**self.__dict__, "_frame": None}

    def frame(self, columns: Columns = None) -> pd.DataFrame:
        return FrameTable(
            self._frame[self._choose(columns)].compute(), self.name, self.named, self.text
        ).frame()

    def chunks(self, columns: Columns = None) -> Iterator[pd.DataFrame]:
        return self.map(lambda chunk: chunk, columns)

    def _count(self, columns: list[Any]) -> int:
        return self._frame.npartitions

    def _apply[T](
        self, function: Callable[[pd.DataFrame], T], columns: list[Any], threads: bool
    ) -> Iterator[T]:
        import dask
        from dask.optimization import cull

        def work(partition: pd.DataFrame) -> list[T]:
            if not len(partition):
                return []
            return [function(FrameTable(partition, self.name, self.named, self.text).frame())]

        partitions, step = self._frame[columns].to_delayed(), 4 * _threads()
        tasks = [*map(dask.delayed(work, pure=False), partitions)]
        graph = dict(partitions[-1].dask)
        if len(tasks) > step and len(cull(graph, [partitions[-1].key])[0]) * len(tasks) > 2 * len(graph):
            tasks = dask.persist(*tasks)  # they share work, such as a shuffle, which each batch would repeat
        # A few partitions for each thread at a time: all stay busy, and results do not pile up here.
        for some in batched(tasks, step):
            for results in dask.compute(*some):
                yield from results


def _threads() -> int:
    try:
        return max(1, sum(sys.modules["distributed"].get_client().nthreads().values()))
    except (KeyError, ValueError):  # no cluster
        return os.cpu_count() or 1

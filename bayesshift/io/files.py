"""Tables in files, read in chunks so that they may be larger than memory."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.base import Columns, Table, to_pandas
from bayesshift.io.cells import Kind, Survey, blank_to_null
from bayesshift.io.delimited import Delimited
from bayesshift.io.progress import track
from bayesshift.io.sources import CHUNK_CELLS, JsonLines, Parquet, Source
from bayesshift.io.stored import File
from bayesshift.io.workbook import Workbook

CHUNK_BYTES = 1 << 26
_TEXT: dict[str, type[Source]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), Delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), JsonLines),
}
_BINARY: dict[str, type[Source]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), Workbook),
}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = " ".join(str(error.strerror or error).split()).rstrip(".")
        raise InputError(
            f"Cannot read {path}: {cause}. Check that it is whole and that you may read it."
        ) from error


def reader_for(path: Path) -> type[Source] | None:
    if path.suffix == ".gz":
        return _TEXT.get(Path(path.stem).suffix.lower())
    return (_TEXT | _BINARY).get(path.suffix.lower())


def _open(location: str, encoding: str | None) -> Source:
    if "://" in location:
        raise InputError("Only local files are read, not web or storage addresses. Download the file first.")
    path = Path(location).expanduser()
    with _reading(path):
        if not path.exists():
            raise InputError(f"There is no file {location!r}. Check the name and the folder.")
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file, and it must be read twice. Save it to a file.")
        if (source := reader_for(path)) is None:
            raise InputError(
                f"Cannot tell the format of {path.name}. Give a .csv, .tsv, .parquet, .xlsx or .jsonl file."
            )
        if not path.stat().st_size:
            raise InputError(f"{path.name} is empty. Give a table with a header and some rows.")
        return source(File(path.absolute()), encoding)


class FileTable(Table):
    """A file. Columns of text are surveyed from top to bottom once, before any of them is converted."""

    def __init__(self, location: str, text: Iterable[Hashable], encoding: str | None) -> None:
        self._source = _open(location, encoding)
        super().__init__(self._source.name, self._source.columns, text)
        self.paths = (self._source.file.path,)
        self.encoding = self._source.text.encoding if self._source.text else None
        self._settled: dict[str, tuple[Survey, Kind] | None] = {}
        self._rows: int | None = None

    def place(self, index_label: Any) -> str:
        return self._source.place(int(index_label))

    def frame(self, columns: Columns = None) -> pd.DataFrame:
        chosen = self._choose(columns)
        tables = list(self._read(chosen))
        self._survey(chosen, tables)
        return self._convert(pa.concat_tables(tables), chosen, 0)

    def chunks(self, columns: Columns = None) -> Iterator[pd.DataFrame]:
        chosen = self._choose(columns)
        tables = self._read(chosen)
        if self._unsettled(chosen) or (self._rows is None and not self._source.typed):
            head = list(islice(tables, 2))
            self._survey(chosen, track(chain(head, tables), f"Checking {self.name}"))
            tables = iter(head) if len(head) == 1 else self._read(chosen)
            del head
        start = 0
        for table in tables:
            yield self._convert(table, chosen, start)
            start += len(table)

    def _count(self, columns: list[Any]) -> int | None:
        rows = self._rows or self._source.rows
        return -(-rows // self._step(columns)) if rows else None

    def _step(self, columns: list[str]) -> int:
        return max(1, CHUNK_CELLS // max(1, len(columns)))

    def _read(self, columns: list[str]) -> Iterator[pa.Table]:
        """Yield the file's own pieces, regrouped to the size of a chunk."""
        step, held, rows, size, empty = self._step(columns), [], 0, 0, True
        with _reading(self._source.file.path):
            for table in self._source.tables(columns or self.columns[:1]):
                held.append(table)
                rows, size, empty = rows + len(table), size + table.get_total_buffer_size(), False
                while rows >= step or size > CHUNK_BYTES:
                    whole = pa.concat_tables(held)
                    yield whole.slice(0, step)
                    rows, size = max(rows - step, 0), 0
                    held = [whole.slice(step)] if rows else []
        if empty:
            raise InputError(f"{self.name} has column names but no rows. Give a table with some rows.")
        if rows:
            yield pa.concat_tables(held)

    def _unsettled(self, columns: list[str]) -> list[str]:
        judged = (name for name in columns if name not in self.text and self._source.may_hold_text(name))
        return [name for name in judged if name not in self._settled]

    def _survey(self, columns: list[str], tables: Iterable[pa.Table]) -> None:
        surveys = [Survey(name, self._source.place, self._source.style) for name in self._unsettled(columns)]
        rows = 0
        for table in tables:
            rows += len(table)
            for survey in surveys:
                survey.add(table[survey.column].cast(pa.large_string()))
        self._rows = rows
        for survey in surveys:
            kind = survey.settle()
            keep = self._source.typed and not survey.holds_decimals(kind)
            self._settled[survey.column] = None if keep else (survey, kind)

    def _convert(self, table: pa.Table, columns: list[str], start: int) -> pd.DataFrame:
        arrays = {}
        for name in columns:
            cells = table[name]
            if settled := self._settled.get(name):
                cells = settled[0].convert(cells.cast(pa.large_string()), settled[1])
            elif not self._source.typed:
                cells = blank_to_null(cells)
            arrays[name] = to_pandas(cells, exact=name in self.text)
        return pd.DataFrame(arrays, index=pd.RangeIndex(start, start + len(table)), copy=False)

"""What each file format supplies to the reader; and Parquet and JSON Lines."""

import datetime
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import batched, islice
from typing import Any

import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.cells import Style
from bayesshift.io.names import quote, tidy
from bayesshift.io.stored import File, TextFile

CHUNK_CELLS = 1 << 21


class Source(ABC):
    """A file's column names and cells. Unless it is `typed`, every cell is text."""

    columns: list[str]
    rows: int | None = None  # if the file says
    typed = False
    style = Style()
    text: TextFile | None = None

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self.name = file, file.name

    @abstractmethod
    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        """Yield these columns of every row, in pieces of bounded size."""

    @abstractmethod
    def line(self, row: int) -> int:
        """Return the number under which an editor shows the row at this position."""

    def place(self, row: int) -> str:
        """Return the words for a row's position."""
        return f"{self.name}, row {self.line(row)}"

    def may_hold_text(self, column: str) -> bool:
        """Return whether a column's cells are text."""
        return True

    def unreadable(self, error: Exception) -> InputError:
        """Return the message for a file that its library cannot read."""
        cause = tidy("".join(c if c.isprintable() else " " for c in str(error)))[:200].rstrip(".")
        return InputError(
            f"Cannot read {self.name}: {cause}. Check that it is whole and that its suffix is right."
        )


class Parquet(Source):
    """A Parquet file, of which only the columns asked for are read."""

    typed = True

    def __init__(self, file: File, encoding: str | None) -> None:
        import pyarrow.parquet as pq

        super().__init__(file, encoding)
        try:
            with file.open() as stream:
                parquet = pq.ParquetFile(stream)
                self.schema, self.rows = parquet.schema_arrow, parquet.metadata.num_rows
        except pa.ArrowException as error:
            raise self.unreadable(error) from error
        self.columns = [name for name in self.schema.names if not name.startswith("__index_level_")]

    def may_hold_text(self, column: str) -> bool:
        return self.schema.field(column).type in (pa.string(), pa.large_string(), pa.string_view())

    def line(self, row: int) -> int:
        return row + 1

    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        # A cell of text may be a whole document.
        rows = max(1, CHUNK_CELLS // max(1, sum(64 if self.may_hold_text(name) else 1 for name in columns)))
        try:
            with self.file.open() as stream:
                file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 18)
                for batch in file.iter_batches(rows, columns=columns):
                    yield pa.Table.from_batches([batch.select(columns)])
        except pa.ArrowException as error:
            raise self.unreadable(error) from error


def as_text(value: Any) -> str:
    """Return a cell of a workbook or a JSON record as CSV would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


class JsonLines(Source):
    """One JSON object a line. A key may first appear on any line, so opening reads them all."""

    def __init__(self, file: File, encoding: str | None) -> None:
        super().__init__(file, encoding)
        self.text: TextFile = TextFile(file, encoding)
        seen: dict[str, Any] = {}
        for _, record in self._records():
            seen.update(record)
        self.columns = list(seen)
        if not seen:
            raise InputError(f"{self.name} is empty. Give one JSON object a line.")

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        # Numbers stay as written, to be judged like those of any other file.
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        with self.text.open() as lines:
            for number, line in enumerate(lines, 1):
                if line.isspace():
                    continue
                try:
                    record = decode(line)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"{self.name}, row {number}: {quote(line.strip())} is not a JSON object. "
                        "Give one whole object a line, with no commas between the lines."
                    )
                yield number, record

    def line(self, row: int) -> int:
        return next(islice(self._records(), row, None), (row + 1,))[0]

    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        for batch in batched(self._records(), max(1, 50_000 // len(self.columns))):
            try:
                cells = [
                    pa.array([as_text(record.get(name)) for _, record in batch], pa.string())
                    for name in columns
                ]
            except UnicodeError as error:  # half of a surrogate pair
                raise self.unreadable(error) from error
            yield pa.table(cells, columns)

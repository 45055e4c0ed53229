"""What each file format supplies to the reader, and the formats other than CSV."""

import datetime
import io
import json
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.cells import Style, decimal_mark
from bayesshift.io.layout import HEAD_ROWS, Layout, find_header, is_blank
from bayesshift.io.names import listing, quote, tidy

CHUNK_CELLS = 1 << 21
HEAD_BYTES = 1 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Source(ABC):
    """A file's column names and cells. Unless it is `typed`, every cell is text."""

    columns: list[str]
    rows: int | None = None  # if the file says
    typed = False
    style = Style()

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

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


class TextFile:
    """A text file in UTF-8, UTF-16 or the Western Windows code page, perhaps compressed."""

    def __init__(self, path: Path) -> None:
        from charset_normalizer import from_bytes

        self.path = path
        with pa.input_stream(path) as stream:
            head = stream.read(HEAD_BYTES)
            while head[-1:] > b"\x7f" and len(head) < 2 * HEAD_BYTES and (more := stream.read(2)):
                head += more  # do not stop inside a character
        # Its own ranking misjudges a few accents among many digits, so ask only which of these fit.
        matches = from_bytes(head, cp_isolation=ENCODINGS, threshold=10)
        match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
        if match is None or "\0" in str(match)[:4]:
            raise self._undecodable()
        self.encoding, self.head = match.encoding.replace("_", "-"), str(match)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file as text."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), encoding, newline="") as lines:
                yield lines
        except UnicodeError as error:
            raise self._undecodable() from error

    @contextmanager
    def as_utf8(self) -> Iterator[Path]:
        """Yield the path of the file, or of a private copy in UTF-8."""
        if self.encoding == "utf-8":
            yield self.path
            return
        # Arrow can recode as it reads, but on a thread that crashes Python's exit if reading stops early.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "table")
            with self.open() as lines, path.open("w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(lines, copy)
            yield path

    def _undecodable(self) -> InputError:
        return InputError(f"{self.path.name} is not text in one encoding that can be told. Save it as UTF-8.")


class Parquet(Source):
    """A Parquet file, of which only the columns asked for are read."""

    typed = True

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        super().__init__(path)
        try:
            with pa.OSFile(str(path)) as file:
                parquet = pq.ParquetFile(file)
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
            with pa.OSFile(str(self.path)) as stream:
                file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 18)
                for batch in file.iter_batches(rows, columns=columns):
                    yield pa.Table.from_batches([batch.select(columns)])
        except pa.ArrowException as error:
            raise self.unreadable(error) from error


def _text(value: Any) -> str:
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


class Workbook(Source):
    """The one sheet of a workbook that holds a table. Sheets of notes are passed over."""

    def __init__(self, path: Path) -> None:
        import python_calamine as calamine

        super().__init__(path)
        try:
            with calamine.CalamineWorkbook.from_path(path) as book:
                sheets = {
                    sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                        skip_empty_area=False
                    )
                    for sheet in book.sheets_metadata
                    if sheet.visible == calamine.SheetVisibleEnum.Visible
                    and sheet.typ == calamine.SheetTypeEnum.WorkSheet
                }
        except calamine.CalamineError as error:
            raise self.unreadable(error) from error
        grids = {name: [[_text(cell) for cell in row] for row in rows] for name, rows in sheets.items()}
        grids = {name: grid for name, grid in grids.items() if not all(map(is_blank, grid[:HEAD_ROWS]))}
        if not grids:
            raise InputError(f"{self.name} is empty. Give a table with a header and some rows.")
        headers = {name: find_header(grid[:HEAD_ROWS]) for name, grid in grids.items()}
        names = {name: {tidy(cell) for cell in grids[name][at]} - {""} for name, at in headers.items()}
        sizes = {name: len(names[name]) * (len(grids[name]) - at) for name, at in headers.items()}
        sheet = max(sizes, key=sizes.__getitem__)
        tables = [name for name in grids if names[name] & names[sheet] or 5 * sizes[name] > sizes[sheet]]
        if len(tables) > 1:
            raise InputError(
                f"{self.name} has tables on the sheets {listing(tables)}. Save one as a file of its own."
            )
        grid, at = grids[sheet], headers[sheet]
        written = [
            cell for row in sheets[sheet][at : at + HEAD_ROWS] for cell in row if isinstance(cell, str)
        ]
        self.style = Style(decimal_mark(pa.array(written, pa.string())))  # of numbers stored as text
        self.lines = [i + 1 for i in range(at, len(grid)) if not is_blank(grid[i])]
        body = [grid[line - 1] for line in self.lines[1:]]
        self.layout = Layout(grid[at], body[:HEAD_ROWS], self.place)
        self.columns = list(self.layout.positions)
        self.cells = pa.table(
            {str(j): pa.array([r[j] for r in body], pa.string()) for j in range(len(grid[at]))}
        )

    def line(self, row: int) -> int:
        return self.lines[row + 1]

    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        return self.layout.rows([self.cells], columns)


class JsonLines(Source):
    """One JSON object a line. A key may first appear on any line, so opening reads them all."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.file = TextFile(path)
        seen: dict[str, Any] = {}
        for _, record in self._records():
            seen.update(record)
        self.columns = list(seen)
        if not seen:
            raise InputError(f"{self.name} is empty. Give one JSON object a line.")

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        # Numbers stay as written, to be judged like those of any other file.
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        with self.file.open() as lines:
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
                    pa.array([_text(record.get(name)) for _, record in batch], pa.string())
                    for name in columns
                ]
            except UnicodeError as error:  # half of a surrogate pair
                raise self.unreadable(error) from error
            yield pa.table(cells, columns)

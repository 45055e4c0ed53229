"""CSV and TSV files, as cells of text."""

import csv
import io
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import batched, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesshift.errors import InputError
from bayesshift.io.cells import Style, decimal_mark
from bayesshift.io.layout import HEAD_ROWS, Layout, find_header, is_blank
from bayesshift.io.sources import Source
from bayesshift.io.stored import File, TextFile

BLOCK_BYTES = 1 << 21


def _delimiter(head: str) -> str:
    """Return the separator that splits the most rows, and the most evenly."""

    def merit(delimiter: str) -> tuple[int, int]:
        parsed = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in islice(parsed, HEAD_ROWS) if "".join(row).strip()]
        split = [row for row in rows if len(row) > 1]
        body = rows[len(rows) // 2 :]
        if not split or 2 * sum(len(row) > 1 for row in body) < len(body):
            return 0, 0
        if len(rows[0]) == 1 and not any(letter.isalpha() for row in split[:10] for letter in "".join(row)):
            return 0, 0  # one column of numbers with decimal commas
        return len(split), Counter(map(len, split)).most_common(1)[0][1]

    return max("\t;,|", key=merit)


class Delimited(Source):
    """A file of separated values. Arrow reads it; the standard library finds its header and its faults."""

    def __init__(self, file: File, encoding: str | None) -> None:
        super().__init__(file, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a cell may hold a whole document
        self.text: TextFile = TextFile(file, encoding)
        self.delimiter = _delimiter(self.text.head)
        self.quotes_checked = False
        head = list(islice(self._records(), HEAD_ROWS))
        rows = [row for _, _, row in head]
        if all(is_blank(row) for row in rows):
            raise InputError(f"{self.name} is empty. Give a table with a header and some rows.")
        self.header_at = find_header(rows)
        header, sample = (
            rows[self.header_at],
            [row for row in rows[self.header_at + 1 :] if not is_blank(row)],
        )
        self.skip = head[self.header_at][1]

        # Some programs end the header with a separator and not the rows, or the reverse.
        named = max((j + 1 for j, cell in enumerate(header) if cell.strip()), default=1)
        usual = Counter(map(len, sample)).most_common(1)[0][0] if sample else named
        self.width = max(named, usual)
        self.layout = Layout((header + [""] * self.width)[: self.width], sample, self.place)
        self.columns = list(self.layout.positions)
        self.spaced = self.width > 1 and self.text.head.count(f"{self.delimiter} ") >= max(
            1, self.text.head.count(self.delimiter)
        )
        cells = pa.array([cell for row in sample for cell in row[:50]], pa.string())
        self.style = Style(decimal_mark(cells), self.delimiter == ";")

    def _records(self, *, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each record's first line, last line and cells."""
        with self.text.open() as lines:
            reader, end = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict), 0
            try:
                for row in reader:
                    yield end + 1, reader.line_num, row
                    end = reader.line_num
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, row {end + 1}: a quotation mark opens a cell and is not closed. "
                    'Close it, and write a quotation mark inside a cell as "".'
                ) from error

    def _body(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the header and each later row that is not blank, with its line."""
        records = islice(self._records(strict=strict), self.header_at, None)
        return ((line, row) for line, _, row in records if not is_blank(row))

    def line(self, row: int) -> int:
        # Counted only when a message needs it, so that reading pays nothing for it.
        return next(islice(self._body(), row + 1, None), (row + self.skip + 1,))[0]

    def tables(self, columns: list[str]) -> Iterator[pa.Table]:
        return self.layout.rows(self._blocks(), columns)

    def _blocks(self) -> Iterator[pa.Table]:
        names, done = [str(j) for j in range(self.width)], 0
        padding, reader, released = f'{self.delimiter} \t\xa0\x1a"', None, threading.Event()

        def handler() -> Callable[[Any], str]:
            def skip_blank(row: Any) -> str:
                return "error" if row.text.strip(padding) else "skip"

            weakref.finalize(skip_blank, released.set)
            return skip_blank

        try:
            with self.text.as_utf8() as file:
                reader = pyarrow.csv.open_csv(
                    file,
                    pyarrow.csv.ReadOptions(
                        use_threads=False, block_size=BLOCK_BYTES, skip_rows=self.skip, column_names=names
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=handler(),
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for batch in reader:
                    # An unclosed quotation mark swallows the rows below it, and Arrow does not mind.
                    if not self.quotes_checked and any(_has_line_break(cells) for cells in batch.columns):
                        self._refuse_faults()
                        self.quotes_checked = True
                    done += len(batch)
                    yield pa.table(
                        [_unspace(c) for c in batch.columns] if self.spaced else batch.columns, names
                    )
        except (pa.ArrowInvalid, UnicodeError):
            self._refuse_faults()
            # The file is sound, but Arrow takes no cell longer than a block, nor a space before a quote.
            rows = (row for _, last, row in self._records() if last > self.skip and len(row) == self.width)
            for some in batched(islice(rows, done, None), 1_000):
                yield pa.table([pa.array(cells, pa.string()) for cells in zip(*some, strict=True)], names)
        finally:
            # One of Arrow's threads drops the handler, and aborts the process if Python has exited by then.
            del reader
            released.wait(0.2)

    def _refuse_faults(self) -> None:
        """Refuse the first malformed row, if there is one."""
        for line, row in islice(self._body(strict=True), 1, None):
            if len(row) != self.width:
                raise InputError(
                    f"{self.name}, row {line}, column {min(len(row), self.width) + 1}: the table has "
                    f"{self.width} columns and this row has {len(row)}. Correct or remove the row, and put "
                    f"quotation marks around any cell that holds {self.delimiter!r}."
                )


def _has_line_break(cells: pa.Array) -> bool:
    text = np.frombuffer(cells.buffers()[2] or b"", dtype=np.uint8)
    return bool(text.min(initial=255) <= 13 and ((text == 10) | (text == 13)).any())


def _unspace(cells: pa.Array) -> pa.Array:
    """Undo a space after each separator, which also hides quotation marks from Arrow."""
    return pc.replace_substring_regex(cells, r'^ "(.*)"$|^ (.*)$', r"\1\2")

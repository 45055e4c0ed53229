"""Find the table in a grid that people may have edited: its header, and the rows that are not data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesshift.errors import InputError
from bayesshift.io.cells import is_number, mask, trim
from bayesshift.io.names import MISSING, name_key, quote, tidy
from bayesshift.io.summaries import Finding, closing_total, notes, subtotals

HEAD_ROWS = 200  # rows looked at to find the header


def is_blank(row: Sequence[str]) -> bool:
    """Return whether a row has nothing in it."""
    return not any(cell.strip() for cell in row)


def _numeric(cells: Sequence[str]) -> np.ndarray:
    return is_number(pa.array(cells, pa.string()))


def find_header(rows: list[list[str]]) -> int:
    """Return the position of the header among a grid's first rows, of which some is not blank."""
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in rows]
    present = [i for i, cells in enumerate(filled) if cells]
    body = present[len(present) // 2 :]
    counts = np.bincount([j for i in body for j in filled[i]])
    used = set(np.flatnonzero(2 * counts >= len(body)).tolist()) or filled[body[-1]]
    needed = used - {0} or used  # pandas and R leave the first column unnamed

    # Details of an export, such as "Exported:" and a date, are never the header.
    details = {i for i in present if len(filled[i]) <= 2 and rows[i][min(filled[i])].strip().endswith(":")}
    header = next((i for i in present if i not in details and needed <= filled[i]), present[0])

    # A header that lacks a name is still the header; the row below it must not be taken for one.
    if header - 1 in set(present) - details:
        share = len(filled[header - 1] & used) / len(used)
        as_wide = len(rows[header - 1]) == len(rows[header])
        if (share > 0.5 and as_wide) or (share >= 0.5 and _numeric(rows[header]).any()):
            return header - 1

    # Above a narrow table a title is as wide as the header, but a blank row sets it apart.
    if len(used) <= 2 and len(present) > 2 and present[1] > header + 1:
        title, names, first = (rows[i] for i in present[:3])
        wordy = not _numeric(title + names).any() and not any(name_key(cell) in MISSING for cell in names)
        if wordy and used | filled[header] <= filled[present[1]] and names != title and _numeric(first).any():
            return present[1]
    return header


class Layout:
    """The named columns of a grid.

    Parameters
    ----------
    header : list of str
        The header's cells.
    sample : list of list of str
        The first rows below it.
    place : callable
        Gives the words for a position among the rows that are not blank; the header is -1.
    """

    def __init__(self, header: list[str], sample: list[list[str]], place: Callable[[int], str]) -> None:
        self.header, self.place = [tidy(cell) for cell in header], place
        self._refuse_data_as_header()
        self.positions: dict[str, int] = {}
        self.ignored: set[int] = set()
        for j, name in enumerate(self.header):
            if (j == 0 and not name) or re.fullmatch(r"Unnamed: 0(\.\d+)?", name):
                cells = [row[j].strip() for row in sample if len(row) > j and not is_blank(row)]
                if cells and all(cell.isdecimal() for cell in cells):  # row numbers are not a feature
                    self.ignored.add(j)
                    continue
                if any(cells) and "index" not in self.header:
                    name = name or "index"
            if name in self.positions:
                raise InputError(
                    f"{place(-1)}: columns {self.positions[name] + 1} and {j + 1} are both named "
                    f"{quote(name)}. Rename or remove one."
                )
            if name:
                self.positions[name] = j

    def _refuse_data_as_header(self) -> None:
        names = [name for name in self.header if name]
        numeric = [name for name, flag in zip(names, _numeric(names), strict=True) if flag]
        whole = all(name.isdecimal() for name in numeric)
        try:
            rising = all(float(a) < float(b) for a, b in pairwise(numeric))
        except ValueError:
            rising = False
        # Classes, years and wavelengths do name columns, but in order.
        if (whole and len(numeric) < len(names)) or (rising and len(numeric) >= (2 if whole else 5)):
            return
        if numeric:
            raise InputError(
                f"{self.place(-1)}: {quote(numeric[0])} looks like data, not a column name. "
                "Give every column a name in the table's first row."
            )

    def rows(self, tables: Iterable[pa.Table], columns: list[str]) -> Iterator[pa.Table]:
        """Yield some columns of the rows below the header, less blank rows; refuse rows that are not data."""
        start = 0
        last: list[pa.Table] = []
        shown = sorted({*self.positions.values(), *self.ignored})
        for table in tables:
            filled = np.zeros(len(table), dtype=int)
            for cells in table.columns:
                filled += mask(pc.is_valid(trim(cells)))
                if filled.min(initial=2) > 1:
                    break
            if not filled.all():
                table, filled = table.filter(filled > 0), filled[filled > 0]
            if len(table):
                self._refuse_unnamed(table, start)
                self._refuse_second_header(table, start)
                grid = table.select(shown)
                self._refuse(chain(subtotals(grid), notes(grid, filled == 1)), grid, shown, start)
                yield table.select([self.positions[name] for name in columns]).rename_columns(columns)
                start, last = start + len(table), [*last[-1:], grid]
        if last:
            end = pa.concat_tables(last)
            self._refuse(closing_total(end, len(end) == start), end, shown, start - len(end))

    def _refuse(self, found: Iterator[Finding], grid: pa.Table, shown: list[int], start: int) -> None:
        for row, j, problem in found:
            raise InputError(
                f"{self.place(start + row)}, column {quote(self.header[shown[j]] or shown[j] + 1)}: "
                f"{quote(grid[j][row].as_py())} {problem}. Remove this row, and any others like it."
            )

    def _refuse_unnamed(self, table: pa.Table, start: int) -> None:
        for j in sorted(set(range(table.num_columns)) - set(self.positions.values()) - self.ignored):
            filled = mask(pc.is_valid(trim(table[j])))
            if filled.any():
                row = int(filled.argmax())
                raise InputError(
                    f"{self.place(start + row)}, column {j + 1}: {quote(table[j][row].as_py())} has no "
                    "column name above it. Name the column or clear it."
                )

    def _refuse_second_header(self, table: pa.Table, start: int) -> None:
        named = [j for j in self.positions.values() if self.header[j]]
        if all(self.header[j].isdecimal() for j in named):  # a row of data may well be 0, 1
            return
        same = np.ones(len(table), dtype=bool)
        for j in named:
            cells = pc.utf8_lower(pc.utf8_trim(table[j], " \t\ufeff"))
            same &= mask(pc.equal(cells, pc.utf8_lower(pa.scalar(self.header[j], cells.type))))
            if not same.any():
                return
        # A lone column may be named after one of its values, as in spam: spam, ham.
        if len(named) > 1 or same.sum() <= max(1, len(table) // 100):
            raise InputError(
                f"{self.place(start + int(same.argmax()))}, column {quote(self.header[named[0]])}: "
                "the header is repeated here. Remove this row."
            )

"""Decide what a column of text holds, from all of its cells, and convert it.

A `Survey` sees every chunk before any is converted, so a column has one type from top to bottom.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesshift.errors import InputError
from bayesshift.io.names import MISSING, quote

type Cells = pa.Array | pa.ChunkedArray
type Kind = Literal["text", "bool", "int", "float"]

_EXACT = 2.0**53  # past this a float no longer holds every integer
UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no stored result
_ERROR = r"^#(div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|uncalculated!|#{2,})$"
_CODE = r"^[a-z].*\d"  # such as PC 17599; a number with a unit starts with its digits
_UNITS = "%$€£¥₹"


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_SPELLING = {".": _number(".", ","), ",": _number(",", ".")}


class Style(NamedTuple):
    """What the rest of a file says about its decimal mark."""

    seen: str | None = None  # the only mark that its unambiguous numbers use
    semicolons: bool = False  # as spreadsheets write where the mark is a comma

    @property
    def plain(self) -> bool:
        """Whether 1.234 can be trusted to be a little more than one."""
        return self.seen == "." or (self.seen is None and not self.semicolons)


def trim(cells: Cells) -> Cells:
    """Remove surrounding spaces, and make empty cells null."""
    return blank_to_null(pc.utf8_trim_whitespace(cells))


def blank_to_null(cells: Cells) -> Cells:
    """Make empty cells null."""
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def mask(flags: Cells) -> np.ndarray:
    """Return Arrow booleans as NumPy's, with null as false."""
    return np.asarray(pc.fill_null(flags, False))


def is_number(cells: Cells) -> np.ndarray:
    """Return whether each cell is a number, with either decimal mark."""
    bare, _ = _split(cells)
    return _spelled(bare, ".") | _spelled(bare, ",")


def decimal_mark(cells: Cells) -> str | None:
    """Return the decimal mark of these cells, if they show exactly one."""
    bare, _ = _split(cells)
    point, comma = _spelled(bare, "."), _spelled(bare, ",")
    marks = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    return marks[0] if len(marks) == 1 else None


def _spelled(bare: Cells, mark: str) -> np.ndarray:
    return mask(pc.match_substring_regex(bare, _SPELLING[mark]))


def _split(cells: Cells) -> tuple[Cells, Cells]:
    """Return the cells without a percent or currency sign, and with it; null where a number is missing."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():  # no-break spaces, full-width digits
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_lower(trim(cells))
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), None, cells)
    unit = rf"^([+-]?)[{_UNITS}] ?([^{_UNITS}]*)$|^([^{_UNITS}]*[\d.,]) ?[{_UNITS}]$"
    if not mask(pc.match_substring_regex(cells, f"[{_UNITS}]")).any():
        return cells, cells
    return pc.replace_substring_regex(cells, unit, r"\1\2\3"), cells


def _floats(cells: Cells) -> np.ndarray | None:
    """Return plainly written numbers, quickly, or None if there is anything else."""
    cells = blank_to_null(cells)
    try:
        pc.cast(cells[:100], pa.float64())  # a failing cast is slow, so try a few first
        return np.asarray(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None


class Survey:
    """What has been seen in one column.

    Parameters
    ----------
    column : hashable
        The column's name, for messages.
    place : callable
        Gives the words for a row's position, for messages.
    style : Style
        Settles whether 1.234 and 1,234 are thousands where the column itself does not.
    """

    def __init__(self, column: Any, place: Callable[[int], str], style: Style = Style()) -> None:  # noqa: B008
        self.column, self.place, self.style = column, place, style
        self.rows = self.numbers = self.words = self.truths = 0
        self.distinct_numbers = self.distinct_words = self.distinct_codes = 0  # the most in any one chunk
        self.fractions = self.huge = False
        self.first: dict[str, tuple[int, str]] = {}  # the first row and cell of each sort
        self.mark = "."

    def add(self, cells: Cells) -> None:
        """Take in the next rows."""
        values = _floats(cells)
        if values is not None:
            number = ~np.isnan(values)
            fraction = number & (values != np.floor(values))
        if values is not None and (self.style.plain or not mask(pc.match_substring(cells, ".")).any()):
            bare = cells
            self._note(".", fraction, cells)
            self._note("no unit", number & (values != 0), cells)
            self.fractions |= bool(fraction.any())
            self.distinct_numbers = max(self.distinct_numbers, len(np.unique(values[number][:100])))
            self.huge |= bool((np.abs(values) >= _EXACT).any())
        else:
            bare, number = self._add_spelled(cells)
        if number.any():
            self._add_codes(bare, cells)
        self.numbers += int(number.sum())
        self.rows += len(cells)

    def _add_spelled(self, cells: Cells) -> tuple[Cells, np.ndarray]:
        # Each distinct cell is looked at once, as columns of words have few.
        distinct = pc.unique(cells)
        at = np.asarray(pc.index_in(cells, distinct))
        bare, full = _split(distinct)
        point, comma = _spelled(bare, "."), _spelled(bare, ",")
        number = point | comma
        word = mask(pc.is_valid(bare)) & ~number
        self._note("word", word[at], cells)
        self._note("error", mask(pc.match_substring_regex(bare, _ERROR))[at], cells)
        if number.any() or self.numbers:
            codes = word & mask(pc.match_substring_regex(bare, _CODE))
            self.distinct_codes = max(self.distinct_codes, int(codes.sum()))
        self._note("missing", (mask(pc.is_null(bare)) & mask(pc.is_valid(trim(distinct))))[at], cells)
        self.words += int(word[at].sum())
        self.truths += int(mask(pc.is_in(bare, pa.array(["true", "false"], bare.type)))[at].sum())
        self.distinct_words = max(self.distinct_words, int(word.sum()))
        self.distinct_numbers = max(self.distinct_numbers, int(number.sum()))
        if number.any():

            def having(pattern: str) -> np.ndarray:
                return number & mask(pc.match_substring_regex(full, pattern))

            self._note(".", (point & ~comma)[at], cells)
            self._note(",", (comma & ~point)[at], cells)
            self._note("either", (point & comma & having("[.,]"))[at], cells)
            signed = having(f"[{_UNITS}]")
            self._note("no unit", (having("[1-9]") & ~signed)[at], cells)
            for unit in _UNITS if signed.any() else "":
                self._note(unit, having(f"[{unit}]")[at], cells)
            self.fractions |= bool(having(r"[.,]\d*[1-9]|e-|%").any())
            self.huge |= bool(having(r"e|inf|(\d\D?){16}").any())
        return bare.take(at), number[at]

    def _add_codes(self, bare: Cells, cells: Cells) -> None:
        """Note digits that a number would not keep: 007, or more than a float holds."""
        digits = pc.ascii_ltrim(bare, "-") if self.huge else bare
        length = pc.binary_length(digits)
        code = mask(pc.starts_with(digits, "0")) & mask(pc.greater(length, 1))
        if self.huge:
            code |= mask(pc.greater(length, 15))
        self._note("code", code & mask(pc.ascii_is_decimal(digits)), cells)

    def _note(self, sort: str, flags: np.ndarray, cells: Cells) -> None:
        if sort not in self.first and flags.any():
            row = int(flags.argmax())
            self.first[sort] = (self.rows + row, cells[row].as_py())

    def settle(self, *, numeric: bool = False) -> Kind:
        """Return the column's kind, or refuse it if that is in doubt.

        With `numeric`, the caller needs numbers: any word is refused, and 007 is seven.
        """
        if "error" in self.first:
            if self.first["error"][1] == UNCALCULATED:
                problem = "is a formula with no stored result. Open the workbook in a spreadsheet and save it"
                raise self._refusal("error", problem, "the cell")
            raise self._refusal("error", "is a spreadsheet error. Correct it or leave it blank")
        if self.words and self.words == self.truths and not self.numbers:
            return "bool"
        if self.words:
            stray = self.numbers > self.words and self.words <= max(1, self.numbers // 20)
            # Grades such as 0, 1, 2 and 3+ are categories; measurements have many different values.
            measured = self.distinct_numbers > max(2 if self.fractions else 10, self.distinct_words)
            codes = self.distinct_codes >= max(3, self.distinct_words / 2) and not self.fractions
            if numeric or ((stray or measured) and not codes):
                raise self._refusal("word", "is text in a column of numbers. Correct it or leave it blank")
            return "text"
        if not numeric and not self.numbers and "missing" in self.first:
            return "text"  # with no number beside it, NA may be North America
        if not numeric and "code" in self.first:
            if self.fractions:
                raise self._refusal("code", "looks like an ID in a column of decimals. Write it as a number")
            return "text"
        self._agree([*_UNITS, "no unit"], "Give the whole column one unit")
        self._agree([".", ","], "Use one decimal mark in the whole column")
        self.mark = self._mark()
        return "float" if self.fractions or self.huge or self.numbers < self.rows else "int"

    def holds_decimals(self, kind: Kind) -> bool:
        """Return whether the column is surely measurements, even if its file or frame declares it text."""
        return kind == "float" and self.fractions

    def _agree(self, sorts: list[str], remedy: str) -> None:
        seen = sorted((sort for sort in sorts if sort in self.first), key=self.first.__getitem__)
        if len(seen) > 1:
            raise self._refusal(
                seen[1], f"is written unlike {quote(self.first[seen[0]][1])} above it. {remedy}"
            )

    def _mark(self) -> str:
        for mark in ".,":
            if mark in self.first:
                return mark
        if "either" not in self.first:
            return "."
        if "." in self.first["either"][1] and self.style.plain:
            return "."
        if self.style.seen and (self.style.semicolons or "," in self.first["either"][1]):
            return self.style.seen
        raise self._refusal(
            "either",
            "could be a decimal or thousands. Save it with decimal points and no thousands separators",
        )

    def _refusal(self, sort: str, problem: str, subject: str = "") -> InputError:
        row, cell = self.first[sort]
        return InputError(
            f"{self.place(row)}, column {quote(self.column)}: {subject or quote(cell)} {problem}."
        )

    def convert(self, cells: Cells, kind: Kind) -> Cells:
        """Return surveyed cells as the kind that `settle` gave."""
        if kind == "text":
            return trim(cells)
        if kind == "bool":
            return pc.equal(_split(cells)[0], "true")
        values = _floats(cells) if self.mark == "." else None
        if values is None:
            bare, _ = _split(cells)
            bare = pc.replace_substring_regex(bare, "[, '’]" if self.mark == "." else "[. '’]", "")
            bare = pc.replace_substring(bare, ",", ".")
            if "%" in self.first:
                # Moving the point gives exactly the number that 0.123 would; dividing may not.
                shifted = pc.replace_substring_regex(bare, r"^([^ei]+)$", r"\1e-2")
                scale = np.where(mask(pc.equal(shifted, bare)), 0.01, 1.0)
                values = np.asarray(pc.cast(shifted, pa.float64())) * scale
            else:
                values = np.asarray(pc.cast(bare, pa.float64()))
        return pa.array(values.astype(np.int64) if kind == "int" else values)

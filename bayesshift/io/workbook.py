"""Workbooks, as the cells of text that a CSV export would hold."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.cells import UNCALCULATED, Style, decimal_mark
from bayesshift.io.layout import HEAD_ROWS, Layout, find_header, is_blank
from bayesshift.io.names import listing, tidy
from bayesshift.io.sources import Source, as_text
from bayesshift.io.stored import File


class Workbook(Source):
    """The one sheet of a workbook that holds a table. Sheets of notes are passed over."""

    def __init__(self, file: File, encoding: str | None) -> None:
        import python_calamine as calamine

        super().__init__(file, encoding)
        with file.open() as stream:
            content = stream.read()
        try:
            with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
                sheets = {
                    sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                        skip_empty_area=False, preserve_errors=True
                    )
                    for sheet in book.sheets_metadata
                    if sheet.visible == calamine.SheetVisibleEnum.Visible
                    and sheet.typ == calamine.SheetTypeEnum.WorkSheet
                }
            grids = {
                name: [
                    [c.value if isinstance(c, calamine.CellError) else as_text(c) for c in r] for r in rows
                ]
                for name, rows in sheets.items()
            }
            if file.path.suffix.lower() in (".xlsx", ".xlsm"):
                _mark_uncalculated(content, grids)
        except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
            raise self.unreadable(error) from error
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


def _mark_uncalculated(content: bytes, grids: dict[str, list[list[str]]]) -> None:
    """Mark formulas that a program wrote and no spreadsheet has worked out. Calamine gives blanks or 0."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {
            link.get("Id"): link.attrib["Target"].removeprefix("/").removeprefix("xl/") for link in links
        }
        # XlsxWriter stores 0 for every result, and asks for them all to be worked out on opening.
        pending = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            grid = grids.get(sheet.attrib["name"])
            if grid is None or not re.search(rb"[<:]f[ >/]", xml := archive.read(f"xl/{parts[link]}")):
                continue
            formulas = ElementTree.fromstring(xml).findall(".//{*}c[@r][{*}f]")
            zeros = pending and all(cell.findtext("{*}v") in ("0", "", None) for cell in formulas)
            for cell in formulas:
                if zeros or (not cell.findtext("{*}v") and cell.get("t") not in ("str", "inlineStr")):
                    row, column = _position(cell.attrib["r"])
                    grid += [[] for _ in range(row + 1 - len(grid))]
                    grid[row] += [""] * (column + 1 - len(grid[row]))
                    grid[row][column] = UNCALCULATED
            width = max(map(len, grid), default=0)
            grid[:] = [row + [""] * (width - len(row)) for row in grid]


def _position(reference: str) -> tuple[int, int]:
    """The row and column, from 0, of a cell such as AB12."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1

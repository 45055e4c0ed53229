"""Rows of a table that are not data: totals, subtotals, headings and footnotes."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesshift.io.cells import mask, trim
from bayesshift.io.names import name_key

type Finding = tuple[int, int, str]  # a row, a column, and what is wrong with that cell

_TOTAL = r"(?:grand |sub[- ]?)?totals?|totale|totaal|sum|summe|zwischensumme|somme|gesamt(?:summe)?"
_TOTAL += "|合計|合计|小計|小计|итого|всего"
_MEAN = "average|avg|mean|median|count"
_CAPTION = r"(?i)^\s*(?:.{{1,40}}[\s-])?(?:{})(?:[\s:(].{{0,40}})?$"
TOTAL_CAPTION, ANY_CAPTION = (_CAPTION.format(w) for w in (_TOTAL, f"{_TOTAL}|{_MEAN}|all|overall"))
SUMMARY = "looks like a summary of other rows, not data"
MOST_COLUMNS = 20  # looked at for gaps and sums


def subtotals(table: pa.Table) -> Iterator[Finding]:
    """Rows with a caption such as "North total", if gaps or arithmetic show that they are not cases."""
    for j, cells in enumerate(table.columns):
        if not _has_words(cells):
            continue
        captioned = mask(pc.match_substring_regex(cells, ANY_CAPTION))
        if not 0 < 2 * captioned.sum() <= len(table):
            continue
        rows, total = np.flatnonzero(captioned), mask(pc.match_substring_regex(cells, TOTAL_CAPTION))
        shown = mask(pc.match_substring_regex(cells.take(rows), r"(?i)^\s*(grand |sub[- ]?)total\W*$"))
        for other in [column for i, column in enumerate(table.columns) if i != j][:MOST_COLUMNS]:
            blank = mask(pc.is_null(trim(other)))
            if blank[~captioned].mean() <= 0.01:
                shown = shown | (blank & total)[rows]
            if not _has_words(other.filter(~captioned)):
                shown = shown | _adds_up(other, captioned)
        # Among many such captions, as in free text, a few would pass by chance.
        if 2 * shown.sum() >= len(rows):
            yield int(rows[shown.argmax()]), j, SUMMARY


def _has_words(cells: pa.ChunkedArray) -> bool:
    """Whether any cell has a letter but the e of an exponent. Bytes are far quicker to search than cells."""
    for chunk in cells.chunks:
        text = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
        if ((text[text >= ord("A")] | 32) != ord("e")).any():
            return True
    return False


def _adds_up(cells: pa.ChunkedArray, captioned: np.ndarray) -> np.ndarray:
    """Whether each captioned row holds the sum or mean of the run above it, that below, or all others."""
    values = pd.to_numeric(pc.replace_substring(cells, ",", ".").to_pandas(), errors="coerce").to_numpy(float)
    own, kept = values[captioned], ~captioned & np.isfinite(values)
    runs = [np.bincount(captioned.cumsum()[kept], w, len(own) + 1) for w in (values[kept], None)]
    sums, sizes = (np.stack([run[:-1], run[1:], np.full(len(own), run.sum())]) for run in runs)
    is_sum = np.isclose(own, sums, rtol=2e-3) & (np.abs(own) > 1)
    is_mean = np.isclose(own, sums / np.maximum(sizes, 1), rtol=2e-3) & (own != own.round())
    return ((is_sum | is_mean) & (sizes > 1)).any(0) & ~np.isin(own, values[kept])


def notes(table: pa.Table, lone: np.ndarray) -> Iterator[Finding]:
    """Headings and footnotes, among the `lone` rows: those with one filled cell."""
    if table.num_columns < 2 or not 0 < lone.sum() <= max(5, len(table) // 20) or 3 * lone.sum() > len(table):
        return
    for j, cells in enumerate(table.columns):
        # An ID has digits and no space; a category is in other rows too.
        wordy = mask(pc.match_substring_regex(cells.filter(lone), r"\pL\S*\s+\S|^\D*\pL{4}\D*$"))
        for row in np.flatnonzero(lone)[wordy].tolist():
            if (j == 0 or lone[row:].all()) and not mask(pc.equal(cells, cells[row]))[~lone].any():
                yield row, j, "stands alone in its row, like a heading or a footnote"


def closing_total(table: pa.Table, whole: bool) -> Iterator[Finding]:
    """A summary among the last rows, known by its caption; or if these are all the rows, by arithmetic."""
    for row in range(max(len(table) - 3, 0), len(table)):
        cells = [column[row].as_py() for column in table.columns]
        j = next((j for j, cell in enumerate(cells) if any(letter.isalpha() for letter in cell)), None)
        if j is None:
            continue
        gaps = j == 0 and not all(cell.strip() for cell in cells)
        summary = re.fullmatch(f"(?:{_TOTAL}|{_MEAN if gaps else _TOTAL}):?", name_key(cells[j]))
        # A word that the column uses often is one of its categories.
        if summary and mask(pc.equal(table[j], cells[j])).sum() <= max(1, len(table) // 1000):
            yield row, j, SUMMARY
    filled = [j for j, column in enumerate(table.columns) if column[-1].as_py().strip()]
    if whole and len(table) > 8 and filled and all(_ends_in_sum(table[j]) for j in filled):
        yield len(table) - 1, filled[0], "is the sum of the rows above"


def _ends_in_sum(cells: pa.ChunkedArray) -> bool:
    try:
        pc.cast(cells[-1:], pa.float64())
        values = np.asarray(pc.cast(trim(cells).drop_null(), pa.float64()))
    except pa.ArrowInvalid:
        return False
    above, last = values[:-1], values[-1]
    if len(above) < 8 or not np.isfinite(values).all():
        return False
    return bool(last > 2 * np.abs(above).max() and np.isclose(above.sum(), last, rtol=1e-4))


def summary_region(names: np.ndarray, counts: np.ndarray) -> int | None:
    """The position of a region whose name or counts (T, J) show it to be a total of others, if any."""
    largest = counts.sum(1).argmax()
    for i, name in enumerate(map(str, names)):
        if re.match(TOTAL_CAPTION, name):
            return i
    whole = (2 * counts[largest] == counts.sum(0)).all()
    named = re.match(ANY_CAPTION, str(names[largest])) and 2 * counts[largest].sum() >= counts.sum()
    return int(largest) if named or (whole and len(names) > 3 and counts[largest].all()) else None

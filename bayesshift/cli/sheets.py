"""`bayesshift pick` writes the rows to label to a sheet, and `--sheet` takes the filled ones back."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.cli.options import opened
from bayesshift.errors import InputError
from bayesshift.io.frames import Part
from bayesshift.io.names import find_column, has_columns, label_key, quote
from bayesshift.io.output import write_table
from bayesshift.io.tables import Table, numbers

ROW, CHANCE = "audit_row", "audit_chance"


def with_labels(args: Namespace, path: str, label: str, *text: Any) -> Table:
    """The table at `path`, with the sheets' labels in the column `label` and their chances in CHANCE."""
    table = opened(args, path, label, *text)
    frame = table.unjudged()
    own = find_column(table, label) if has_columns(table, [label]) else label
    # A target's own column of that name is ignored, as ever, unless it was named as the audits'.
    counts = own in frame and (path == args.source or args.labels is not None)
    labels = frame[own].to_numpy(object, copy=True) if counts else np.full(len(frame), None)
    chances = np.full(len(frame), np.nan)
    for name in args.sheet:
        sheet = opened(args, name, label)
        if not has_columns(sheet, [ROW, CHANCE, label]):
            raise InputError(
                f"{name} lacks one of the columns {ROW}, {CHANCE} and {quote(label)}; give a sheet that "
                "`bayesshift pick` wrote, with its labels filled in."
            )
        filled = sheet.unjudged()
        filled = filled[[bool(label_key(value)) for value in filled[find_column(sheet, label)]]]
        if not len(filled):
            raise InputError(f"{name} has no label in its column {quote(label)}; fill those in first.")
        rows, chance = numbers(sheet, filled, [ROW, CHANCE]).T
        rows = _same_rows(sheet, filled, rows - 1, table, frame)
        for place, row, value in zip(filled.index, rows, filled[find_column(sheet, label)], strict=True):
            if label_key(labels[row]) not in ("", label_key(value)):
                raise InputError(
                    f"{sheet.place(place)}: this row is labelled {quote(value)} here and "
                    f"{quote(labels[row])} elsewhere; keep one."
                )
            labels[row] = value
        chances[rows] = chance
    return Part(table, frame.assign(**{own: labels, CHANCE: chances}), text=[own])


def _same_rows(
    sheet: Table, filled: pd.DataFrame, rows: np.ndarray, table: Table, frame: pd.DataFrame
) -> np.ndarray:
    """A table that has been sorted or added to since would give each label to the wrong row."""
    wrong = (rows < 0) | (rows >= len(frame)) | (rows % 1 != 0)
    rows = np.where(wrong, 0, rows).astype(int)
    for name in frame.select_dtypes("number"):
        if has_columns(sheet, [name]) and frame[name].notna().all():
            then = pd.to_numeric(filled[find_column(sheet, name)], errors="coerce").to_numpy(float)
            # A spreadsheet may have saved its numbers as they were shown.
            wrong |= np.abs(then - frame[name].to_numpy(float)[rows]) > 0.02 * frame[name].std() + 1e-9
    if wrong.any():
        raise InputError(
            f"{sheet.place(filled.index[wrong.argmax()])} is not that row of {table.name}; use the table "
            "as it was when the rows were picked."
        )
    return rows


def write_sheet(picked: pd.DataFrame, label: str, path: str) -> None:
    own = [name for name in picked if name not in (CHANCE, "chance") and label_key(name) != label_key(label)]
    front = pd.DataFrame({ROW: picked.index + 1, label: ""}, picked.index)
    write_table([pd.concat([front, picked[own], picked["chance"].rename(CHANCE)], axis=1)], path)

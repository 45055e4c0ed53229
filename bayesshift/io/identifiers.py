"""Columns that name or date a row. They would give the label away, and must never be saved."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesshift.io.base import Table

_ID = r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](ID|Id)$|(?i:^(index|row|unnamed: \d+)$)"
_WHO = "customer|client|user|account|patient|member|employee|student|subject|person|household|author"
_NUMBERED = rf"(?i:^({_WHO}|order|invoice|ticket|serial|phone|card)[\W_]*(no\.?|nr|num|number|key|#)$)"
_NAME = re.compile(rf"{_ID}|{_NUMBERED}|(?i:^(ssn|mrn|iban)$)")
_PERSON = re.compile(rf"(?i)^({_WHO}|(({_WHO}|first|last|full|sur)[\W_]*)?name|login|address)$")
_UNIT = re.compile(r"(?i)^(cluster|prompt|question|village|e-?mail)$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_ADDRESS = re.compile(r"\S+@\S+\.\S+|[0-9a-fA-F-]{20,}|(\d{1,3}\.){3}\d{1,3}")  # e-mail, UUID or IP
_DIGITS = re.compile(r"\D{0,4}(\d[ ().-]{0,2}){9,}")  # a telephone or an account; or 10000-20000
_CODE = re.compile(r"\D{0,12}\d{3,}\D{0,3}")
LEAST_ROWS = 20
FEW, MANY = 10, 30  # different values
LEAST_CLUSTERS = 15  # fewer are sites or strata
ROWS_AN_ID = 20  # if several values come this often, the column holds categories


def is_text(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column.infer_objects())


def is_id_name(name: object) -> bool:
    return bool(_NAME.search(str(name)))


def is_identifier(column: pd.Series) -> bool:
    """Whether a column is an ID, a date or free text, which says nothing of other rows."""
    if is_id_name(column.name) or column.dtype.kind == "M":
        return True
    values = column.dropna()
    n = len(values)
    if is_text(values):
        dates = n >= LEAST_ROWS and all(_DATE.match(str(value)) for value in values.iloc[:LEAST_ROWS])
        counts = values.astype(str).value_counts()
        notes = len(column) >= LEAST_ROWS and n > 0 and (len(counts) > 0.5 * n or counts.max() < 3)
        return dates or notes or names_cases(column)
    numbers = values.to_numpy(float)
    if n < LEAST_ROWS or (numbers != numbers.round()).any() or not values.is_unique:
        return False
    # Whole numbers that count up, or that never repeat where chance would repeat them many times over.
    crowded = n**2 / (2 * (np.ptp(numbers) + 1)) > 7
    return bool(crowded or values.is_monotonic_increasing or values.is_monotonic_decreasing)


def names_cases(column: pd.Series) -> bool:
    """Whether a column of text names people or cases, however often each one comes."""
    counts = column.dropna().astype(str).value_counts()

    def mostly(pattern: re.Pattern[str]) -> bool:
        common = counts.index[:MANY]
        return 2 * sum(bool(pattern.fullmatch(value[:200].strip())) for value in common) > len(common)

    if mostly(_ADDRESS) or (len(counts) > FEW and mostly(_DIGITS)):
        return True
    if len(counts) > FEW // 2 and (is_id_name(column.name) or _PERSON.match(str(column.name))):
        return True
    return len(counts) > MANY and (counts.iloc[FEW // 2] < ROWS_AN_ID or mostly(_CODE))


def repeated_id(table: Table, taken: Collection[object]) -> object:
    """The column, among those not `taken`, that names cases of which many have several rows; or None."""
    named = (name for name in table.columns if name not in taken and table.named)
    names = [n for n in named if is_id_name(n) or _PERSON.match(str(n)) or _UNIT.match(str(n))]
    if not names or (rows := next(table.chunks(names), None)) is None:
        return None
    counts = {name: rows[name].nunique() for name in names if rows[name].notna().all()}
    repeated = {name: count for name, count in counts.items() if LEAST_CLUSTERS <= count <= 0.95 * len(rows)}
    return min(repeated, key=repeated.__getitem__, default=None)

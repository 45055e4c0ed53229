"""Columns that name or date a row. In a sorted table they would give the label away."""

import re

import numpy as np
import pandas as pd

from bayesshift.inference.features import is_text

_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](ID|Id)$|(?i:^(index|row|unnamed: \d+)$)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
LEAST_ROWS = 20


def is_identifier(column: pd.Series) -> bool:
    if _NAME.search(str(column.name)) or column.dtype.kind == "M":
        return True
    values = column.dropna()
    n = len(values)
    if n < LEAST_ROWS:
        return False
    if is_text(values):
        return values.nunique() > 0.5 * n or all(
            _DATE.match(str(value)) for value in values.iloc[:LEAST_ROWS]
        )
    numbers = values.to_numpy(float)
    if (numbers != numbers.round()).any() or not values.is_unique:
        return False
    # Whole numbers that count up, or that never repeat where chance would repeat them many times over.
    crowded = n**2 / (2 * (np.ptp(numbers) + 1)) > 7
    return bool(crowded or values.is_monotonic_increasing or values.is_monotonic_decreasing)

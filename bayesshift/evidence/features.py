"""Feature columns as a matrix of numbers, read the same way from the source and from every target."""

import zlib
from dataclasses import field

import numpy as np
import pandas as pd

from bayesshift.errors import MAX_FEATURES, InputError
from bayesshift.io.identifiers import is_text, names_cases
from bayesshift.io.names import find_columns, label_key
from bayesshift.io.records import record
from bayesshift.io.tables import Table, numbers

MAX_LEVELS = 30
SHARED_FLAGS = 300  # among the columns that have more categories, since work grows as the square of the flags
BUCKETS_A_LEVEL = 4
MOST_BUCKETS = 200_000


def select_columns(table: Table, names: tuple, named: bool) -> list:
    """The columns of `table` that stand for the source's `names`: by name where both sides have names."""
    if named and table.named:
        return find_columns(table, list(names))
    own = [column for column in table.columns if not is_attached(column)]
    if len(own) != len(names):
        raise InputError(
            f"{table.name} has {len(own)} column(s) but the model was fitted on {len(names)}; give the "
            "same columns in the same order, or fit and adapt on frames so that columns match by name."
        )
    return own


def is_attached(column: object) -> bool:
    """Whether a column was added beside the user's own, from values given as an argument."""
    return isinstance(column, str) and column.startswith("\0")


@record
class Features:
    """Numeric columns, then a flag for each column with blanks, then a flag for each category."""

    names: tuple
    named: bool
    levels: dict  # position of a text column -> its commonest categories
    fill: np.ndarray | None  # stands in for a blank in each numeric column; None refuses blanks
    gaps: tuple[int, ...]  # numeric columns that had blanks in the source
    buckets: dict = field(default_factory=dict)  # position of a text column with too few flags -> how many

    @classmethod
    def fit(cls, table: Table, frame: pd.DataFrame, *, lenient: bool) -> "Features":
        """Describe the columns of `frame`. Only `lenient` features take text and blanks."""
        names = tuple(frame.columns.tolist())
        if not 0 < len(names) <= MAX_FEATURES:
            raise InputError(
                f"{table.name} has {len(names):,} feature columns, and 1 to {MAX_FEATURES:,} are needed; "
                "choose the columns, or give a classifier's scores instead."
            )
        if not lenient:
            return cls(names, table.named, {}, None, ())
        common = {j: _common_levels(frame[name]) for j, name in enumerate(names) if is_text(frame[name])}
        long = [j for j, own in common.items() if len(own) > MAX_LEVELS]
        buckets = {j: min(BUCKETS_A_LEVEL * len(common[j]), MOST_BUCKETS // len(long)) for j in long}
        most = int(np.clip(SHARED_FLAGS // max(len(long), 1), 1, MAX_LEVELS))
        levels = {j: tuple(sorted(own[:most] if j in buckets else own)) for j, own in common.items()}
        if (width := len(names) - len(levels) + sum(map(len, levels.values()))) > MAX_FEATURES:
            raise InputError(
                f"With a flag for each category, {table.name} has {width:,} features, and the limit is "
                f"{MAX_FEATURES:,}; choose fewer columns."
            )
        values = numbers(
            table, frame, [n for j, n in enumerate(names) if j not in levels], allow_missing=True
        )
        blank = np.isnan(values)
        fill = np.nansum(values, 0) / np.maximum((~blank).sum(0), 1)
        return cls(names, table.named, levels, fill, tuple(np.flatnonzero(blank.any(0)).tolist()), buckets)

    @property
    def labels(self) -> list[str]:
        """A name for each column of the matrix."""
        plain = [str(name) for j, name in enumerate(self.names) if j not in self.levels]
        flags = [f"{self.names[j]}={level}" for j, levels in self.levels.items() for level in levels]
        return plain + [f"{plain[j]} is blank" for j in self.gaps] + flags

    @property
    def origins(self) -> np.ndarray:
        """The position in `names` of the column behind each column of the matrix."""
        plain = [j for j in range(len(self.names)) if j not in self.levels]
        flags = [j for j, levels in self.levels.items() for _ in levels]
        return np.array(plain + [plain[j] for j in self.gaps] + flags, int)

    def columns(self, table: Table) -> list:
        if all(map(is_attached, self.names)):
            return find_columns(table, list(self.names))
        return select_columns(table, self.names, self.named)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        columns = self.columns(table)
        plain = [column for j, column in enumerate(columns) if j not in self.levels]
        values = numbers(table, chunk, plain, allow_missing=self.fill is not None)
        if self.fill is None:
            return values
        blank = np.isnan(values)
        parts = [np.where(blank, self.fill, values), blank[:, list(self.gaps)]]
        for j, levels in self.levels.items():
            codes, keys = _keys(chunk[columns[j]])
            parts.append((keys[:, None] == np.array(levels, dtype=object))[codes])
        return np.hstack(parts)

    def hashed(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        """The bucket (n, L) of each category in the columns that have them; a hash, so no name is kept."""
        columns, found, first = self.columns(table), np.empty((len(chunk), len(self.buckets)), int), 0
        for i, (j, count) in enumerate(self.buckets.items()):
            codes, keys = _keys(chunk[columns[j]])
            found[:, i] = np.array(
                [first + zlib.crc32(key.encode(errors="replace")) % count for key in keys]
            )[codes]
            first += count
        return found


def _keys(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and the normal form of each distinct value. A blank has code -1, and so the last key, ""."""
    codes, values = pd.factorize(column)
    return codes, np.array([*map(label_key, values), ""], dtype=object)


def _common_levels(column: pd.Series) -> list[str]:
    # IDs and rare values get no flag: they teach nothing, and would put names in a saved model.
    if names_cases(column):
        return []
    codes, keys = _keys(column)
    counts = pd.Series(keys[codes]).value_counts()
    return counts.index[counts >= 3].tolist()

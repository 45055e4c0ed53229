"""Match column names and class labels as people write them."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.errors import MAX_CLASSES, InputError

if TYPE_CHECKING:
    from bayesshift.io.base import Table

# How programs spell a missing number. Among words, these are words like any other.
MISSING = ("na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n")
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,17})(\.\d*|,\d\d?|,\d{4,})?|\.\d+)(e[+-]\d{1,2})?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}


def tidy(name: Any) -> str:
    """Return text without surrounding or repeated spaces, and with accents in one form."""
    return " ".join(
        unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "").split()
    )


def name_key(name: Any) -> str:
    """Return the form in which two column names are compared."""
    return tidy(name).casefold()


def quote(value: Any) -> str:
    """Return a value as a message shows it: quoted if text, short, and on one line."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return " ".join((text if len(text) <= 60 else f"{text[:56]}...{text[-1]}").splitlines())


def listing(values: Sequence[Any] | np.ndarray, most: int = 12) -> str:
    """Return the first few values, for a message."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(quote(value) for value in values[:most]) + more


def find_column(table: "Table", name: Hashable) -> Any:
    """Return the table's column of this name: exactly, or else ignoring case and stray spaces."""
    return find_columns(table, [name])[0]


def has_columns(table: "Table", names: Iterable[Hashable]) -> bool:
    """Return whether the table has a column for each name, in any letter case or spacing."""
    return {*map(name_key, names)} <= {*map(name_key, table.columns)}


def find_columns(table: "Table", names: Iterable[Hashable]) -> list[Any]:
    """Return the table's column for each name, as `find_column` does."""
    exact = {column: column for column in table.columns}
    loose: dict[str, list[Any]] = defaultdict(list)
    found = []
    for name in names:
        if name in exact:
            found.append(exact[name])
            continue
        if not loose:
            for column in table.columns:
                loose[name_key(column)].append(column)
        matches = loose.get(name_key(name), [])
        if len(matches) > 1:
            raise InputError(f"In {table.name}, {quote(name)} could be {listing(matches)}. Spell it exactly.")
        if not matches:
            near = difflib.get_close_matches(name_key(name), loose, n=1)
            hint = (
                f"Did you mean {quote(loose[near[0]][0])}?" if near else f"It has {listing(table.columns)}."
            )
            raise InputError(f"There is no column {quote(name)} in {table.name}. {hint}")
        found.append(matches[0])
    return found


def label_key(value: Any) -> str:
    """Return the form in which two labels are compared; a blank gives the empty string.

    Examples
    --------
    >>> [label_key(value) for value in (1, 1.0, "1.0", True, "TRUE", " Yes ", "007", None)]
    ['1', '1', '1', '1', '1', 'yes', '007', '']
    """
    if pd.isna(value) is True:
        return ""
    key = name_key(value.decode(errors="replace") if isinstance(value, bytes) else value)
    if _NUMBER.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return str(int(number)) if number == int(number) else str(float(number))
    return _TRUTH.get(key, key)


def stratum_keys(names: Iterable[Any]) -> np.ndarray:
    """As `label_key`, for strata and periods: a day is the same with its midnight or without."""
    return np.array([label_key(name).removesuffix(" 00:00:00") for name in names], dtype=object)


def read_labels(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Find the classes in a column of labels.

    Parameters
    ----------
    values : array-like, shape (n,)
        Labels. The unused categories of a categorical count as classes.

    Returns
    -------
    classes : ndarray, shape (K,)
        Integers, booleans or text, in `np.unique` order.
    codes : ndarray of int, shape (n,)
        Each row's position in `classes`, or -1 for a blank.
    """
    codes, distinct = _factorize(values)
    keys = _keys(distinct)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    for key, value, count in zip(keys, distinct, counts, strict=True):
        if key:
            spellings[key][tidy(value.decode(errors="replace") if isinstance(value, bytes) else value)] += (
                count
            )
    if len(spellings) > MAX_CLASSES:
        raise _continuous(values, f"{len(spellings):,} different values; the limit is {MAX_CLASSES}")

    names: list[Any] = [min(seen, key=lambda name: (-seen[name], name)) for seen in spellings.values()]
    if names and all(name.casefold() in _TRUTH for name in names):
        names = [key == "1" for key in spellings]
    elif all(_is_number(key) for key in spellings):
        if broken := [key for key in spellings if not key.lstrip("-").isdigit()]:
            raise _continuous(values, f"values such as {broken[0]} that are not whole numbers")
        names = [int(key) for key in spellings]
    classes, order = np.unique(np.array(names, dtype=None if names else int), return_inverse=True)
    position = dict(zip(spellings, order, strict=True))
    return classes, np.array([*(position.get(key, -1) for key in keys), -1], dtype=np.intp)[codes]


def match_labels(values: Any, classes: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Return each label's position among known classes, shape (n,), or -1 for a blank."""
    codes, distinct = _factorize(values)
    position = {label_key(name): k for k, name in enumerate(classes)}
    blanks = ("", *MISSING) if all(_is_number(key) for key in position) else ("",)
    lookup = np.full(len(distinct) + 1, -1, dtype=np.intp)
    for i, value in enumerate(distinct):
        key = label_key(value)
        if key in position:
            lookup[i] = position[key]
        elif key not in blanks and (codes == i).any():  # an unused category does no harm
            raise _unknown(value, classes, _column(values))
    return lookup[codes]


def match_class(value: Any, classes: Sequence[Any] | np.ndarray) -> int:
    """Return the position of one named class among known classes."""
    keys = [label_key(name) for name in classes]
    if label_key(value) not in keys:
        raise _unknown(value, classes, "")
    return keys.index(label_key(value))


def in_class_order(names: list, classes: Iterable[Any]) -> list:
    """Columns named for the classes, such as "spam" or "p_spam", in the classes' order; others as given."""
    keys, wanted = [label_key(name) for name in names], [label_key(name) for name in classes]
    for pattern in ("{}", r".*[\W_]{}", r"{}[\W_].*"):
        found = [
            [j for j, key in enumerate(keys) if re.fullmatch(pattern.format(re.escape(w)), key)]
            for w in wanted
        ]
        if sorted(found) == [[j] for j in range(len(names))]:
            return [names[j] for (j,) in found]
    return names


def _factorize(values: Any) -> tuple[np.ndarray, Any]:
    """Return codes (-1 for a null) and the distinct values that they index."""
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        # As objects, so that NumPy does not turn a NaN among words into the word "nan".
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"The labels have shape {values.shape}. Give one label a row, in one column.")
    if isinstance(values.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        _refuse_many(values, len(categorical.categories))
        return categorical.codes.astype(np.intp), categorical.categories
    try:
        if len(values) > 100_000:  # a look at the top spares hashing millions of different values
            _refuse_many(values, len(pd.unique(values[:100_000])))
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise InputError("The labels hold lists or records. Give one number or word a row.") from error
    _refuse_many(values, len(distinct))
    return codes, distinct


def _refuse_many(values: Any, spellings: int) -> None:
    # Several spellings may be one class, but not this many.
    if spellings > 20 * MAX_CLASSES:
        raise _continuous(values, f"at least {spellings:,} different values; the limit is {MAX_CLASSES}")


def _keys(distinct: Any) -> list[str]:
    keys = [label_key(value) for value in distinct]
    others = [key for key in keys if key and key not in MISSING]
    if others and all(_is_number(key) for key in others):
        return ["" if key in MISSING else key for key in keys]
    return keys


def _is_number(key: str) -> bool:
    return key in ("inf", "-inf") or bool(_NUMBER.fullmatch(key))


def _column(values: Any) -> str:
    name = getattr(values, "name", None)
    return f" in column {quote(name)}" if isinstance(name, str) and name else ""


def _continuous(values: Any, finding: str) -> InputError:
    return InputError(
        f"The labels{_column(values)} have {finding}. That looks like a continuous column or an ID; "
        "give the column that holds each row's class as the label."
    )


def _unknown(value: Any, classes: Sequence[Any] | np.ndarray, where: str) -> InputError:
    return InputError(f"{quote(value)}{where} is not one of the classes. Use one of {listing(classes)}.")

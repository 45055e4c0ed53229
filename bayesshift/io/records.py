"""Frozen records of plain data, and their form as a tree of dicts, tuples, arrays and single values.

A tree names fields and never classes, which come from the fields' annotations. Where a field may hold one of
several classes, each of them sets `kind`, and the tree has that too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from types import UnionType
from typing import Any, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from bayesshift.errors import InputError

_RECORDS: set[type] = set()
_hints = cache(get_type_hints)


@dataclass_transform(frozen_default=True)
def record[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that can be saved. Its fields' names become part of the file format."""
    _RECORDS.add(made := dataclass(frozen=True, eq=False)(cls))
    return made


def to_tree(value: Any) -> Any:
    """Anything with a `storable` method is stored as what that returns."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str | np.ndarray):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(to_tree, value))
    if isinstance(value, dict | pd.Series):
        return {to_tree(key): to_tree(item) for key, item in value.items()}
    value = value.storable() if hasattr(value, "storable") else value
    if type(value) not in _RECORDS:
        name = type(value).__name__
        raise InputError(f"A {name} cannot be saved as plain data; give numbers, lists or dicts instead.")
    kind = {"kind": value.kind} if hasattr(value, "kind") else {}
    return kind | {field.name: to_tree(getattr(value, field.name)) for field in fields(value)}


def from_tree(node: Any, hint: Any) -> Any:
    """The inverse of `to_tree`, for a value annotated `hint`. A field that is absent takes its default."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return from_tree(node, parts[0])  # so a record must come first
    if origin is tuple and parts[1:] == (...,) and node is not None:
        return tuple(from_tree(item, parts[0]) for item in node)
    if not isinstance(node, dict):
        return node
    if origin is dict:
        return {key: from_tree(item, parts[1]) for key, item in node.items()}
    if kinds := dict(_kinds(hint)):
        hint, node = kinds[node["kind"]], {name: item for name, item in node.items() if name != "kind"}
    if hint not in _RECORDS:
        return node
    return hint(**{name: from_tree(item, _hints(hint)[name]) for name, item in node.items()})


def _kinds(base: Any) -> Iterator[tuple[str, type]]:
    for cls in _RECORDS:
        named = "kind" in vars(cls) and "kind" not in cls.__annotations__
        if named and base in cls.__mro__:
            yield vars(cls)["kind"], cls

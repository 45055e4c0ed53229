"""Frozen records of plain data, and their form as JSON plus arrays. Only registered records are rebuilt."""

import json
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, dataclass_transform

import numpy as np
import pandas as pd

from bayesshift.errors import InputError

_RECORDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True)
def record[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that can be saved. Its name and fields become part of the file format."""
    _RECORDS[cls.__name__] = made = dataclass(frozen=True, eq=False)(cls)
    return made


def flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """Describe `value` in JSON terms, appending its numeric arrays to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OUT":  # objects that JSON lacks, such as dates, become text
            return {"text": json.loads(json.dumps(value.tolist(), default=str))}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, tuple | list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"items": flatten(list(value.items()), arrays)}
    if isinstance(value, pd.Series):
        return flatten(value.to_dict(), arrays)
    if hasattr(value, "storable"):
        return flatten(value.storable(), arrays)
    name = type(value).__name__
    if _RECORDS.get(name) is not type(value) or not is_dataclass(value):
        raise InputError(f"A {name} cannot be saved as plain data; give numbers, lists or dicts instead.")
    return {
        "record": name,
        "fields": {f.name: flatten(getattr(value, f.name), arrays) for f in fields(value)},
    }


def rebuild(node: Any, arrays: list[np.ndarray]) -> Any:
    """The inverse of `flatten`. Lists come back as tuples."""
    match node:
        case list():
            return tuple(rebuild(item, arrays) for item in node)
        case {"text": text}:
            return np.array(text)
        case {"array": index}:
            return arrays[index]
        case {"items": items}:
            return dict(rebuild(items, arrays))
        case {"record": name, "fields": values}:
            return _RECORDS[name](**{key: rebuild(item, arrays) for key, item in values.items()})
    return node

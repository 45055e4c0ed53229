"""Saved files: netCDF with ArviZ's groups, and one more of named arrays and a JSON manifest.

Nothing is pickled, so opening a file runs none of it.
"""

import hashlib
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import xarray as xr

from bayesshift import __version__
from bayesshift.errors import InputError
from bayesshift.io.output import atomic, check_archive_path, check_writable
from bayesshift.io.records import from_tree, to_tree
from bayesshift.saving.version1 import converted

FORMAT_VERSION = 2
GROUP = "bayesshift"
LARGE = 1_000_000  # bytes
# With many classes these make most of a file, and their sampling error is far above single precision's.
SINGLE = ("log_ratio", "classes.values", "probe.covariance", "coupling", "evidence_mean", "deviation")
MANY = 8
DAMAGE = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, EOFError, BadZipFile)


def write_archive(
    path: str | Path, payload: dict[str, Any], idata: xr.DataTree | None = None, inputs: Iterable[Path] = ()
) -> None:
    check_archive_path(path)
    check_writable(path, inputs)
    content = pack(payload, idata)  # in memory, because HDF5 can crash the process when a disk fills under it
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def read_archive(path: str | Path, hints: dict[str, Any]) -> dict[str, Any]:
    """The payload, with each part that `hints` names as a record of that class."""
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file {str(path)!r}; check the name and the folder.")
    with _refusing_damage(str(path)):
        tree = _read(path.read_bytes(), str(path))
        return {name: from_tree(part, hints.get(name)) for name, part in tree.items()}


def pack(value: Any, idata: xr.DataTree | None = None) -> bytes:
    """The content of a file that holds any record, or plain data with records in it."""
    tree = xr.DataTree() if idata is None else idata.copy()
    shown = {
        f"{group.path}/{name}": variable.to_numpy()
        for group in tree.children.values()
        for name, variable in group.data_vars.items()
    }
    arrays: dict[str, np.ndarray] = {}
    manifest = json.dumps(_describe(to_tree(value), (), arrays, shown))
    for path in shown.keys() - arrays.keys():
        if shown[path].nbytes > LARGE:  # `load` draws it again
            group, name = path.rsplit("/", 1)
            del tree[group][name]
    attrs = {"format_version": FORMAT_VERSION, "written_by": __version__, "manifest": manifest}
    for path in shown.keys() & arrays.keys():
        tree[path].encoding = _encoding(arrays[path])
    own = {name: _variable(array) for name, array in arrays.items() if name not in shown}
    tree[GROUP] = xr.Dataset(own, attrs=attrs | {"sha256": _checksum(manifest, arrays)})
    # As bytes, because a view of HDF5's buffer that an error's traceback keeps alive can crash the process.
    return bytes(tree.to_netcdf(engine="h5netcdf"))


def unpack[T](content: bytes, cls: type[T]) -> T:
    """The record that `pack` was given."""
    with _refusing_damage("What was stored"):
        return from_tree(_read(content, "What was stored"), cls)


def _describe(node: Any, path: tuple, arrays: dict[str, np.ndarray], shown: dict[str, np.ndarray]) -> Any:
    """`node` in JSON terms. Its arrays go to `arrays`: by their `path`, or that of a twin among `shown`."""
    if isinstance(node, tuple):
        return [_describe(item, (*path, i), arrays, shown) for i, item in enumerate(node)]
    if isinstance(node, dict):
        words = [isinstance(key, str) and key.isascii() and key.isidentifier() for key in node]
        items = [
            (key, _describe(item, (*path, key if word else i), arrays, shown))
            for i, (word, (key, item)) in enumerate(zip(words, node.items(), strict=True))
        ]
        return dict(items) if all(words) else {"$items": items}
    if not isinstance(node, np.ndarray):
        return node
    if node.dtype.kind in "Mm":
        return {"$ticks": node.view(np.int64).tolist(), "dtype": node.dtype.name}
    if node.dtype.kind not in "biuf":  # objects that JSON lacks, such as dates, become text
        return {"$text": json.loads(json.dumps(node.tolist(), default=str))}
    for name, twin in shown.items():
        alike = twin.shape[2:] == node.shape[1:] and twin.size == node.size and twin.ndim == node.ndim + 1
        if alike and twin.dtype == node.dtype == float and twin.tobytes() == node.tobytes():
            arrays[name] = twin
            return {"$draws": name}
    name, dtype = ".".join(map(str, path)), node.dtype.name
    if name.endswith(SINGLE) and node.nbytes > LARGE and node.shape[-1] > MANY:
        node = node.astype(np.float32)
    arrays[name] = node.astype({"bool": "int8", "float16": "float32"}.get(dtype, node.dtype), copy=False)
    return {"$array": name, "dtype": dtype}


def _variable(array: np.ndarray) -> xr.Variable:
    dims = [f"axis{i}_of_{n}" for i, n in enumerate(array.shape)]
    return xr.Variable(dims, array, encoding={"_FillValue": None} | _encoding(array))


def _encoding(array: np.ndarray) -> dict[str, Any]:
    """Of noise, such as draws, only the exponents compress, once their bytes are shuffled together."""
    trial = array.flat[:4_000].tobytes()
    repeats = len(zlib.compress(trial, 1)) < 0.7 * len(trial)
    worth = array.nbytes > (8_000 if repeats else LARGE / 10)
    return {"zlib": True, "complevel": 1, "shuffle": not repeats} if worth else {}


def _checksum(manifest: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(manifest.encode())
    for name in sorted(arrays):
        digest.update(str(arrays[name].shape).encode())
        digest.update(np.ascontiguousarray(arrays[name]))
    return digest.hexdigest()


def _read(content: bytes, origin: str) -> Any:
    """The plain tree in a file of any version."""
    arrays: dict[str, np.ndarray] = {}

    def restore(node: Any) -> Any:
        match node:
            case list():
                return tuple(map(restore, node))
            case {"$items": items}:
                return dict(restore(items))
            case {"$text": text}:
                return np.array(text)
            case {"$ticks": ticks, "dtype": dtype}:
                return np.array(ticks, dtype)
            case {"$draws": name}:
                arrays[name] = group[name][...]
                return np.concatenate(arrays[name])
            case {"$array": name, "dtype": dtype}:
                arrays[name] = group[name][...]
                return arrays[name].astype(dtype, copy=False)
            case dict():
                return {key: restore(item) for key, item in node.items()}
        return node

    with h5py.File(io.BytesIO(content)) as file:
        group = file[GROUP]
        if (version := np.asarray(group.attrs["format_version"]).item()) > FORMAT_VERSION:
            raise InputError(
                f"{origin} has format version {version}, and this bayesshift reads up to {FORMAT_VERSION}; "
                f"upgrade to {group.attrs['written_by']} or later."
            )
        if version < 2:
            return converted(group["state"][...].tobytes())
        tree = restore(json.loads(manifest := group.attrs["manifest"]))
        if _checksum(manifest, arrays) != group.attrs["sha256"]:
            raise ValueError("The checksum differs.")
    return tree


@contextmanager
def _refusing_damage(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{origin} is cut short, damaged or not a file that bayesshift saved; copy it or save it again."
        ) from error

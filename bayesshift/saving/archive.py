"""Saved files: netCDF with ArviZ's groups, and one more that holds a JSON description and plain arrays.

Nothing is pickled, so opening a file runs none of it.
"""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr

from bayesshift import __version__
from bayesshift.errors import InputError
from bayesshift.io.output import atomic, check_archive_path, check_writable
from bayesshift.io.records import flatten, rebuild

FORMAT_VERSION = 1.1
GROUP = "bayesshift"


def write_archive(
    path: str | Path, payload: dict[str, Any], tree: xr.DataTree | None = None, inputs: Iterable[Path] = ()
) -> None:
    check_archive_path(path)
    check_writable(path, inputs)
    arrays: list[np.ndarray] = []
    manifest = json.dumps(flatten(payload, arrays)).encode()
    # One NumPy archive is far smaller than a netCDF variable for each array, and it carries checksums.
    np.savez(packed := io.BytesIO(), np.frombuffer(manifest, np.uint8), *arrays, allow_pickle=False)
    tree = xr.DataTree() if tree is None else tree.copy()
    attrs = {"format_version": FORMAT_VERSION, "written_by": __version__}
    tree[GROUP] = xr.Dataset({"state": ("byte", np.frombuffer(packed.getvalue(), np.uint8))}, attrs=attrs)
    # By way of memory, because HDF5 can crash the process when a disk fills under it. As bytes, because
    # so can a view of its buffer that an error's traceback keeps alive.
    content = bytes(tree.to_netcdf(engine="h5netcdf"))
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def read_archive(path: str | Path) -> dict[str, Any]:
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file {str(path)!r}; check the name and the folder.")
    try:
        # From memory: by its path, xarray would hand back the old file if ArviZ still had that open.
        content = io.BytesIO(path.read_bytes())
        with xr.open_dataset(content, group=GROUP, engine="h5netcdf", mask_and_scale=False) as saved:
            if (version := saved.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this bayesshift reads up to {FORMAT_VERSION}; "
                    f"upgrade to {saved.attrs['written_by']} or later."
                )
            packed = np.load(io.BytesIO(saved["state"].to_numpy()), allow_pickle=False)
        manifest, *arrays = (packed[f"arr_{i}"] for i in range(len(packed)))
        return rebuild(json.loads(manifest.tobytes()), arrays)
    except InputError:
        raise
    except (
        OSError,
        KeyError,
        ValueError,
        TypeError,
        IndexError,
        RuntimeError,
        EOFError,
        BadZipFile,
    ) as error:
        raise InputError(
            f"{path} is cut short, damaged or not a file that bayesshift saved; copy it or save it again."
        ) from error

"""One way in for every kind of table: files, frames, arrays and Dask collections."""

import os
import sys
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.base import Table, to_pandas
from bayesshift.io.files import FileTable
from bayesshift.io.folder import FolderTable
from bayesshift.io.frames import DaskTable, FrameTable, survey_column
from bayesshift.io.names import find_columns, quote

__all__ = ["Table", "check_encoding", "numbers", "open_table"]


def open_table(data: Any, *, text: Iterable[Hashable] = (), encoding: str | None = None) -> Table:
    """Open a table without reading its rows.

    Parameters
    ----------
    data : path, frame, array-like of shape (n,) or (n, d), or Table
        A local CSV, TSV, Parquet, xlsx or JSON Lines file, or a folder of them; a pandas, Polars, Arrow
        or Dask frame or series; or an array or list, whose columns are numbered from 0.
    text : iterable of names
        Columns to keep exactly as they are written, such as IDs, strata and labels. A name that the
        table lacks is passed over.
    encoding : str, optional
        That of a text file. Other tables have no use for it; see `check_encoding`.
    """
    if isinstance(data, Table):
        return data
    text = [text] if isinstance(text, str) else list(text)
    if isinstance(data, str | os.PathLike):
        if os.fspath(data) and (path := Path(data).expanduser()).is_dir():
            return FolderTable(path, text, encoding)
        return FileTable(os.fsdecode(data), text, encoding)
    library = type(data).__module__.partition(".")[0]
    if library in ("dask", "dask_expr"):
        return _from_dask(data, text)
    if library in ("polars", "pyarrow"):
        return _from_arrow(data, text)
    if library == "xarray" and getattr(data, "ndim", 0) == 1 and data.indexes:
        data = data.to_series()
    if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(data, copy=False)
        return FrameTable(
            series.to_frame(), "the column", series.name is not None, text, isinstance(data, pd.Series)
        )
    if isinstance(data, pd.DataFrame):
        return FrameTable(data, "the table", True, text, True)
    return _from_array(data, text)


def check_encoding(encoding: str | None, *tables: Table | None) -> None:
    """Refuse an encoding that none of the tables has a use for."""
    if encoding is not None and not any(table and table.encoding for table in tables):
        raise InputError("encoding= is for CSV and JSON Lines files, and there is none here; leave it out.")


def _from_dask(data: Any, text: Iterable[Hashable]) -> Table:
    if hasattr(data, "columns"):
        return DaskTable(data, "the table", True, text)
    if hasattr(data, "to_frame"):
        return DaskTable(data.to_frame(), "the column", data.name is not None, text)
    if getattr(data, "ndim", 0) not in (1, 2):
        raise InputError(
            "This Dask collection is not a table. Give a data frame, or an array of 1 or 2 dimensions."
        )
    import dask.dataframe

    array = data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
    return DaskTable(dask.dataframe.from_dask_array(array), "the array", False, text)


def _from_arrow(data: Any, text: Iterable[Hashable]) -> Table:
    name = getattr(data, "name", None) or None
    data = data.collect() if hasattr(data, "collect") else data
    if hasattr(data, "to_arrow"):  # Arrow has no integers this wide, which are IDs or hashes
        polars = sys.modules["polars"]
        wide = dict.fromkeys((getattr(polars, kind, polars.Int128) for kind in ("Int128", "UInt128")), str)
        data = data.cast(wide) if hasattr(data, "columns") else data.cast(wide.get(data.dtype, data.dtype))
    data = data.to_arrow() if hasattr(data, "to_arrow") else data
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return open_table(pd.Series(to_pandas(data), name=name, copy=False), text=text)
    if not isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        raise _not_a_table(data)
    table = pa.table(data)
    # Opened first with no rows, to learn which columns `text` names.
    exact = FrameTable(pd.DataFrame(columns=table.column_names), "the table", True, text).text
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    frame = pd.DataFrame({name: to_pandas(table[name], exact=name in exact) for name in names}, copy=False)
    return FrameTable(frame, "the table", True, text)


def _from_array(data: Any, text: Iterable[Hashable]) -> Table:
    records = isinstance(data, list | tuple) and len(data) > 0 and all(isinstance(r, Mapping) for r in data)
    try:
        if records or isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
            indexed = isinstance(data, Mapping) and any(isinstance(v, pd.Series) for v in data.values())
            return FrameTable(pd.DataFrame(data), "the table", True, text, indexed)
        array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
        if array.dtype.kind == "U" and isinstance(data, list | tuple):  # keep its numbers and blanks
            array = np.asarray(data, dtype=object)
    except ValueError as error:
        raise InputError(
            "The rows or columns of this table are not all of one length. Make them so."
        ) from error
    if array.ndim == 0:
        raise _not_a_table(data)
    if array.ndim > 2:
        raise InputError(f"The array has shape {array.shape}. Give one row a case: shape (n,) or (n, d).")
    return FrameTable(pd.DataFrame(array, copy=False), "the array", False, text)


def _not_a_table(data: Any) -> InputError:
    return InputError(
        f"Cannot read a {type(data).__name__} as a table. Give a path, a data frame or a dense array."
    )


def numbers(
    table: Table, chunk: pd.DataFrame, columns: Iterable[Hashable], *, allow_missing: bool = False
) -> np.ndarray:
    """Return columns of a chunk as finite numbers, or refuse the first cell that is not one.

    Parameters
    ----------
    table : Table
        Where the chunk came from, for messages.
    chunk : DataFrame
        From the table's `frame`, `chunks` or `map`.
    columns : iterable of d names
    allow_missing : bool
        Whether a blank may pass, as NaN.

    Returns
    -------
    ndarray of float64, shape (n, d)
        A read-only view of the chunk where that is possible.
    """
    names = list(columns)
    if names != chunk.columns.tolist():
        names = find_columns(table, names)
        chunk = chunk[names]
    dtypes = chunk.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        values = chunk.to_numpy(dtype=np.float64)
    else:
        values = np.empty(chunk.shape, order="F")
        for j in range(len(names)):
            values[:, j] = _column(table, chunk.iloc[:, j])
    bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if bad.any():
        row, j = np.unravel_index(bad.argmax(), bad.shape)
        problem = "the number is missing" if np.isnan(values[row, j]) else f"{values[row, j]} is not finite"
        raise InputError(
            f"{table.place(chunk.index[row])}, column {quote(names[j])}: {problem}. "
            "Give a number there or remove the row."
        )
    return values


def _column(table: Table, column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    survey, cells = survey_column(table, column)
    return np.asarray(survey.convert(cells, survey.settle(numeric=True)).cast(pa.float64()))

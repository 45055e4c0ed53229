"""Write files whole or not at all, and never over an input."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesshift.errors import InputError
from bayesshift.io.base import to_pandas

type PathLike = str | os.PathLike[str]

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?%?$"


def check_writable(path: PathLike, inputs: Iterable[Any] = ()) -> None:
    """Refuse, before any long work, a path that cannot or must not be written.

    Parameters
    ----------
    path : path
        The file to be written.
    inputs : iterable
        The files that were read. Entries that are not paths, such as frames, are ignored.
    """
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if target.exists():
            if not target.is_file():
                raise InputError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
            read = (Path(source).expanduser() for source in inputs if isinstance(source, str | os.PathLike))
            if any(source.exists() and target.samefile(source) for source in read):
                raise InputError(f"Will not write {path}: it is one of the inputs. Choose another name.")
        if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {path}: permission denied. Choose another place.")
    except OSError as error:
        raise _unwritable(path, error) from error


@contextmanager
def atomic(path: PathLike, *, inputs: Iterable[Any] = ()) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if the block succeeds.

    The temporary file has the target's suffix, for writers that choose a format by it.
    `inputs` is as in `check_writable`.
    """
    check_writable(path, inputs)
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".bayesshift-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        with _removed_if_terminated(temporary):
            temporary.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())  # a full disk may show only now
            temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        if temporary.exists():
            temporary.unlink()


@contextmanager
def _removed_if_terminated(path: Path) -> Iterator[None]:
    """These signals end Python with no `finally`. A program's own handlers are left as they are."""

    def stop(number: int, _: Any) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGHUP")] if main else []
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in numbers:
            signal.signal(number, stop)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _unwritable(path: PathLike, error: OSError) -> InputError:
    cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
    return InputError(
        f"Cannot write {path}: {cause}. Nothing was changed; free space or choose another place."
    )


def check_table_path(path: PathLike) -> None:
    """Refuse a path whose suffix names no format that `write_table` knows."""
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot tell a table format from {path}. End the name in {', '.join(TABLE_SUFFIXES)}."
        )


def check_archive_path(path: PathLike) -> None:
    """The suffix is what keeps a saved file off the tables that it came from."""
    if Path(path).expanduser().resolve().suffix.lower() not in (".nc", ".nc4", ".netcdf", ".h5"):
        raise InputError(f"Saved files are netCDF; give a name that ends in .nc, not {str(path)!r}.")


def check_report_path(path: PathLike) -> None:
    """Refuse a path that cannot take a report. No input is HTML, so none can be overwritten."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is no path; give a file name such as 'report.html'.")
    check_writable(path)
    if (target := Path(path).expanduser().resolve()).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Will not write the report to {target.name}; end the name in .html.")


def write_table(chunks: Iterable[pd.DataFrame], path: PathLike, *, inputs: Iterable[Any] = ()) -> None:
    """Stream frames with the same columns to one CSV, TSV, Parquet or JSON Lines file, atomically.

    The index is not written. In CSV and TSV, text that a spreadsheet would run as a formula gets a
    leading apostrophe.
    """
    check_table_path(path)
    suffix = Path(path).suffix.lower()
    with atomic(path, inputs=inputs) as temporary:
        frames = iter(chunks)
        first = next(frames, pd.DataFrame())
        names = [str(name) for name in first.columns]
        if twice := [name for i, name in enumerate(names) if name in names[:i]]:
            raise InputError(f"Cannot write {path}: two columns are named {twice[0]!r}. Rename the input's.")
        tables = (pa.table([_arrow(f[name]) for name in f.columns], names) for f in chain([first], frames))
        if suffix == ".parquet":
            _write_parquet(tables, temporary)
        elif suffix in (".csv", ".tsv"):
            _write_delimited(tables, temporary, "," if suffix == ".csv" else "\t")
        else:
            _write_json_lines(tables, temporary)


def _arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mixture of types
        array = pa.array(column.astype("string"), from_pandas=True)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if isinstance(array.type, pa.UuidType):
        return pa.array(to_pandas(array))
    return array.cast(pa.large_string()) if pa.types.is_null(array.type) else array


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _write_delimited(tables: Iterator[pa.Table], path: Path, delimiter: str) -> None:
    import pyarrow.csv

    with path.open("wb") as file:
        for i, table in enumerate(tables):
            names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
            options = pyarrow.csv.WriteOptions(include_header=i == 0, delimiter=delimiter)
            pyarrow.csv.write_csv(pa.table([_inert(c) for c in table.columns], names), file, options)


def _inert(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run."""
    if pa.types.is_nested(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    if cells.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        return cells
    cells = cells.cast(pa.large_string())
    runs = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _write_json_lines(tables: Iterator[pa.Table], path: Path) -> None:
    import json

    # DataFrame.to_json would round small probabilities to zero.
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for table in tables:
            finite = [  # JSON has no infinity
                pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c
                for c in table.columns
            ]
            for batch in pa.table(finite, table.column_names).to_batches(10_000):
                file.writelines(encode(row) + "\n" for row in batch.to_pylist())

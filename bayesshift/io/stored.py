"""A file's bytes as they were when it was opened, and those bytes as text."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from bayesshift.errors import InputError
from bayesshift.io.names import quote

HELD_BYTES = 1 << 26
HEAD_BYTES = 1 << 20


class File:
    """A file is held in memory, so that every pass sees the same rows. A large one must stay unchanged."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._stamp = self._now()
        with pa.OSFile(str(path)) as file:
            self._content = file.read_buffer() if file.size() <= HELD_BYTES else None

    def open(self) -> pa.NativeFile:
        """Open the bytes, decompressed if the name ends in .gz."""
        if self._content is None and self._now() != self._stamp:
            raise InputError(
                f"{self.name} has changed since it was read, and is too large to have been kept; put it "
                "back, or start again from the new file."
            )
        raw = pa.OSFile(str(self.path)) if self._content is None else pa.BufferReader(self._content)
        return pa.CompressedInputStream(raw, "gzip") if self.path.suffix == ".gz" else raw

    def _now(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


class TextFile:
    """A file in the given encoding; by default, in UTF-8, UTF-16 or the Western Windows code page."""

    def __init__(self, file: File, encoding: str | None) -> None:
        from charset_normalizer import from_bytes

        self.file = file
        with file.open() as stream:
            head = stream.read(HEAD_BYTES)
            while head[-1:] > b"\x7f" and len(head) < 2 * HEAD_BYTES and (more := stream.read(2)):
                head += more  # do not stop inside a character
        if encoding is None:
            # Its scores of style misjudge a few accents among many digits; these settings leave them out.
            plain = {"steps": 1, "chunk_size": 1, "threshold": 10, "preemptive_behaviour": False}
            match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], **plain).best()  # type: ignore[arg-type]
            encoding = match.encoding if match else "utf-8"
        try:
            self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
            with self.open() as lines:
                self.head = lines.read(HEAD_BYTES)
        except (LookupError, TypeError):
            raise InputError(
                f"encoding={quote(encoding)} is unknown; give a name such as 'cp1250' or 'gbk'."
            ) from None
        if "\0" in self.head[:4]:
            raise self._undecodable()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file as text."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with io.TextIOWrapper(self.file.open(), encoding, newline="") as lines:
                yield lines
        except UnicodeError as error:
            raise self._undecodable() from error

    @contextmanager
    def as_utf8(self) -> Iterator[pa.NativeFile | Path]:
        """Yield the file, or a private copy of it in UTF-8, for Arrow to read."""
        if self.encoding == "utf-8":
            yield self.file.open()
            return
        # Arrow can recode as it reads, but on a thread that crashes Python's exit if reading stops early.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "table")
            with self.open() as lines, path.open("w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(lines, copy)
            yield path

    def _undecodable(self) -> InputError:
        return InputError(
            f"{self.file.name} is not text in {self.encoding}. Save it as UTF-8, or name its encoding with "
            "encoding=."
        )

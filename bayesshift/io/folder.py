"""A folder of table files, such as one a week, read as one table."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.files import FileTable, reader_for
from bayesshift.io.frames import FrameTable
from bayesshift.io.names import name_key


class FolderTable(FrameTable):
    """The rows of each file in turn, held in memory. A column that a file lacks is blank there."""

    in_memory = False  # its values are files' text, and not the user's own objects

    def __init__(self, folder: Path, text: Iterable[Hashable], encoding: str | None) -> None:
        text = list(text)
        # Editors leave hidden files and lock files beside the ones that are open.
        paths = [p for p in sorted(folder.iterdir()) if reader_for(p) and not p.name.startswith((".", "~$"))]
        if not paths:
            raise InputError(f"The folder {folder} holds no table; put .csv, .parquet or .xlsx files in it.")
        self._files = [FileTable(str(path), text, encoding) for path in paths]
        spelling = {name_key(name): name for file in reversed(self._files) for name in file.columns}
        frames = [file.frame().rename(columns=lambda name: spelling[name_key(name)]) for file in self._files]
        self._starts = np.cumsum([0, *map(len, frames)])
        super().__init__(pd.concat(frames, ignore_index=True), folder.name or str(folder), True, text)
        self.paths = tuple(path for file in self._files for path in file.paths)
        encodings = [file.encoding for file in self._files if file.encoding]
        self.encoding = max(encodings, key=lambda name: name != "utf-8", default=None)

    def place(self, index_label: Any) -> str:
        file = self._starts.searchsorted(index_label, "right") - 1
        return self._files[file].place(index_label - self._starts[file])

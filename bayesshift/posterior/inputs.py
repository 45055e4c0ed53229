"""What a model or posterior was made from, as far as costs and the guarding of files need it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.outline import outline
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.io.frames import FrameTable
from bayesshift.io.names import find_columns, has_columns, name_key, quote
from bayesshift.io.tables import Table, numbers
from bayesshift.problem.source import Source


@dataclass(frozen=True)
class Inputs:
    """The tables are copies, or refuse to be read once changed; see `Table.kept`."""

    source: Table | None = None  # after loading, only the columns that `save` was told to keep
    columns: tuple[str, ...] | None = ()  # the keys of all the source's columns; None if a file does not say
    index: pd.Index | int = 0  # the source's, or its length
    rows: np.ndarray | None = None  # the table's row behind each source row, where they differ
    outlines: dict[str, np.ndarray] = field(default_factory=dict)  # of the features, after loading
    target: Table | None = None
    weights: Hashable = None  # the target's column of them
    paths: tuple[Path, ...] = ()
    loaded: bool = False
    labels: Any = None  # the target's, if they were given as values and not as a column

    @classmethod
    def of(cls, table: Table, frame: pd.DataFrame, rows: np.ndarray | None) -> "Inputs":
        return cls(
            table.kept(), tuple(map(name_key, table.columns)), table.key(frame), rows, paths=table.paths
        )

    def values(self, name: Hashable) -> np.ndarray:
        """A column of the source's table, as numbers."""
        if self.source is None or not has_columns(self.source, [name]):
            had = "the source had" if self.columns else "the source may have had"
            raise InputError(
                f"The risk depends on which classes the cost {quote(name)} falls on. Only the source shows "
                f"that; {had} the column, but the saved file does not. Fit again, and save with "
                f"keep=[{name!r}]."
            )
        return numbers(self.source, self.source.frame([name]), [name])[:, 0]

    def outline(self, name: Hashable, source: Source) -> np.ndarray:
        """What every saved file holds of a feature, in case it is a cost."""
        if name_key(name) in self.outlines:
            return self.outlines[name_key(name)]
        return outline(source, self.values(name)[slice(None) if self.rows is None else self.rows])

    def stored(self, keep: Any, evidence: Evidence, source: Source) -> dict[str, Any]:
        """What `restored` needs. Of the source's own values it holds only the columns to `keep`."""
        names = [keep] if isinstance(keep, str) else list(keep)
        if self.source is not None and self.loaded:
            names += self.source.columns
        elif self.source is not None:
            names = find_columns(self.source, names)
        outlines = dict(self.outlines)
        if self.source is not None and not self.loaded and len(source.classes) == 2:
            frame = self.source.frame(feature_costs(evidence))  # at once, as a file is read for each call
            whole = frame.select_dtypes("number").dropna(axis=1)
            rows = whole.to_numpy(float)[slice(None) if self.rows is None else self.rows]
            outlines = {name_key(name): outline(source, own) for name, own in zip(whole, rows.T, strict=True)}
        return {
            "kept": {name_key(name): self.values(name) for name in names},
            "columns": self.columns,
            "length": self.index if isinstance(self.index, int) else len(self.index),
            "rows": self.rows,
            "outlined": (*outlines,),
            "outlines": np.array([*outlines.values()]),
            "weights": self.weights if isinstance(self.weights, str) else None,
        }

    @classmethod
    def restored(
        cls,
        length: int,
        kept: dict[str, np.ndarray] | None = None,
        outlined: Iterable[str] = (),
        outlines: Iterable[np.ndarray] = (),
        **rest: Any,
    ) -> "Inputs":
        """From what `stored` gave."""
        source = None if kept is None else FrameTable(pd.DataFrame(kept), "the saved source", True, ())
        return cls(
            source, index=length, outlines=dict(zip(outlined, outlines, strict=True)), loaded=True, **rest
        )


def feature_costs(evidence: Evidence) -> list[str]:
    """The numeric features, by name. Any of them may turn out to be a cost."""
    features = getattr(evidence, "features", None)
    names = enumerate(features.names) if features else ()
    return [name for j, name in names if isinstance(name, str) and j not in features.levels]  # type: ignore[union-attr]

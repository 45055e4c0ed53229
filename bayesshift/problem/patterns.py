"""Several tests' results, added up by pattern, population and label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.results import VERDICTS
from bayesshift.io.names import label_key, listing, match_class, match_labels, read_labels
from bayesshift.io.tables import Table
from bayesshift.problem.sums import in_order, stratum_codes
from bayesshift.problem.target import columns_of, read_strata, read_weights

MOST_RATES = 2_000


@dataclass(frozen=True)
class Patterns:
    tests: list
    classes: np.ndarray
    positive: int | None
    names: np.ndarray  # (T,): of the populations
    results: np.ndarray  # (P, M): positions in `classes`, or -1 for a blank
    stratum: np.ndarray  # (P,)
    label: np.ndarray  # (P,): the true class, or -1
    count: np.ndarray  # (P,)

    @classmethod
    def read(cls, table: Table, tests: list, roles: dict[str, Any], positive: Any) -> Self:
        frame = table.frame([*tests, *(name for role in roles.values() for name in columns_of(role))])
        if len(tests) < 2 or not len(frame):
            raise InputError(
                f"{table.name} needs rows, and a column of results for each of two or more tests."
            )
        count = read_weights(table, frame, roles["counts"]) if "counts" in roles else np.ones(len(frame))
        written = [frame[name].drop_duplicates() for name in tests]
        classes = read_labels(pd.concat([own.astype(object) for own in written]))[0]
        results = np.column_stack([match_labels(frame[name], classes) for name in tests])
        k, used = len(classes), [np.unique(own[own >= 0]) for own in results.T]
        lone = np.bincount(np.concatenate(used), minlength=k) < 2
        odd = [
            name
            for name, own in zip(tests, used, strict=True)
            if lone[own].sum() * 2 > len(own) or not len(own)
        ]
        if odd or k < 2 or len(tests) * k * (k - 1) > MOST_RATES:
            raise InputError(
                f"The results of {listing(odd or tests)} are not the same two or more classes, in at most "
                f"{MOST_RATES:,} error rates; write all alike, and name just the tests' columns in tests=."
            )
        label = (
            match_labels(frame[roles["labels"]], classes) if "labels" in roles else np.full(len(frame), -1)
        )
        if "labels" in roles and label.max() < 0:
            raise InputError("labels= holds no label; fill in the known rows' classes, or leave it out.")
        stratum = read_strata(table, frame, roles["by"]) if "by" in roles else np.zeros(len(frame), int)
        rows = np.column_stack([results, label])
        if not (kept := (rows.max(1) >= 0) & (count > 0)).any():
            raise InputError(f"{table.name} counts no case with a result; give counts above 0.")
        names = pd.Series(pd.unique(stratum[kept]))
        names = in_order(names[~names.map(label_key).duplicated()].to_numpy(), False)
        rows = pd.DataFrame(np.column_stack([rows[kept], stratum_codes(stratum[kept], names)]))
        count = pd.Series(count[kept]).groupby([rows[j] for j in rows]).sum()
        rows = count.index.to_frame().to_numpy()
        verdicts = [VERDICTS.get(key := label_key(name), key) for name in classes]
        named = verdicts.index("1") if sorted(verdicts) == ["0", "1"] else None
        named = named if positive is None else match_class(positive, classes)
        return cls(tests, classes, named, names, rows[:, :-2], rows[:, -1], rows[:, -2], count.to_numpy())

    @property
    def flags(self) -> np.ndarray:
        """(P, M, K): whether each test names each class."""
        return 1.0 * (self.results[..., None] == np.arange(len(self.classes)))

    @property
    def votes(self) -> np.ndarray:
        """(P, K): the majority's class, shared out in a tie."""
        votes = self.flags.sum(1)
        return (top := votes == votes.max(1, keepdims=True)) / top.sum(1, keepdims=True)

    @property
    def member(self) -> np.ndarray:
        """(T, P): each pattern's cases in each population."""
        return (self.stratum == np.arange(len(self.names))[:, None]) * self.count

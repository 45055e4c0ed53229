"""Reading the target. It enters only through sums, so it streams, shards and merges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import MAX_STRATA, InputError
from bayesshift.evidence.base import Evidence
from bayesshift.evidence.features import Features
from bayesshift.io.names import label_key, match_labels, quote, stratum_keys, tidy
from bayesshift.io.tables import Table, numbers
from bayesshift.problem.source import Source

SAMPLE_ROWS = 20_000  # scored in each chunk of the first pass
SCORED_CELLS = 500_000  # log ratios made at a time in the second
KEPT_CELLS = 4_000_000  # log ratios held between the passes
CROSS = " | "


@dataclass(frozen=True)
class Batch:
    """n scored rows. One may stand for several, merged or sampled."""

    log_ratio: np.ndarray  # (n, K)
    features: np.ndarray  # (n, p)
    weight: np.ndarray  # the survey weights of the rows it stands for, summed
    square: np.ndarray  # their squares, summed
    rows: np.ndarray  # how many they are
    stratum: np.ndarray
    label: np.ndarray  # an audited row's class, else -1
    called: np.ndarray  # see `Evidence.called`
    cluster: np.ndarray | None = None  # a number that the rows of a cluster share
    chance: np.ndarray | None = None  # that an audited row had of being picked, or NaN

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, keep: np.ndarray) -> "Batch":
        return Batch(*(None if part is None else part[keep] for part in vars(self).values()))  # type: ignore[arg-type]

    @classmethod
    def of(cls, log_ratio: np.ndarray, weight: np.ndarray) -> "Batch":
        """Single rows with no further column."""
        n = len(weight)
        return cls(
            log_ratio, np.empty((n, 0)), weight, weight**2, np.ones(n), np.zeros(n, int), *np.full((2, n), -1)
        )

    @classmethod
    def join(cls, parts: list["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if own[0] is None else np.concatenate(own) for own in columns))  # type: ignore[arg-type]

    def split(self) -> tuple["Batch", "Batch"]:
        """The unaudited rows and the audited ones."""
        audited = self.label >= 0
        return self[~audited] if audited.any() else self, self[np.flatnonzero(audited)]

    def calls(self, source: Source) -> np.ndarray:
        """The class (n,) that each row would be given with no correction."""
        return (
            (self.log_ratio + np.log(source.unadapted)).argmax(1) if (self.called < 0).any() else self.called
        )

    def scaled(self, factor: np.ndarray) -> "Batch":
        return replace(
            self, weight=self.weight * factor, square=self.square * factor, rows=self.rows * factor
        )

    def thinned(self, most: int) -> "Batch":
        if len(self) <= most:
            return self
        keep, factor = _sample(self.label, most)
        return self[keep].scaled(factor)


def _sample(label: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Every audited row and about `most` others at random, with the number of rows that each stands for."""
    keep = label >= 0
    keep[np.random.default_rng(len(label)).choice(len(label), most, replace=False)] = True
    return np.flatnonzero(keep), np.where(label[keep] >= 0, 1.0, len(label) / most)


def columns_of(by: Any) -> list:
    return [] if by is None else list(by) if isinstance(by, tuple) else [by]


def read_weights(table: Table, chunk: pd.DataFrame, column: Any) -> np.ndarray:
    weights = numbers(table, chunk, [column])[:, 0]
    if weights.min(initial=0) < 0:
        raise InputError(
            f"{table.place(chunk.index[weights.argmin()])}: the weight is {weights.min():g}; weights must be "
            "0 or more."
        )
    return weights


def read_strata(table: Table, chunk: pd.DataFrame, column: Any) -> np.ndarray:
    """Each row's group or stratum, as it is written. Several columns give "young | north"."""
    if isinstance(column, tuple) and column not in chunk.columns:
        return _crossed(table, chunk, column)
    codes, names = pd.factorize(chunk[column])
    if len(names) > MAX_STRATA:
        raise too_many_strata()
    blank = np.array([label_key(name) == "" for name in names] + [True])[codes]
    if blank.any():
        raise InputError(
            f"{table.place(chunk.index[blank.argmax()])}: the group or stratum is blank; name one for every "
            "row."
        )
    # Dates become text with the year first, which sorts in time order and can be saved.
    return np.asarray(names if names.dtype.kind in "biuf" else names.astype(str))[codes]


def _crossed(table: Table, chunk: pd.DataFrame, columns: tuple) -> np.ndarray:
    cell, names = np.zeros(len(chunk), int), [""]
    for column in columns:
        codes, values = pd.factorize(read_strata(table, chunk, column))
        # Numbers and days are written one way, since whole names are then compared as text.
        keys = zip(map(tidy, values), stratum_keys(values), strict=True)
        words = [key if word[:1] in "+-.0123456789" and key[-1].isdigit() else word for word, key in keys]
        if any("|" in word for word in words):
            raise InputError(
                f"The column {quote(column)} holds a '|', which joins crossed columns; replace it."
            )
        cell, pairs = pd.factorize(cell * len(words) + codes)
        if len(pairs) > MAX_STRATA:
            raise too_many_strata()
        names = [f"{names[pair // len(words)]}{CROSS}{words[pair % len(words)]}" for pair in pairs]
    return np.array([name.removeprefix(CROSS) for name in names], object)[cell]


def read_clusters(table: Table, chunk: pd.DataFrame, column: Any) -> np.ndarray:
    """A number for each row's cluster, the same in every chunk."""
    codes, names = pd.factorize(chunk[column])
    keys = np.asarray(stratum_keys(names), object)
    if (blank := np.append(keys == "", True)[codes]).any():
        raise InputError(
            f"{table.place(chunk.index[blank.argmax()])}: the cluster is blank; name one for every row."
        )
    return pd.util.hash_array(keys)[codes]


def _read_chances(table: Table, chunk: pd.DataFrame, column: Any, label: np.ndarray) -> np.ndarray:
    chance = numbers(table, chunk, [column], allow_missing=True)[:, 0]
    if (wrong := (label >= 0) & ((chance <= 0) | (chance > 1))).any():
        raise InputError(
            f"{table.place(chunk.index[wrong.argmax()])}: a labelled row's chance of being picked is "
            f"{chance[wrong.argmax()]:g}; it must be above 0 and at most 1."
        )
    return chance


def too_many_strata() -> InputError:
    return InputError(f"There are over {MAX_STRATA:,} groups or strata; give a column with fewer values.")


@dataclass(frozen=True)
class Reader:
    """A target table, and which of its columns mean what."""

    table: Table
    evidence: Evidence
    classes: np.ndarray
    features: Features | None = None
    weights: Any = None
    by: Any = None
    labels: Any = None
    time: Any = None
    cluster: Any = None
    chance: Any = None
    guessed: bool = False  # whether the cluster's column was found, and not named
    unit: float = 1.0  # of the weights

    def in_units(self) -> "Reader":
        """With weights near 1, whatever their own scale, so that their squares can be added up."""
        if self.weights is None or (first := next(self.table.chunks(self.columns), None)) is None:
            return self
        return replace(self, unit=read_weights(self.table, first, self.weights).max(initial=0) or 1.0)

    def periods(self) -> list | None:
        """The strata in their own order, if they are an ordered categorical."""
        kind = next(self.table.chunks([self.by]))[self.by].dtype
        return kind.categories.tolist() if isinstance(kind, pd.CategoricalDtype) and kind.ordered else None

    @property
    def columns(self) -> list:
        features = self.features.columns(self.table) if self.features else []
        roles = [
            column
            for column in (self.weights, *columns_of(self.by), self.labels, self.cluster, self.chance)
            if column is not None
        ]
        return list(dict.fromkeys([*self.evidence.columns(self.table), *features, *roles]))

    def first_pass(self) -> tuple[Batch, bool]:
        """A sample spread over the whole target, with every audited row; and whether it is all of it."""
        parts: list[Batch] = []
        whole, most = True, KEPT_CELLS // (len(self.classes) + 8)
        for batch, complete in self._map(self._look, "Reading the target"):
            parts.append(batch)
            whole &= complete
            if sum(map(len, parts)) > most:
                parts, whole = [Batch.join(parts).thinned(most // 2)], False
        if not sum(part.weight.sum() for part in parts) > 0:
            raise InputError(
                f"The target ({self.table.name}) has no rows, or none with a weight above 0; give unlabelled "
                "rows, or a known value as prevalence=."
            )
        return Batch.join(parts), whole

    def second_pass[T](self, reduce: Callable[[Batch], T]) -> Iterator[T]:
        step = SCORED_CELLS // (len(self.classes) + 8)

        plain = replace(self, cluster=None, chance=None)  # the first pass has seen to those

        def in_pieces(chunk: pd.DataFrame) -> list[T]:
            return [reduce(plain.read(chunk.iloc[i : i + step], None)[0]) for i in range(0, len(chunk), step)]

        return chain.from_iterable(plain._map(in_pieces, "Scoring the target"))

    def _map[T](self, function: Callable[[pd.DataFrame], T], progress: str) -> Iterator[T]:
        return self.table.map(function, self.columns, progress=progress, threads=self.evidence.threadsafe)

    def _look(self, chunk: pd.DataFrame) -> tuple[Batch, bool]:
        return self.read(chunk, SAMPLE_ROWS)

    def read(self, chunk: pd.DataFrame, most: int | None) -> tuple[Batch, bool]:
        table, n = self.table, len(chunk)
        inputs = self.evidence.read(table, chunk)
        weight = None if self.weights is None else read_weights(table, chunk, self.weights) / self.unit
        plain = all(role is None for role in (self.features, self.by, self.labels, self.cluster))
        if plain and n > SAMPLE_ROWS and (cell := self.evidence.cell(inputs)) is not None:
            return self._merged(cell, inputs[:, 0], weight), True
        weight = np.ones(n) if weight is None else weight
        label = np.full(n, -1) if self.labels is None else match_labels(chunk[self.labels], self.classes)
        stratum = np.zeros(n, int) if self.by is None else read_strata(table, chunk, self.by)
        complete = most is None or n <= most
        keep, factor = (slice(None), np.ones(n)) if most is None or complete else _sample(label, most)
        features = (
            self.features.read(table, chunk.iloc[keep]) if self.features else np.empty((len(factor), 0))
        )
        inputs, weight = getattr(inputs, "iloc", inputs)[keep], weight[keep]
        log_ratio = self.evidence.held_out(inputs) if n else np.empty((0, len(self.classes)))
        amounts = weight, weight**2, np.ones(len(factor))
        batch = Batch(log_ratio, features, *amounts, stratum[keep], label[keep], self.evidence.called(inputs))
        if self.cluster is not None:
            batch = replace(batch, cluster=read_clusters(table, chunk.iloc[keep], self.cluster))
        if self.chance is not None:
            batch = replace(batch, chance=_read_chances(table, chunk, self.chance, label)[keep])
        return batch.scaled(factor), complete

    def _merged(self, cell: np.ndarray, inputs: np.ndarray, weight: np.ndarray | None) -> Batch:
        rows = np.bincount(cell)
        used = np.flatnonzero(rows)
        rows = rows[used].astype(float)
        means = (np.bincount(cell, inputs)[used] / rows)[:, None]
        total, square = (
            (rows, rows) if weight is None else (np.bincount(cell, w)[used] for w in (weight, weight**2))
        )
        log_ratio, n = self.evidence.held_out(means), len(used)
        return Batch(
            log_ratio,
            np.empty((n, 0)),
            total,
            square,
            rows,
            np.zeros(n, int),
            np.full(n, -1),
            self.evidence.called(means),
        )


@dataclass(frozen=True)
class ScoredReader(Reader):
    """A target that is scored already."""

    batch: Batch = field(kw_only=True)

    def first_pass(self) -> tuple[Batch, bool]:
        return self.batch, True

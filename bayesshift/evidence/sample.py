"""The source as `fit` is given it: its evidence, labels and other roles, read and checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check, encoding_note
from bayesshift.errors import InputError
from bayesshift.evidence.features import Features, is_attached
from bayesshift.evidence.repeats import count_once, uncopied
from bayesshift.evidence.strays import stray_labels
from bayesshift.formulas.correction import reweight
from bayesshift.io.names import label_key, listing, match_class, quote, read_labels
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding
from bayesshift.problem.calendar import Calendar
from bayesshift.problem.history import LEAST_ROWS
from bayesshift.problem.source import Labels, Source
from bayesshift.problem.sums import group_codes, read_periods
from bayesshift.problem.target import read_clusters, read_strata, read_weights

ROLES = (
    "groups",
    "time",
    "weights",
    "cluster",
)  # beside the label; each is a column's name, or a value for each row


@dataclass(frozen=True)
class Sample:
    """Checked source rows, less any that only repeat others."""

    table: Table
    whole: pd.DataFrame  # every row and column of the table
    frame: pd.DataFrame  # the rows that count, and the evidence columns alone
    positive: Any  # as the user wrote it; see `positive_class`
    watched: list  # further columns, in which to notice drift
    notes: tuple[Check, ...]  # what was done to the input
    labels: Labels | None = None
    written: np.ndarray | None = None  # (K,): each class as the user's own labels have it
    label: str | None = None  # the name of the column of classes
    calendar: Calendar | None = None
    cluster: str | None = None
    weights: np.ndarray | None = None  # where there are no labels to hold them
    kept: np.ndarray | None = None  # the rows of `whole` in `frame`, if not all
    confirmed: frozenset[str] = frozenset()  # the keys of the columns and labels that the user vouches for

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        *,
        sees: str = "features",
        text: Iterable[Any] = (),
        positive: Any = None,
        confirm: Any = (),
        encoding: str | None = None,
        **roles: Any,
    ) -> "Sample":
        """From the arguments of `Model.fit`, for a model that `sees` features, scores or results."""
        if roles.get("groups") is not None and roles.get("time") is not None:
            raise InputError("groups= and time= are two kinds of history; give one.")
        table, columns = attach(X, text, encoding=encoding, y=y, **roles)
        check_encoding(encoding, table)
        watched, whole = columns.pop("features", []), table.frame()
        if not len(whole):
            raise InputError(f"The source ({table.name}) has no rows; give labelled rows.")
        own = [c for c in whole.columns if c not in (*columns.values(), *watched) and not is_attached(c)]
        sample = cls(table, whole, whole[own], positive, watched, encoding_note("source", table.encoding))
        weights = read_weights(table, whole, columns["weights"]) if "weights" in columns else None
        if y is None:
            if {"groups", "time"} & columns.keys():
                raise InputError("groups= or time= needs labels, from which the history is learnt; give y.")
            if "cluster" in columns:
                raise InputError("cluster= is about labelled rows; give y, or give it to adapt alone.")
            return replace(sample, weights=weights, confirmed=read_confirmed(confirm, own))

        labels, calendar = _labels(table, whole, columns, weights), None
        if "time" in columns:
            names, period = _periods(table, whole, columns["time"])
            labels = replace(labels, groups=period)
            calendar = Calendar(_name(roles["time"], columns["time"]), names)
        confirmed = read_confirmed(confirm, [*own, *labels.classes.tolist()])
        _refuse_strays(table, whole[columns["y"]], labels, confirmed)
        sample = replace(
            sample,
            labels=labels,
            written=_as_written(table, whole[columns["y"]], labels),
            label=_name(y, columns["y"]),
            calendar=calendar,
            confirmed=confirmed,
        )
        if "cluster" in columns:  # which says how rows repeat, so that it need not be guessed
            clusters = pd.factorize(read_clusters(table, whole, columns["cluster"]))[0]
            if clusters.max() == 0:
                raise InputError("cluster= names one cluster; give a column that varies, or leave it out.")
            name = _name(roles["cluster"], columns["cluster"])
            return replace(sample, labels=replace(labels, clusters=clusters), cluster=name)
        return sample._without_copies(labels, sees == "scores") if own and sees != "results" else sample

    def _without_copies(self, labels: Labels, scores: bool) -> "Sample":
        frame, notes, n = self.frame, self.notes, len(self.frame)
        if (kept := uncopied(frame, labels)) is not None:
            frame, labels = frame.iloc[kept], labels.take(kept)
        labels = count_once(frame, labels, scores=scores)
        if copies := n - (len(frame) if labels.units is None else labels.units.max() + 1):
            message = f"{copies:,} of the source's {n:,} rows are copies of others, and add nothing."
            notes += (Check("repeats", True, message),)
        return replace(self, frame=frame, labels=labels, kept=kept, notes=notes)

    @cached_property
    def encoded(self) -> tuple[Features, np.ndarray]:
        """The evidence columns as numbers (n, d), with flags for categories and blanks."""
        features = Features.fit(self.table, self.frame, lenient=True)
        return features, features.read(self.table, self.frame)

    def confirms(self, names: Iterable[Any]) -> bool:
        return any(label_key(name) in self.confirmed for name in names)

    def source(self, labels: Labels, log_ratio: np.ndarray, baseline: np.ndarray | None = None) -> Source:
        """What is kept of these rows, given their out-of-sample log ratios (n, K)."""
        positive = positive_class(self.positive, labels.classes)
        labels = labels.clustered(reweight(log_ratio, labels.share))
        names = {"label": self.label, "cluster": self.cluster}
        return Source(labels, log_ratio, positive, baseline=baseline, calendar=self.calendar, **names)  # type: ignore[arg-type]

    def rows(self, source: Source) -> np.ndarray | None:
        """The table's row behind each of the source's, where they differ."""
        if self.labels is not None:
            return self.kept
        # A row with no label stands once in every class.
        return Labels.soft(source.classes, np.ones((len(self.frame), len(source.classes))), self.weights)[1]


def positive_class(positive: Any, classes: np.ndarray) -> int | None:
    """The class that the user names, or 1 or True where the labels make that plain."""
    if positive is not None:
        return match_class(positive, classes)
    return 1 if classes.dtype.kind in "biu" and classes.astype(int).tolist() == [0, 1] else None


def read_confirmed(confirm: Any, known: Iterable[Any]) -> frozenset[str]:
    """The keys of the columns and labels in `confirm`, each of which must be among those `known`."""
    names = list(confirm) if isinstance(confirm, Iterable) and not isinstance(confirm, str) else [confirm]
    known = list(known)
    if strange := [name for name in names if label_key(name) not in {*map(label_key, known)}]:
        raise InputError(
            f"confirm= names {listing(strange)}, which is no column of evidence and no label; choose from "
            f"{listing(known)}."
        )
    return frozenset(map(label_key, names))


def _refuse_strays(table: Table, column: pd.Series, labels: Labels, confirmed: frozenset[str]) -> None:
    classes, counts = labels.classes, np.bincount(labels.y)
    for k, twin in stray_labels(classes, counts).items():
        if label_key(classes[k]) not in confirmed:
            meant = "a slip" if twin is None else f"a slip for {quote(classes[twin])}"
            raise InputError(
                f"{table.place(column.index[labels.members[k][0]])}: the label {quote(classes[k])}, in "
                f"{counts[k]:,} of {len(column):,} rows, looks like {meant}. Correct or remove those rows; "
                f"if it is a class of its own, say confirm=[{quote(classes[k])}]."
            )


def _as_written(table: Table, column: pd.Series, labels: Labels) -> np.ndarray:
    """Each class as the user's own column holds it. A file holds only text, so there it is the class."""
    if not table.in_memory:
        return labels.classes
    return pd.Series([column.iloc[rows[:1000]].value_counts().index[0] for rows in labels.members]).to_numpy()


def _labels(table: Table, frame: pd.DataFrame, columns: dict[str, Any], weights: np.ndarray | None) -> Labels:
    classes, y = read_labels(frame[columns["y"]])
    if (y < 0).any():
        raise InputError(
            f"{table.place(frame.index[(y < 0).argmax()])}: the label is blank; fit needs one for every row. "
            "bs.estimate(table, label=...) takes a table in which only some rows are labelled."
        )
    if len(classes) < 2:
        raise InputError(
            f"The source holds only the class {listing(classes)}; give labelled rows of at least two."
        )
    if weights is not None and not weights.any():
        raise InputError("Every weight in the source is zero; give weights above 0, or none.")
    if not (mass := np.bincount(y, weights, len(classes))).all():
        raise InputError(
            f"The class {quote(classes[mass.argmin()])} has no source rows, or none with a weight above 0; "
            "label some, or remove the class."
        )
    groups = None
    if "groups" in columns:
        groups = group_codes(read_strata(table, frame, columns["groups"]))
        if groups.max() == 0:
            raise InputError("groups= names one group; drift is learnt from two or more.")
    return Labels.of(classes, y, weights, groups)


def _periods(table: Table, frame: pd.DataFrame, column: Any) -> tuple[np.ndarray, np.ndarray]:
    names, period = read_periods(table, frame, column)
    if np.count_nonzero(np.bincount(period) >= LEAST_ROWS) < 2:
        raise InputError(
            f"time= needs two labelled periods of {LEAST_ROWS} rows or more, and {listing(names, 3)} are "
            "too few or too short; give longer periods, such as weeks, or leave it out."
        )
    return names, period


def _name(given: Any, column: Any) -> str | None:
    """What the user calls a role: its column, or the series that was given for it."""
    name = column if isinstance(given, str) else getattr(given, "name", None)
    return name if isinstance(name, str) and not is_attached(name) else None

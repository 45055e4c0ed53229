"""The half of every model that learns from the source. Subclasses supply the evidence."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from bayesshift.checks.check import Check, encoding_note
from bayesshift.checks.leak import Markers
from bayesshift.errors import InputError
from bayesshift.evidence.features import Features, is_attached
from bayesshift.evidence.labels import (
    as_written,
    read_confirmed,
    read_source_labels,
    refuse_strays,
    with_periods,
)
from bayesshift.evidence.lesson import Fit, Lesson, Training
from bayesshift.evidence.repeats import count_once, uncopied
from bayesshift.io.frames import Part
from bayesshift.io.names import listing
from bayesshift.io.roles import attach
from bayesshift.io.tables import check_encoding
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.probe import Probe
from bayesshift.problem.target import read_weights


class Learner(ABC):
    gaussian_priors: ClassVar[bool] = False
    sees: ClassVar[str] = "features"  # or "scores" or "results"
    fit_: Fit
    _inputs = Inputs()

    def __init__(self, *, prior: Prior | None = None) -> None:
        if prior is not None and not isinstance(prior, Prior):
            raise InputError(
                f"prior={prior!r} must be a bs.Prior, such as bs.Prior(target_prevalence=[18, 2])."
            )
        self.prior = prior or Prior()
        for name in () if self.gaussian_priors else GAUSSIAN_FIELDS:
            if getattr(self.prior, name) is not None:
                raise InputError(
                    f"{type(self).__name__} has no Gaussian classes; leave {name} out of the prior."
                )

    @abstractmethod
    def _learn(self, training: Training) -> Lesson:
        """Fit the evidence, and score the labelled rows out of sample."""

    @abstractmethod
    def _describe(self) -> str:
        """The model in a few words for a report, such as "Gaussian classes with a shared covariance"."""

    def _text_columns(self, data: Any) -> list:
        """Columns of `data` to read as they are written, though most cells may look like numbers."""
        return []

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, as plain data; a loaded model is rebuilt from them."""
        return {"prior": self.prior}

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        positive: Any = None,
        groups: Any = None,
        time: Any = None,
        weights: Any = None,
        features: Any = None,
        confirm: Any = (),
        encoding: str | None = None,
    ) -> Self:
        """Learn from labelled source rows.

        Parameters
        ----------
        X : table, path or array
            The evidence: features, scores or results, as the model requires.
        y, groups, time, weights : array of shape (n,), or the name of a column of X
            The classes; the rows' sites, or else their periods, from which it is learnt how the prevalence
            and the evidence move; survey weights. A Series pairs with the rows of a frame by its index.
        positive : class, optional
            The class that a single score speaks for and that two-class costs act on.
        features : table, or names of columns of X, optional
            Further columns, used only to notice drift by models that see scores or results.
        confirm : list of names, optional
            Columns and labels that are sound, though they look leaky, in-sample or mistyped.
        encoding : str, optional
            That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        """
        if groups is not None and time is not None:
            raise InputError("groups= and time= are two kinds of history; give one.")
        roles = {"y": y, "groups": groups, "time": time, "weights": weights, "features": features}
        table, columns = attach(X, self._text_columns(X), encoding=encoding, **roles)
        check_encoding(encoding, table)
        watched = columns.pop("features", [])
        whole = frame = table.frame()
        if not len(frame):
            raise InputError(f"The source ({table.name}) has no rows; give labelled rows.")
        if y is None and {"groups", "time"} & columns.keys():
            raise InputError("groups= or time= needs labels, from which the history is learnt; give y.")
        own = [c for c in frame.columns if c not in (*columns.values(), *watched) and not is_attached(c)]
        labels = None if y is None else read_source_labels(table, frame, columns)
        calendar = None
        if labels is not None and time is not None:
            labels, calendar = with_periods(
                labels,
                table,
                frame,
                columns["time"],
                columns["time"] if isinstance(time, str) else getattr(time, "name", None),
            )
        confirmed = read_confirmed(confirm, [*own, *(labels.classes.tolist() if labels else ())])
        rows, written, notes = None, None, encoding_note("source", table.encoding)
        if labels is not None:
            refuse_strays(table, frame[columns["y"]], labels, confirmed)
            written = as_written(table, frame[columns["y"]], labels)
        if labels is not None and own and self.sees != "results":
            if (rows := uncopied(frame[own], labels)) is not None:
                frame, labels = frame.iloc[rows], labels.take(rows)
            labels = count_once(frame[own], labels, scores=self.sees == "scores")
            if copies := len(whole) - (len(frame) if labels.units is None else labels.units.max() + 1):
                message = (
                    f"{copies:,} of the source's {len(whole):,} rows are copies of others, and add nothing."
                )
                notes += (Check("repeats", True, message),)
        row_weights = read_weights(table, frame, columns["weights"]) if "weights" in columns else None
        lesson = self._learn(Training(table, frame[own], labels, row_weights, positive, confirmed, written))
        markers = Markers.find(lesson.source.labels, *lesson.features) if lesson.features else ()
        if lesson.features and not getattr(lesson.evidence, "raw", False):
            notes += _unread(lesson.features[0])
        if watched:
            if lesson.features is not None:
                raise InputError(
                    f"{type(self).__name__} watches its own columns for drift; leave out features=."
                )
            extra = Features.fit(table, frame[watched], lenient=True)
            values = extra.read(table, frame)
            lesson = replace(lesson, features=(extra, values if lesson.rows is None else values[lesson.rows]))
        name = columns["y"] if isinstance(y, str) else getattr(y, "name", None)
        source = replace(lesson.source, label=name if isinstance(name, str) else None, calendar=calendar)
        self._keep(replace(lesson, source=source, checks=lesson.checks + notes))
        self.fit_ = replace(self.fit_, markers=markers, confirmed=tuple(sorted(confirmed)))
        self._inputs = Inputs.of(Part(table, whole), whole, lesson.rows if rows is None else rows)
        return self

    def _keep(self, lesson: Lesson) -> Self:
        source = lesson.source
        if source.known_prevalence is not None and self.prior.source_prevalence is not None:
            raise InputError("The source prevalence is known here; leave source_prevalence out of the prior.")
        probe = Probe.fit(source.labels, source.log_ratio, *(lesson.features or (None, None)))
        self.fit_ = Fit(lesson.evidence, source, probe, lesson.checks, self._describe(), lesson.overfit)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.source.classes

    @property
    def _fitted(self) -> Fit:
        if not hasattr(self, "fit_"):
            raise InputError(f"This {type(self).__name__} is not fitted; call .fit(X, y) first.")
        return self.fit_

    def save(self, path: str | Path, *, keep: Any = ()) -> None:
        """Write the fitted model to a netCDF file that `bs.load` opens.

        `keep` names columns of the source to store with it, because they will be costs.
        """
        from bayesshift.saving.archive import write_archive

        fit = self._fitted
        payload = {"kind": type(self).__name__, "settings": self._settings(), "fit": fit}
        payload["inputs"] = self._inputs.stored(keep, fit.evidence, fit.source)
        write_archive(path, payload)

    def __repr__(self) -> str:
        if not hasattr(self, "fit_"):
            return f"{type(self).__name__}: not fitted"
        labels = self.fit_.source.labels
        return f"{type(self).__name__}: {self.fit_.description}; classes {labels.classes.tolist()}"


def _unread(features: Features) -> tuple[Check, ...]:
    names = [features.names[j] for j, levels in features.levels.items() if not levels]
    message = f"Nothing was learnt from {listing(names)}, whose values name cases and not categories."
    return (Check("columns", True, message),) * bool(names)

"""The half of every model that learns from the source. Subclasses supply the evidence."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from bayesshift.errors import InputError
from bayesshift.inference.features import Features, is_attached
from bayesshift.inference.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.inference.probe import Probe
from bayesshift.inference.target import read_weights
from bayesshift.io.tables import Table
from bayesshift.models.columns import attach, read_source_labels
from bayesshift.models.lesson import Fit, Lesson, Training


class Learner(ABC):
    gaussian_priors: ClassVar[bool] = False
    fit_: Fit
    _source_rows: tuple[Table, np.ndarray | None] | None = None  # for costs that name a column; never saved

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
        weights: Any = None,
        features: Any = None,
    ) -> Self:
        """Learn from labelled source rows.

        Parameters
        ----------
        X : table, path or array
            The evidence: features, scores or results, as the model requires.
        y, groups, weights : array of shape (n,), or the name of a column of X
            The classes; the rows' sites or periods, from which drift is learnt; survey weights.
        positive : class, optional
            The class that a single score speaks for and that two-class costs act on.
        features : table, or names of columns of X, optional
            Further columns, used only to notice drift by models that see scores or results.
        """
        table, columns = attach(
            X, self._text_columns(X), y=y, groups=groups, weights=weights, features=features
        )
        watched = columns.pop("features", [])
        frame = table.frame()
        if not len(frame):
            raise InputError(f"The source ({table.name}) has no rows; give labelled rows.")
        if y is None and groups is not None:
            raise InputError("groups= needs labels, since drift is learnt within classes; give y.")
        labels = None if y is None else read_source_labels(table, frame, columns)
        own = [c for c in frame.columns if c not in (*columns.values(), *watched) and not is_attached(c)]
        row_weights = read_weights(table, frame, columns["weights"]) if "weights" in columns else None
        lesson = self._learn(Training(table, frame[own], labels, row_weights, positive))
        if watched:
            if lesson.features is not None:
                raise InputError(
                    f"{type(self).__name__} watches its own columns for drift; leave out features=."
                )
            extra = Features.fit(table, frame[watched], lenient=True)
            values = extra.read(table, frame)
            lesson = replace(lesson, features=(extra, values if lesson.rows is None else values[lesson.rows]))
        name = columns["y"] if isinstance(y, str) else getattr(y, "name", None)
        lesson = replace(lesson, source=replace(lesson.source, label=name if isinstance(name, str) else None))
        self._source_rows = table, lesson.rows
        return self._keep(lesson)

    def _keep(self, lesson: Lesson) -> Self:
        source = lesson.source
        if source.known_prevalence is not None and self.prior.source_prevalence is not None:
            raise InputError("The source prevalence is known here; leave source_prevalence out of the prior.")
        probe = Probe.fit(source.labels, source.log_ratio, *(lesson.features or (None, None)))
        self.fit_ = Fit(lesson.evidence, source, probe, lesson.checks, self._describe())
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.source.classes

    @property
    def _fitted(self) -> Fit:
        if not hasattr(self, "fit_"):
            raise InputError(f"This {type(self).__name__} is not fitted; call .fit(X, y) first.")
        return self.fit_

    def save(self, path: str | Path) -> None:
        """Write the fitted model to a netCDF file that `bs.load` opens."""
        from bayesshift.io.archive import write_archive

        write_archive(path, {"kind": type(self).__name__, "settings": self._settings(), "fit": self._fitted})

    def __repr__(self) -> str:
        if not hasattr(self, "fit_"):
            return f"{type(self).__name__}: not fitted"
        labels = self.fit_.source.labels
        return f"{type(self).__name__}: {self.fit_.description}; classes {labels.classes.tolist()}"

"""What every model does: learn from the source, then adapt to a target. Subclasses supply the evidence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.errors import MAX_DRAWS, InputError
from bayesshift.inference import routes
from bayesshift.inference.audits import MODES
from bayesshift.inference.draws import CHAINS, DRAWS, ROW_DRAWS, Draws
from bayesshift.inference.evidence import Evidence
from bayesshift.inference.features import Features, is_attached
from bayesshift.inference.prepare import Options, prepare, without_target
from bayesshift.inference.prior import GAUSSIAN_FIELDS, Prior, read_prevalence
from bayesshift.inference.probe import Probe
from bayesshift.inference.problem import Problem
from bayesshift.inference.source import Labels, Source
from bayesshift.inference.strata import by_stratum
from bayesshift.inference.target import Reader, read_weights
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.models.columns import attach, read_source_labels
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.rows import Rows

MOST_CELLS = 200_000_000  # draws times strata times classes


@dataclass(frozen=True)
class Training:
    """The source as `fit` was given it."""

    table: Table
    frame: pd.DataFrame  # the evidence columns alone: no label, group, weight or further feature
    labels: Labels | None  # None if there are no labels
    weights: np.ndarray | None
    positive: Any  # as the user wrote it; see `columns.positive_class`


@dataclass(frozen=True)
class Lesson:
    """What a model learns from the source."""

    evidence: Evidence
    source: Source
    checks: tuple[Check, ...] = ()
    features: tuple[Features, np.ndarray] | None = None  # and their values (n, d), to watch for drift
    rows: np.ndarray | None = None  # the row of the frame behind each source row, where they differ


@record
class Fit:
    """A fitted model's whole state."""

    evidence: Evidence
    source: Source
    probe: Probe
    checks: tuple[Check, ...]
    description: str


class Model(ABC):
    """The shared half of every model."""

    methods: ClassVar[tuple[str, ...]] = ("moments", "em")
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
        table, columns = attach(X, y=y, groups=groups, weights=weights, features=features)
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

    def adapt(
        self,
        X: Any = None,
        *,
        prevalence: Any = None,
        method: str = "moments",
        drift: float | None = None,
        labels: Any = None,
        audit: str | None = None,
        weights: Any = None,
        features: Any = None,
        by: Any = None,
        ordered: bool | Sequence[Any] = False,
        population: Any = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> Posterior:
        """Adapt to a target: its unlabelled rows, its known prevalence, or (with neither) the prior alone.

        Parameters
        ----------
        X : table, path, array or Dask collection
            The target's rows, with the columns that `fit` saw. Others are ignored.
        prevalence : list, dict or bs.Prior
            A known prevalence, or a prior on it, in place of rows.
        method : {"moments", "joint", "em"}
            Only "moments" holds when the class model is wrong, and only it takes drift, audits and strata.
        drift : float, optional
            How far class means may have moved, in within-class standard deviations. By default it is learnt.
        labels, weights, by : array of shape (n,), or the name of a column of X
            Audited rows' classes (blank elsewhere); survey weights; each row's stratum.
        audit : {"random", "score", "class"}, optional
            How the audited rows were picked. Picking by score is corrected for whenever it is plain.
        features : table, optional
            The further columns, if `fit` got them as a table of their own.
        ordered : bool or list
            The strata are periods, to be smoothed over time: in their natural order, or the one listed.
        population : dict, optional
            Each stratum's size, for the total. By default strata count as their rows do.
        draws, seed : int
            The number of draws (4,000; 1,000 for "em") and their seed.
        """
        n, rng = draw_count(draws, method), generator(seed)
        given = {"labels": labels, "weights": weights, "features": features, "by": by}
        options = self._options(method, drift, audit, ordered, population, given)
        if X is not None:
            if prevalence is not None:
                raise InputError(
                    "Rows and prevalence= were both given; give one. A belief belongs in bs.Prior."
                )
            return self._adapt(self._reader(X, given), options, method, n, rng)
        if extra := [name for name, value in given.items() if value is not None] + ["method"] * (
            method != "moments"
        ):
            raise InputError(f"{extra[0]}= needs the target's rows; give them, or leave it out.")
        known = None
        if isinstance(prevalence, Prior):
            if repr(prevalence) != repr(Prior(target_prevalence=prevalence.target_prevalence)):
                raise InputError(
                    "prevalence= takes only a prior's target_prevalence; give the rest to the model."
                )
            options = replace(
                options, prior=replace(self.prior, target_prevalence=prevalence.target_prevalence)
            )
        elif prevalence is not None:
            known = read_prevalence(prevalence, self.classes_)
        problem = without_target(self._fitted.source, options)
        return self._posterior(
            problem, self._from_source(problem, n, rng, known), "prior" if known is None else "known"
        )

    def _options(
        self, method: str, drift: Any, audit: str | None, ordered: Any, population: Any, given: dict[str, Any]
    ) -> Options:
        if method not in self.methods:
            raise InputError(
                f"{type(self).__name__} has no method={method!r}; choose from {list(self.methods)}."
            )
        if drift is not None and not (
            isinstance(drift, int | float | np.number) and not isinstance(drift, bool) and 0 <= drift <= 10
        ):
            raise InputError(
                f"drift={drift!r} must be from 0 to 10 standard deviations; leave it out to learn it."
            )
        if audit not in (None, *MODES):
            raise InputError(f"audit={audit!r} is unknown; choose from {list(MODES)}.")
        if audit is not None and given.get("labels") is None:
            raise InputError("audit= says how the audited rows were picked; give their classes as labels=.")
        if given.get("by") is None and (ordered is not False or population is not None):
            raise InputError("ordered= and population= describe strata; name those with by=.")
        if method != "moments":
            unused = {
                "drift": drift or None,
                "labels": given.get("labels"),
                "by": given.get("by"),
                "features": given.get("features"),
            }
            unused["weights"] = given.get("weights") if method == "joint" else None
            if extra := [name for name, value in unused.items() if value is not None]:
                raise InputError(f"method={method!r} does not take {extra[0]}=; use the default, 'moments'.")
            drift = 0
        return Options(self.prior, drift, audit, ordered, population)

    def _reader(self, X: Any, given: dict[str, Any]) -> Reader:
        fit = self._fitted
        watched = fit.probe.components.features if fit.probe.components else None
        separate = watched is not None and is_attached(watched.names[0])
        if separate != (given.get("features") is not None):
            raise InputError(
                "features= must be given to adapt if, and only if, fit got it as a table of its own."
            )
        table, columns = attach(X, **given)
        columns.pop("features", None)
        return Reader(table, fit.evidence, fit.source.classes, watched, **columns)

    def _adapt(
        self, reader: Reader, options: Options, method: str, n: int, rng: np.random.Generator
    ) -> Posterior:
        fit = self._fitted
        problem = prepare(fit.source, fit.probe, reader, options)
        assert problem.summary is not None
        if problem.strata and len(problem.strata.names) * n * problem.n_classes > MOST_CELLS:
            raise InputError(
                f"Strata × classes × draws is over {MOST_CELLS:,}; ask for fewer draws or strata."
            )
        plain = reader.weights is None and reader.by is None and not problem.summary.audits
        few = plain and problem.summary.rows <= routes.FEW_ROWS
        checks: tuple[Check, ...] = ()
        if method == "moments" and not few:
            draws = self._sample(problem, n, rng)
        else:
            frame = reader.table.frame(reader.columns)
            inputs = fit.evidence.read(reader.table, frame)
            if method == "joint":
                draws, checks = self._joint(problem, inputs, n, rng)
            elif method == "em":
                weights = (
                    np.ones(len(frame))
                    if reader.weights is None
                    else read_weights(reader.table, frame, reader.weights)
                )
                draws = routes.from_em(problem, fit.evidence, fit.evidence.scores(inputs), weights, n, rng)
            else:
                draws = self._few_rows(problem, inputs, n, rng)
        draws = by_stratum(problem, draws, rng) if problem.strata else draws
        return self._posterior(problem, draws, method, reader.table, checks)

    def _from_source(
        self, problem: Problem, n: int, rng: np.random.Generator, known: np.ndarray | None
    ) -> Draws:
        return routes.from_source(problem, n, rng, known)

    def _sample(self, problem: Problem, n: int, rng: np.random.Generator) -> Draws:
        """Draws for the whole target. A model with an exact route overrides this."""
        return routes.from_moments(problem, n, rng)

    def _few_rows(self, problem: Problem, inputs: np.ndarray, n: int, rng: np.random.Generator) -> Draws:
        evidence = self._fitted.evidence
        return routes.from_few_rows(problem, evidence, evidence.scores(inputs), n, rng)

    def _joint(
        self, problem: Problem, inputs: np.ndarray, n: int, rng: np.random.Generator
    ) -> tuple[Draws, tuple[Check, ...]]:
        """NUTS on the mixture, for models that list "joint"; `inference.traces.from_trace` makes the draws."""
        raise NotImplementedError

    def _joint_model(self, problem: Problem, inputs: np.ndarray) -> Any:
        raise NotImplementedError

    def _extend(self, problem: Problem) -> None:  # noqa: B027
        """Add the model's own parameters and their source likelihood to the PyMC model in context."""

    def _target_checks(self, problem: Problem) -> tuple[Check, ...]:
        """Checks of this model's own that need the target."""
        return ()

    def _posterior(
        self,
        problem: Problem,
        draws: Draws,
        method: str,
        target: Table | None = None,
        checks: tuple[Check, ...] = (),
    ) -> Posterior:
        fit = self._fitted
        rows = Rows(*(self._source_rows or (None, None)), target)
        return Posterior(
            problem,
            fit.evidence,
            draws,
            method,
            fit.description,
            (*fit.checks, *self._target_checks(problem), *checks),
            rows,
        )

    def pymc_model(
        self,
        X: Any = None,
        *,
        method: str = "moments",
        drift: float | None = None,
        labels: Any = None,
        audit: str | None = None,
        weights: Any = None,
        features: Any = None,
    ) -> Any:
        """The `pm.Model` behind `adapt`, to inspect, extend and sample; `from_idata` takes the draws back."""
        from bayesshift.inference.model import moments_model

        if method == "em":
            raise InputError("method='em' has no PyMC model; use 'moments' or 'joint'.")
        given = {"labels": labels, "weights": weights, "features": features}
        options, fit = self._options(method, drift, audit, False, None, given), self._fitted
        if X is None and (method != "moments" or any(value is not None for value in given.values())):
            raise InputError("This PyMC model needs the target's rows; give them.")
        reader = None if X is None else self._reader(X, given)
        problem = (
            without_target(fit.source, options)
            if reader is None
            else prepare(fit.source, fit.probe, reader, options)
        )
        if reader is not None and method == "joint":
            model = self._joint_model(
                problem, fit.evidence.read(reader.table, reader.table.frame(reader.columns))
            )
        else:
            with (model := moments_model(problem)):
                self._extend(problem)
        with model:
            # The trace will carry this number, by which `from_idata` knows which target it is about.
            problems = vars(self).setdefault("_problems", [])
            problems.append((problem, method if reader else "prior", reader and reader.table))
            _mark(len(problems) - 1)
        return model

    def from_idata(self, idata: Any, *, seed: int = 0) -> Posterior:
        """The posterior for draws from a model that this object's `pymc_model` made, extended or not."""
        from bayesshift.inference.traces import from_trace

        problems = vars(self).get("_problems", [])
        if not problems or "posterior" not in getattr(idata, "children", ()):
            raise InputError(
                "from_idata takes the result of pm.sample on a model from this object's pymc_model()."
            )
        marked = "constant_data" in idata.children and "bayesshift_model" in idata["constant_data"]
        problem, method, table = problems[
            int(idata["constant_data"]["bayesshift_model"].item()) if marked else -1
        ]
        return self._posterior(problem, from_trace(problem, idata, generator(seed)), method, table)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to a netCDF file that `bs.load` opens."""
        from bayesshift.io.archive import write_archive

        write_archive(path, {"kind": type(self).__name__, "settings": self._settings(), "fit": self._fitted})

    def __repr__(self) -> str:
        if not hasattr(self, "fit_"):
            return f"{type(self).__name__}: not fitted"
        labels = self.fit_.source.labels
        return f"{type(self).__name__}: {self.fit_.description}; classes {labels.classes.tolist()}"


def _mark(number: int) -> None:
    from bayesshift.inference.backend import pm

    pm.Data("bayesshift_model", number)


def draw_count(draws: int | None, method: str) -> int:
    if draws is None:
        return ROW_DRAWS if method == "em" else DRAWS
    if not (isinstance(draws, int | np.integer) and 100 <= draws <= MAX_DRAWS):
        raise InputError(f"draws={draws!r} must be a whole number from 100 to {MAX_DRAWS:,}.")
    return -(-int(draws) // CHAINS) * CHAINS


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed={seed!r} must be a whole number of 0 or more.") from None

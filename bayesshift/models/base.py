"""What every model does: `fit` to a source, and `adapt` to a target. Subclasses supply the evidence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from bayesshift.checks.check import Check, cluster_note, encoding_note
from bayesshift.errors import InputError
from bayesshift.evidence.features import is_attached
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.sample import Sample, read_confirmed
from bayesshift.inference import routes
from bayesshift.io.frames import Part
from bayesshift.io.identifiers import repeated_id
from bayesshift.io.names import find_column, has_columns
from bayesshift.io.roles import attach
from bayesshift.io.tables import check_encoding
from bayesshift.models.options import draws_for, read_options
from bayesshift.models.periods import by_period, only_period
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.draws import ROW_DRAWS, Draws
from bayesshift.problem.prepare import Options, prepare, without_target
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior, read_prevalence
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.target import Reader, read_weights
from bayesshift.sampling.routes import generator


class Model(ABC):
    """The base of every model: `fit` learns from the source, and `adapt` answers for a target."""

    kind: ClassVar[str]  # its name in saved files
    methods: ClassVar[tuple[str, ...]] = ("moments", "em")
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
    def _learn(self, sample: Sample) -> Fit:
        """Fit the evidence, and score the labelled rows out of sample."""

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
        cluster: Any = None,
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
        cluster : array of shape (n,), or the name of a column of X
            The prompt, patient or village of each row, where several share one.
        positive : class, optional
            The class that a single score speaks for and that two-class costs act on.
        features : table, or names of columns of X, optional
            Further columns, used only to notice drift by models that see scores or results.
        confirm : list of names, optional
            Columns and labels that are sound, though they look leaky, in-sample or mistyped.
        encoding : str, optional
            That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        """
        roles = {"groups": groups, "time": time, "weights": weights, "features": features}
        roles["cluster"] = None if cluster is False else cluster
        options = {"positive": positive, "confirm": confirm, "encoding": encoding}
        sample = Sample.read(X, y, sees=self.sees, text=self._text_columns(X), **options, **roles)
        if sample.watched and self.sees == "features":
            raise InputError(f"{type(self).__name__} watches its own columns for drift; leave out features=.")
        return self._keep(self._learn(sample), sample)

    def _keep(self, fit: Fit, sample: Sample | None = None) -> Self:
        if fit.source.known_prevalence is not None and self.prior.source_prevalence is not None:
            raise InputError("The source prevalence is known here; leave source_prevalence out of the prior.")
        self.fit_ = fit
        if sample is not None:
            self._inputs = Inputs.of(Part(sample.table, sample.whole), sample.whole, sample.rows(fit.source))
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
        inputs = self._inputs.stored(keep, fit.evidence, fit.source)
        write_archive(path, {"kind": self.kind, "settings": self._settings(), **vars(fit), "inputs": inputs})

    def __repr__(self) -> str:
        if not hasattr(self, "fit_"):
            return f"{type(self).__name__}: not fitted"
        labels = self.fit_.source.labels
        return f"{type(self).__name__}: {self.fit_.description}; classes {labels.classes.tolist()}"

    def adapt(
        self,
        X: Any = None,
        *,
        prevalence: Any = None,
        method: str = "moments",
        drift: float | None = None,
        labels: Any = None,
        audit: str | None = None,
        chance: Any = None,
        weights: Any = None,
        cluster: Any = None,
        features: Any = None,
        by: Any = None,
        time: Any = None,
        ordered: bool | Sequence[Any] = False,
        population: Any = None,
        draws: int | None = None,
        seed: int = 0,
        sampler: str | None = None,
        confirm: Any = (),
        encoding: str | None = None,
    ) -> Posterior:
        """Adapt to a target: its unlabelled rows, its known prevalence, or (with neither) the prior alone.

        Parameters
        ----------
        X : table, path, array or Dask collection
            The target's rows, with the columns that `fit` saw. Others are ignored.
        prevalence : list, dict, number or bs.Prior
            A known prevalence (a number is the positive class's), or a prior on it, in place of rows.
        method : {"moments", "joint", "em"}
            Only "moments" holds when the class model is wrong, and only it takes drift, audits and strata.
        drift : float, optional
            0 is a pure prior shift; more lets class means move by that many within-class standard
            deviations. By default the kind of shift is learnt.
        labels, weights, by : array of shape (n,), or the name of a column of X
            Audited rows' classes (blank elsewhere); survey weights; each row's stratum. A Series pairs
            with the rows of a frame by its index.
        audit : {"random", "score", "class"}, optional
            How the audited rows were picked. Only "class" changes the answer: any picking by score is sound.
        chance : array of shape (n,), or the name of a column of X
            Each audited row's chance of being picked, if that depended on more than its score.
        cluster : array of shape (n,), the name of a column of X, or False
            Each row's prompt, patient or village. By default `fit`'s column, or any ID that repeats.
        features : table, optional
            The further columns, if `fit` got them as a table of their own.
        time : array of shape (n,), or the name of a column of X
            Each row's period, if `fit` had `time`. By default it is the column of that name; without one,
            the target is the period after the source's last.
        ordered : bool or list
            The strata are periods, to be smoothed over time: in their natural order, or the one listed.
        population : dict, table or path, optional
            Each stratum's size, for the total; by default, its rows. A table has the columns that `by`
            names, which may be several, and one of sizes. Its cells may have no rows.
        draws, seed : int
            The number of draws (4,000; 1,000 for "em") and their seed.
        sampler : "nuts", optional
            Compile the model and run NUTS, which is otherwise kept for when the quick route fails.
        confirm, encoding
            As in `fit`.
        """
        n, rng = draws_for(draws, method), generator(seed)
        given = {"labels": labels, "weights": weights, "features": features, "by": by, "time": time}
        given |= {"chance": chance, "cluster": cluster}
        options = read_options(self, method, drift, audit, ordered, population, given, sampler)
        if X is not None:
            if prevalence is not None:
                raise InputError(
                    "Rows and prevalence= were both given; give one. A belief belongs in bs.Prior."
                )
            reader = self._reader(X, given, encoding, method)
            adapt = partial(self._adapt, method=method, n=n, rng=rng, confirm=confirm)
            return (
                adapt(reader, options)
                if reader.time is None
                else by_period(self.fit_.source, reader, options, adapt)
            )
        given |= {"confirm": confirm or None, "encoding": encoding, "sampler": sampler}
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
            positive = self._fitted.source.positive
            if isinstance(prevalence, int | float) and len(self.classes_) == 2 and positive is not None:
                prevalence = [prevalence, 1 - prevalence][:: -1 if positive else 1]
            known = read_prevalence(prevalence, self.classes_)
        problem = self._without_target(options)
        return self._posterior(
            problem, routes.from_source(problem, n, rng, known), "prior" if known is None else "known"
        )

    def _reader(
        self, X: Any, given: dict[str, Any], encoding: str | None = None, method: str = "moments"
    ) -> Reader:
        fit = self._fitted
        watched = fit.probe.components.features if fit.probe.components else None
        separate = watched is not None and is_attached(watched.names[0])
        if separate != (given.get("features") is not None):
            raise InputError(
                "features= must be given to adapt if, and only if, fit got it as a table of its own."
            )
        if fit.source.calendar is None and given.get("time") is not None:
            raise InputError("time= places the target among the source's periods; give it to fit too.")
        dated = fit.source.time_columns
        seek, given = given.get("cluster") is None and method == "moments", dict(given)
        given["cluster"] = None if given.get("cluster") is False else given.get("cluster")
        clustered = [fit.source.cluster] if fit.source.cluster else []
        table, columns = attach(X, [*self._text_columns(X), *dated, *clustered], encoding=encoding, **given)
        if dated and table.named and "time" not in columns and has_columns(table, dated):
            columns["time"] = find_column(table, dated[0])
        check_encoding(encoding, table)
        columns.pop("features", None)
        reader = Reader(table, fit.evidence, fit.source.classes, watched, **columns)
        if seek and clustered and table.named and has_columns(table, clustered):
            reader = replace(reader, cluster=find_column(table, clustered[0]))
        elif seek and (found := repeated_id(table, [*reader.columns, reader.time])) is not None:
            reader = replace(reader, cluster=found, guessed=True)
        return reader.in_units()

    def _prepare(self, reader: Reader, options: Options, confirm: Any = ()) -> Problem:
        fit = self._fitted
        confront = partial(fit.confront, read_confirmed(confirm, fit.evidence.columns(reader.table)))
        problem = prepare(fit.source, fit.probe, reader, replace(options, confront=confront))
        problem = replace(problem, results=self._results(problem, reader, options))
        summary, roles = problem.summary, (reader.weights, reader.by, reader.cluster)
        assert summary is not None
        if summary.rows > routes.FEW_ROWS or summary.audits or any(role is not None for role in roles):
            return problem
        if problem.is_exact or (problem.shift and problem.shift.history):
            return problem
        scores = fit.evidence.scores(fit.evidence.read(reader.table, reader.table.frame(reader.columns)))
        return replace(problem, row_ratios=routes.row_ratios(problem, fit.evidence, scores))

    def _without_target(self, options: Options) -> Problem:
        problem = without_target(self._fitted.source, options)
        return replace(problem, results=self._results(problem, None, options))

    def _results(self, problem: Problem, reader: Reader | None, options: Options) -> ResultCounts | None:
        """For hard results, the counts that their exact model sees."""
        return None

    def _adapt(
        self,
        reader: Reader,
        options: Options,
        method: str,
        n: int,
        rng: np.random.Generator,
        confirm: Any = (),
    ) -> Posterior:
        fit, problem = self._fitted, self._prepare(reader, options, confirm)
        if method == "moments":
            from bayesshift.inference.model import draw

            draws = draw(problem, n, rng, options.sampler)
        else:
            problem, frame = replace(problem, row_ratios=None), reader.table.frame(reader.columns)
            inputs, weights = fit.evidence.read(reader.table, frame), np.ones(len(frame))
            if reader.weights is not None:
                weights = read_weights(reader.table, frame, reader.weights) / reader.unit
            if method == "joint":
                draws = self._joint(problem, inputs, n, rng)
            else:
                draws = routes.from_em(problem, fit.evidence, fit.evidence.scores(inputs), weights, n, rng)
        notes = (cluster_note(reader.cluster),) * reader.guessed
        notes = tuple(note for note in notes if repr(note) not in map(repr, fit.checks))
        return self._posterior(problem, draws, method, self._with_target(reader), notes)

    def _joint(self, problem: Problem, inputs: np.ndarray, n: int, rng: np.random.Generator) -> Draws:
        """NUTS on the mixture, for models that list "joint"."""
        raise NotImplementedError

    def _joint_fit(self, draws: Draws, moments: np.ndarray) -> Fit:
        """The fit once the target has moved the classes, checked against the `moments` prevalence (S, K)."""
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
        inputs: Inputs | None = None,
        checks: tuple[Check, ...] = (),
    ) -> Posterior:
        fit = self._fitted
        if method == "joint":
            from bayesshift.inference.model import draw

            moments = draw(problem, ROW_DRAWS, np.random.default_rng(draws.seed))
            fit = self._joint_fit(draws, moments.prevalence)
        inputs = inputs or self._inputs
        checks = (*self._target_checks(problem), *checks)
        checks += encoding_note("target", inputs.target.encoding if inputs.target else None)
        return Posterior(
            problem, fit.evidence, draws, method, fit.description, (*fit.checks, *checks), inputs
        )

    def _with_target(self, reader: Reader) -> Inputs:
        paths = self._inputs.paths + reader.table.paths
        labels = reader.table.frame([reader.labels])[reader.labels] if is_attached(reader.labels) else None
        labels = labels if labels is None or reader.table.indexed else labels.to_numpy()
        return replace(
            self._inputs, target=reader.table.kept(), weights=reader.weights, paths=paths, labels=labels
        )

    def pymc_model(
        self,
        X: Any = None,
        *,
        method: str = "moments",
        drift: float | None = None,
        labels: Any = None,
        audit: str | None = None,
        chance: Any = None,
        weights: Any = None,
        cluster: Any = None,
        features: Any = None,
        by: Any = None,
        time: Any = None,
        ordered: bool | Sequence[Any] = False,
        population: Any = None,
        encoding: str | None = None,
    ) -> Any:
        """The `pm.Model` behind `adapt`, to inspect, extend and sample; `from_idata` takes the draws back."""
        from bayesshift.inference.model import whole_model
        from bayesshift.inference.traces import POSED, Posed
        from bayesshift.sampling.backend import pm
        from bayesshift.saving.archive import pack

        if method == "em":
            raise InputError("method='em' has no PyMC model; use 'moments' or 'joint'.")
        given = {"labels": labels, "weights": weights, "features": features, "by": by, "time": time}
        given |= {"chance": chance, "cluster": cluster}
        options, fit = read_options(self, method, drift, audit, ordered, population, given), self._fitted
        if X is None and (method != "moments" or any(value is not None for value in given.values())):
            raise InputError("This PyMC model needs the target's rows; give them.")
        reader = None if X is None else self._reader(X, given, encoding, method)
        check_encoding(encoding, reader.table if reader else None)
        if reader is not None and reader.time is not None:
            options = replace(options, now=only_period(fit.source, reader))
        problem = self._without_target(options) if reader is None else self._prepare(reader, options)
        if reader is not None and method == "joint":
            problem = replace(problem, row_ratios=None)
            model = self._joint_model(
                problem, fit.evidence.read(reader.table, reader.table.frame(reader.columns))
            )
        else:
            with whole_model(problem) as model:
                self._extend(problem)
        # A trace carries its model's data, and so all that `from_idata` needs to know of the target.
        about = Posed(replace(problem, source=None), method if reader else "prior", fit.source.fingerprint)  # type: ignore[arg-type]
        content = self._last = pack(about)
        vars(self).setdefault("_targets", {})[hash(content)] = reader and self._with_target(reader)
        with model:
            pm.Data(POSED, np.frombuffer(content, np.uint8))
        return model

    def from_idata(self, idata: Any, *, seed: int = 0) -> Posterior:
        """The posterior for draws from a model that `pymc_model` made, extended or not.

        The draws may have been saved and opened again, and so may this model.
        """
        from bayesshift.inference.traces import POSED, Posed, from_trace
        from bayesshift.saving.archive import unpack

        groups, content = getattr(idata, "children", ()), vars(self).get("_last")
        if "constant_data" in groups and POSED in idata["constant_data"]:
            content = idata["constant_data"][POSED].to_numpy().astype(np.uint8).tobytes()
        if content is None or "posterior" not in groups:
            raise InputError("from_idata takes the whole result of sampling a model that pymc_model() made.")
        about, source = unpack(content, Posed), self._fitted.source
        if not np.allclose(about.fingerprint, source.fingerprint, rtol=1e-4):
            raise InputError("These draws come from a model fitted to another source; use that model.")
        problem, inputs = (
            replace(about.problem, source=source),
            vars(self).get("_targets", {}).get(hash(content)),
        )
        return self._posterior(problem, from_trace(problem, idata, generator(seed)), about.method, inputs)

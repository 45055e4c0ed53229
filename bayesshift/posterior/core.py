"""The posterior that every model returns."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesshift import __version__
from bayesshift.checks.check import Check
from bayesshift.checks.standard import standard_checks
from bayesshift.decisions import planning, shares
from bayesshift.decisions.intervals import CI_PROB, band, check_interval, interval
from bayesshift.decisions.odds import Odds
from bayesshift.decisions.performance import METRICS, performance
from bayesshift.decisions.picking import pick_for
from bayesshift.decisions.predictions import decisions, open_rows, predict, write_rows
from bayesshift.decisions.rates import Rates, class_rates
from bayesshift.decisions.risk import comparison, risk
from bayesshift.decisions.row_costs import repriced
from bayesshift.decisions.rows import Corrector
from bayesshift.decisions.rule import Rule
from bayesshift.decisions.threshold import threshold
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence, OddsSampler, RowSampler
from bayesshift.evidence.latent import LatentEvidence
from bayesshift.inference import routes
from bayesshift.inference.class_means import can_redraw
from bayesshift.io.names import listing, match_class
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.drift import Drift
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design

if TYPE_CHECKING:
    import xarray as xr

    from bayesshift.report.plotting import Plots


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Joint draws of the prevalence and the class parameters, and the decisions that follow from them.

    Methods that take `costs` accept a `bs.Costs` or a matrix, and these further arguments:

    threshold : float
        Adds your own rule as a policy: act when the score reaches it. For a model that has no single
        score, it applies to the unadapted probability.
    capacity : int or dict
        At most this many of the target's rows may be acted on.
    positive : class
        The class that two-class costs act on, if `fit` was not told.
    X : table
        Target rows, for a capacity, or for costs that differ by row. Give a file that needs `encoding=`
        as a frame.
    """

    problem: Problem
    evidence: Evidence
    draws: Draws
    method: str  # "moments", "joint", "em", "known", "prior", "counts" or "latent"
    model: str  # the model, in words
    model_checks: tuple[Check, ...]
    inputs: Inputs

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # not the caches

    @property
    def classes(self) -> np.ndarray:
        return self.problem.source.classes

    @property
    def positive(self) -> Any:
        """The class that two-class costs act on, or None."""
        k = self.problem.source.positive
        return None if k is None else self.classes.tolist()[k]

    @property
    def strata(self) -> np.ndarray | None:
        return strata.names if (strata := shares.strata_of(self.problem)) else None

    @cached_property
    def latest(self) -> Self:
        """With `time=`, the latest period that was estimated, alone. Otherwise this posterior itself."""
        if self.problem.periods is None:
            return self
        stored = {name: v for name, v in self.draws.stored.items() if "stratum" not in v.dims}
        return replace(
            self, problem=replace(self.problem, periods=None), draws=replace(self.draws, stored=stored)
        )

    @property
    def prevalence(self) -> "xr.DataArray":
        """The population's prevalence: (chain, draw, class), or with strata (chain, draw, stratum, class)."""
        return self._labelled(self._shares(), "prevalence")

    @property
    def batch_prevalence(self) -> "xr.DataArray":
        """The share of each class among the target's own rows."""
        return self._labelled(self._shares(batch=True), "batch_prevalence")

    @property
    def total(self) -> "xr.DataArray":
        """The prevalence (chain, draw, class) over all strata, weighted by their population."""
        return self._labelled(self._shares(total=True), "prevalence")

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws of both prevalences and of the class parameters, for ArviZ."""
        from bayesshift.posterior.tree import build_tree

        attrs = {
            "inference_library": "bayesshift",
            "inference_library_version": __version__,
            "method": self.method,
        }
        return build_tree(self.problem, self.evidence, self.draws, attrs)

    @cached_property
    def checks(self) -> list[Check]:
        """Whether to trust the answer: each has a `name`, `passed` (None if untestable) and a `message`."""
        return [*standard_checks(self.problem, self.draws), *self.model_checks]

    def summary(
        self,
        *,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        batch: bool = False,
        total: bool = False,
        by: Any = None,
    ) -> pd.DataFrame:
        """The prevalence's mean, sd and interval beside the source's rate and the naive count.

        `batch` describes the target's own rows, not their population. `total` adds up the strata.
        `by` adds up crossed cells over every column but those that it names.
        """
        if by is not None and total:
            raise InputError("total= and by= are two ways to add up the cells; give one.")
        problem, draws = (
            (self.problem, self.draws) if by is None else shares.margin(self.problem, self.draws, by)
        )
        return shares.summary(problem, draws, ci_prob, ci_kind, batch=batch, total=total)

    def margin(self, by: Any) -> "xr.DataArray":
        """The prevalence (chain, draw, stratum, class) by some of the crossed columns, such as age."""
        return self._labelled(shares.shares(*shares.margin(self.problem, self.draws, by)), "prevalence")

    def difference(
        self, a: Any, b: Any, *, ci_prob: float = CI_PROB, ci_kind: str = "eti", batch: bool = False
    ) -> pd.DataFrame:
        """Stratum `a`'s prevalence less `b`'s, with its interval and the chance that it is above 0."""
        first, second = shares.find_strata(self.problem, np.array([a, b], dtype=object))
        draws = self._shares(batch=batch).values
        gap = draws[:, first] - draws[:, second]
        return self._by_class(band(gap, ci_prob, ci_kind).assign(chance_positive=(gap > 0).mean(0)))

    def mean_grade(
        self,
        grades: Any = None,
        *,
        difference: Any = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        batch: bool = False,
    ) -> pd.DataFrame:
        """The mean of classes that are numbers, or that `grades` gives a number each; with its interval.

        With strata there is a row for each and one for the total, or one for the `difference` of two.
        """
        values = shares.read_grades(grades, self.classes)
        each, total = (self._shares(batch=batch, total=total).values @ values for total in (False, True))
        if difference is not None:
            first, second = shares.find_strata(self.problem, shares.read_pair(difference, "difference"))
            gap = each[:, [first]] - each[:, [second]]
            return (
                band(gap, ci_prob, ci_kind).assign(chance_positive=(gap > 0).mean()).set_axis(["difference"])
            )
        if self.strata is None:
            return band(total[:, None], ci_prob, ci_kind).set_axis(["total"])
        return band(np.column_stack([each, total]), ci_prob, ci_kind).set_axis(
            [*self.strata.tolist(), "total"]
        )

    def chance_above(
        self, prevalence: float, *, positive: Any = None, batch: bool = False
    ) -> float | pd.Series:
        """The chance that the positive class's prevalence is above this; by stratum or period, if any."""
        if not (isinstance(prevalence, int | float | np.number) and 0 <= prevalence <= 1):
            raise InputError(f"The prevalence {prevalence!r} must be from 0 to 1; write 5% as 0.05.")
        if (k := self._class_index(positive)) is None:
            raise InputError(f"Say which of {listing(self.classes)} is meant, with positive=.")
        chance = (self._shares(batch=batch).values[..., k] > prevalence).mean(0)
        if self.strata is None:
            return float(chance)
        return pd.Series(chance, pd.Index(self.strata, name="stratum"), name="chance_above")

    def without_drift(self) -> Self:
        """The answer under a pure prior shift. With `time=`, for the latest period."""
        return self.latest._still

    def uncertainty(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """The share of each interval's squared width that is due to source labels, target rows and drift."""
        check_interval(ci_prob)
        planning.need_moments(self.problem)
        found = planning.width_shares(self._design, ci_prob)
        return self._by_class(pd.DataFrame(found, columns=planning.SOURCES))

    def forecast(
        self, *, source_labels: int = 0, target_rows: int = 0, audits: int = 0, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Each interval's width now, and as expected after collecting that much more.

        Source labels come in the source's proportions; audits are random rows of the target.
        """
        planning.check_plan(self.problem, source_labels, target_rows, audits)
        width, share = (
            np.diff(interval(self.draws.prevalence, ci_prob))[:, 0],
            self.problem.source.labels.share,
        )
        then = width * planning.width_ratio(self._design, share, ci_prob, source_labels, target_rows)
        if audits:
            after = [planning.width_after(self, k, ci_prob, False, False) for k in range(len(width))]
            then *= np.minimum([own(audits) for own in after] / (width + 1e-300), 1)
        return self._by_class(pd.DataFrame({"width": width, "forecast": then}))

    def audits_needed(
        self,
        width: float,
        *,
        audit: str = "score",
        positive: Any = None,
        batch: bool = False,
        ci_prob: float = CI_PROB,
    ) -> int:
        """How many more rows to label for an interval of about this width; with strata, the total's.

        They are picked by `pick_audits`, or with ``audit="random"`` at random. With no positive class, it
        is the number that every class needs.
        """
        shares.need_rows(self.problem)
        planning.need_moments(self.problem)
        if self.problem.strata and self.problem.strata.crossed:
            raise InputError("Labels are not planned for crossed cells; estimate with one column in by=.")
        if not (isinstance(width, float | np.floating) and 0 < width < 1):
            raise InputError(f"width={width!r} must lie between 0 and 1; write ±5 points as 0.1.")
        if audit not in ("score", "random"):
            raise InputError(f"audit={audit!r} is unknown here; choose 'score' or 'random'.")
        summary, k = self.problem.summary, self._class_index(positive)
        assert summary is not None
        now = np.diff(interval(self.latest._shares(batch=batch, total=True).values, ci_prob))[:, 0]
        wide = [j for j in np.flatnonzero(now > width).tolist() if k in (None, j)]
        after = (planning.width_after(self, j, ci_prob, audit == "score", batch) for j in wide)
        return max(
            (planning.audits_needed(own, width, summary.rows - summary.audits) for own in after), default=0
        )

    def pick_audits(
        self,
        X: Any,
        n: int,
        *,
        goal: Any = "total",
        labels: Any = None,
        by: Any = None,
        cluster: Any = None,
        seed: int = 0,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """The n rows of X to label next, with each one's `chance` of having been picked.

        `goal` is "total", "strata" for each of those, or two strata for their difference; if those share
        clusters, the same ones are picked in both. Rows that have `labels` are never picked. That, `by` and
        `cluster` are by default as `adapt` had them.
        """
        return pick_for(self, X, n, goal, seed, encoding, labels=labels, by=by, cluster=cluster)

    def predict_proba(self, X: Any, *, by: Any = None, encoding: str | None = None) -> np.ndarray:
        """Each row's corrected probabilities (n, K), averaged over the posterior.

        With strata, a row takes its own stratum's prevalence if `by` gives it, or if X has the column
        that `adapt` used; otherwise it takes the total's.
        """
        return predict(self, *open_rows(self, X, by, encoding))

    def predict_interval(
        self,
        X: Any,
        *,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        by: Any = None,
        encoding: str | None = None,
    ) -> np.ndarray:
        """The lower and upper ends (n, K, 2) of each probability's credible interval."""
        check_interval(ci_prob, ci_kind)
        return predict(self, *open_rows(self, X, by, encoding), (ci_prob, ci_kind))

    def decide(
        self,
        X: Any,
        costs: Any,
        *,
        capacity: Any = None,
        positive: Any = None,
        by: Any = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Each row's `action`, its `expected_loss`, and `chance_best`, the chance that no action beats it.

        `capacity` limits acting to that many rows, those where it saves most; with more than two actions
        give {action: rows}.
        """
        rule = self._rule(costs, positive, capacity)
        return pd.concat([found[-1] for found in decisions(self, *open_rows(self, X, by, encoding), rule)])

    def write(
        self,
        X: Any,
        path: str | Path,
        *,
        costs: Any = None,
        ids: Any = (),
        capacity: Any = None,
        positive: Any = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        encoding: str | None = None,
    ) -> None:
        """Stream each row's `ids` (or number), probabilities, intervals and action to a table file."""
        check_interval(ci_prob, ci_kind)
        if costs is None and (capacity is not None or positive is not None):
            raise InputError("capacity= and positive= are about actions; give costs=, or leave them out.")
        ids = [ids] if isinstance(ids, str) else list(ids)
        rule = None if costs is None else self._rule(costs, positive, capacity)
        write_rows(self, *open_rows(self, X, None, encoding, ids), rule, (ci_prob, ci_kind), ids, path)

    def risk(
        self,
        costs: Any,
        *,
        threshold: float | None = None,
        capacity: Any = None,
        positive: Any = None,
        X: Any = None,
    ) -> "xr.DataArray":
        """The expected cost a row, (chain, draw, policy): "adapted", "unadapted", and each fixed action."""
        found = risk(self, self._rule(costs, positive, capacity), threshold, X)
        return self._labelled(Variable(found.total, ("policy",), {"policy": found.policies}), "risk")

    def compare(
        self,
        costs: Any,
        *,
        threshold: float | None = None,
        capacity: Any = None,
        positive: Any = None,
        X: Any = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
    ) -> pd.DataFrame:
        """Each policy's risk, what the adapted rule saves against it, and the chance that it saves anything.

        `break_even` is the prevalence of the positive class at which that saving would be 0.
        """
        rule = self._rule(costs, positive, capacity)
        found = risk(self, rule, threshold, X)
        table = comparison(found, ci_prob, ci_kind)
        if rule.positive is not None:
            table["break_even"] = found.break_even(self.draws.prevalence.mean(0), rule.positive)
        return table

    def threshold(self, costs: Any, *, positive: Any = None) -> float:
        """The cut to deploy: `decide` acts on the rows whose own score is at least this.

        For a model with no single score, it is a cut on the unadapted probability. It is infinite where
        acting never pays. With `time=` it is for the latest period, and with strata for their total.
        """
        return threshold(self.evidence, self._corrector(), self.problem.source, self._rule(costs, positive))

    def performance(
        self,
        costs: Any = None,
        *,
        threshold: float | None = None,
        positive: Any = None,
        strata: bool = False,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
    ) -> pd.DataFrame:
        """Sensitivity, specificity, precision, AUC, accuracy and F1: the positive class against the rest.

        The rule is the adapted one under `costs`, or your `threshold`; or else a hard result as it stands,
        or the likeliest class. `strata` gives each stratum's, under that one rule.
        """
        draws = performance(self, costs, threshold, self._class_index(positive), strata)
        index = pd.Index(METRICS, name="metric")
        index = (
            pd.MultiIndex.from_product([pd.Index(self.strata, name="stratum"), index]) if strata else index
        )
        return band(draws, ci_prob, ci_kind).set_axis(index)

    def error_rates(self, *, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
        """After `LatentClassModel`, each test's sensitivity and specificity, or its recall of each class."""
        if not isinstance(self.evidence, LatentEvidence):
            raise InputError("error_rates() is about the tests of a LatentClassModel; use performance().")
        rates = self.evidence.right(self.draws)
        index = pd.MultiIndex.from_product([self.evidence.names, rates], names=["test", "rate"])
        return band(np.stack([*rates.values()], 2).reshape(len(self.draws), -1), ci_prob, ci_kind).set_axis(
            index
        )

    @property
    def plot(self) -> "Plots":
        """The plots, each of which returns its figure: ``post.plot.prevalence()``."""
        from bayesshift.report.plotting import Plots

        return Plots(self)

    def report(self, path: str | Path, *, costs: Any = None, **options: Any) -> Path:
        """Write the decision report as one HTML file. `options` are those of `compare`, and the page's
        `title`, the `positive_name` by which it calls the positive class, and the costs' `currency`.
        """
        from bayesshift.report.reporting import write_report

        return write_report(self, path, costs=costs, **options)

    def save(self, path: str | Path, *, keep: Any = ()) -> None:
        """Write a netCDF file that `bs.load` opens whole and ArviZ opens as `idata`.

        `keep` names columns of the source to store with it, because they will be costs.
        """
        from bayesshift.saving.archive import LARGE, write_archive

        names = ("problem", "evidence", "draws", "method", "model", "model_checks")
        inputs, rows = self.inputs.stored(keep, self.evidence, self.problem.source), self.inputs.rows
        own = slice(None) if rows is None else rows
        for name, values in inputs["kept"].items():  # the file will not hold the target's prices
            inputs["kept"][name] = now = values.copy()
            now[own] = repriced(self, name, values[own], self.inputs.target)
        payload = {"kind": "posterior", **{name: getattr(self, name) for name in names}, "inputs": inputs}
        if self.draws.evidence_mean.nbytes > LARGE and can_redraw(self.problem, self.draws):
            payload["draws"] = replace(self.draws, evidence_mean=np.empty(0))
        write_archive(path, payload, self.idata, self.inputs.paths)

    def __repr__(self) -> str:
        from bayesshift.report.outlook import in_brief

        return in_brief(self)

    def _repr_html_(self) -> str:
        from bayesshift.report.reporting import notebook_html

        return notebook_html(self)

    # What is worked out once, for the functions of `decisions` and `report`.

    @cached_property
    def _still(self) -> Self:
        problem, rng = self.problem, np.random.default_rng(self.draws.seed)
        if problem.drift.is_none and (problem.strata is None or problem.strata.drift.is_none):
            return self
        strata = problem.strata and replace(problem.strata, drift=Drift.fixed(0, len(problem.strata.names)))
        problem = replace(problem, drift=Drift.fixed(0), strata=strata, shift=None)
        problem = replace(problem, drift=self.problem.drift) if self.problem.within else problem
        if problem.summary is None or (problem.row_ratios is not None and not problem.is_exact):
            draws = routes.from_source(problem, len(self.draws), rng, self.draws.prevalence)
            draws = replace(draws, batch=self.draws.batch)
        else:
            from bayesshift.inference.model import draw

            draws = draw(problem, len(self.draws), rng)
        return replace(self, problem=problem, draws=draws)

    @cached_property
    def _design(self) -> Design:
        shares.need_rows(self.problem)
        return Design.of(self.problem, self.draws)

    @cached_property
    def _rates(self) -> Rates:
        return class_rates(self.problem, self.evidence, self.draws, self._odds)

    @cached_property
    def _sampler(self) -> RowSampler:
        return self.evidence.row_sampler(self.draws)

    @cached_property
    def _odds_sampler(self) -> OddsSampler | None:
        return self.evidence.odds_sampler(self.draws)

    @cached_property
    def _odds(self) -> Odds:
        return Odds.of(self.problem, self.draws)

    def _corrector(self, stratum: int | None = None) -> Corrector:
        odds, slope, some = self._odds.odds, self._odds.slope, self.draws.for_rows
        if stratum is not None and self.problem.periods:
            odds, slope = (
                self.draws.stored[name].values[:, stratum] for name in ("_period_odds", "_period_slope")
            )
        elif stratum is not None:
            odds = odds / (self.draws.prevalence + 1e-300) * self._shares().values[:, stratum]
            if (own := self.draws.in_stratum(stratum)) is not self.draws:
                return Corrector(self.evidence.row_sampler(own), odds[some], slope[some])
        return Corrector(self._sampler, odds[some], slope[some])

    def _rule(self, costs: Any, positive: Any, capacity: Any = None) -> Rule:
        return Rule.of(costs, self.classes, self._class_index(positive), capacity)

    def _shares(self, *, batch: bool = False, total: bool = False) -> Variable:
        return shares.shares(self.problem, self.draws, batch=batch, total=total)

    def _by_class(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.set_axis(pd.Index(self.classes, name="class"))

    def _labelled(self, variable: Variable, name: str) -> "xr.DataArray":
        from bayesshift.posterior.tree import labelled

        return labelled(variable, self.draws.chains, self.classes, name)

    def _class_index(self, positive: Any) -> int | None:
        return self.problem.source.positive if positive is None else match_class(positive, self.classes)

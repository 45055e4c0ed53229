"""The state of a posterior, and what it says about the prevalence."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesshift import __version__
from bayesshift.checks.check import Check
from bayesshift.checks.standard import standard_checks
from bayesshift.decisions.intervals import CI_PROB, check_interval, interval, share_interval
from bayesshift.decisions.planning import SOURCES, width_ratio, width_shares
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.inference import routes
from bayesshift.inference.strata import draw
from bayesshift.io.names import listing, match_class, quote
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.drift import Drift
from bayesshift.problem.problem import Problem, Strata
from bayesshift.problem.sums import stratum_codes
from bayesshift.problem.widths import Design

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class PrevalencePosterior:
    problem: Problem
    evidence: Evidence
    draws: Draws
    method: str  # "moments", "joint", "em", "known" or "prior"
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
        return self._strata.names if self._strata else None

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
        return self._labelled(self._shares(False, False), "prevalence")

    @property
    def batch_prevalence(self) -> "xr.DataArray":
        """The share of each class among the target's own rows."""
        return self._labelled(self._shares(True, False), "batch_prevalence")

    @property
    def total(self) -> "xr.DataArray":
        """The prevalence (chain, draw, class) over all strata, weighted by their population."""
        return self._labelled(self._shares(False, True), "prevalence")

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
        self, *, ci_prob: float = CI_PROB, ci_kind: str = "eti", batch: bool = False, total: bool = False
    ) -> pd.DataFrame:
        """The prevalence's mean, sd and interval beside the source's rate and the naive count.

        `batch` describes the target's own rows, not their population. `total` adds up the strata.
        """
        if total:
            self._need_strata()
        draws, strata = self._shares(batch, total).values, None if total else self._strata
        ends = share_interval(draws, ci_prob, ci_kind)
        columns = {"mean": draws.mean(0), "sd": draws.std(0), "lower": ends[..., 0], "upper": ends[..., 1]}
        columns["source"] = np.broadcast_to(self.problem.source.prevalence, draws.shape[1:])
        if self._strata:
            columns["naive"] = self._strata.population @ self._strata.naive if total else self._strata.naive
        elif self.problem.summary:
            columns["naive"] = self.problem.summary.naive
        index = pd.Index(self.classes, name="class")
        if strata:
            index = pd.MultiIndex.from_product([strata.names, index], names=["stratum", "class"])
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def difference(
        self, a: Any, b: Any, *, ci_prob: float = CI_PROB, ci_kind: str = "eti", batch: bool = False
    ) -> pd.DataFrame:
        """Stratum `a`'s prevalence less `b`'s, with its interval and the chance that it is above 0."""
        first, second = self._stratum_codes(np.array([a, b], dtype=object))
        draws = self._shares(batch, False).values
        gap = draws[:, first] - draws[:, second]
        lower, upper = interval(gap, ci_prob, ci_kind).T
        columns = {"mean": gap.mean(0), "lower": lower, "upper": upper, "chance_positive": (gap > 0).mean(0)}
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def chance_above(
        self, prevalence: float, *, positive: Any = None, batch: bool = False
    ) -> float | pd.Series:
        """The chance that the positive class's prevalence is above this; by stratum or period, if any."""
        if not (isinstance(prevalence, int | float | np.number) and 0 <= prevalence <= 1):
            raise InputError(f"The prevalence {prevalence!r} must be from 0 to 1; write 5% as 0.05.")
        if (k := self._class_index(positive)) is None:
            raise InputError(f"Say which of {listing(self.classes)} is meant, with positive=.")
        chance = (self._shares(batch, False).values[..., k] > prevalence).mean(0)
        if self.strata is None:
            return float(chance)
        return pd.Series(chance, pd.Index(self.strata, name="stratum"), name="chance_above")

    def without_drift(self) -> Self:
        """The answer under a pure prior shift. With `time=`, for the latest period."""
        return self.latest._still

    @cached_property
    def _still(self) -> Self:
        problem, rng = self.problem, np.random.default_rng(self.draws.seed)
        if problem.drift.is_none and (problem.strata is None or problem.strata.drift.is_none):
            return self
        strata = problem.strata and replace(problem.strata, drift=Drift.fixed(0, len(problem.strata.names)))
        problem = replace(problem, drift=Drift.fixed(0), strata=strata, shift=None)
        few = self.draws.diagnostics.route == routes.FEW_ROWS_ROUTE and problem.results is None
        if problem.summary is None or few:
            draws = routes.from_source(problem, len(self.draws), rng)
            draws = replace(draws, prevalence=self.draws.prevalence, batch=self.draws.batch)
        else:
            draws = draw(problem, self.evidence, len(self.draws), rng)
        return replace(self, problem=problem, draws=draws)

    def uncertainty(self, *, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """The share of each interval's squared width that is due to source labels, target rows and drift."""
        check_interval(ci_prob)
        return pd.DataFrame(
            width_shares(self._design, ci_prob), pd.Index(self.classes, name="class"), list(SOURCES)
        )

    def forecast(
        self, *, source_labels: int = 0, target_rows: int = 0, audits: int = 0, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Each interval's width now, and as expected after collecting that much more.

        Source labels come in the source's proportions; audits are random rows of the target.
        """
        more = {"source_labels": source_labels, "target_rows": target_rows, "audits": audits}
        if not all(isinstance(n, int | np.integer) and n >= 0 for n in more.values()) or not any(
            more.values()
        ):
            raise InputError(
                "Give source_labels=, target_rows= or audits= as whole numbers, one at least above 0."
            )
        if source_labels and not np.isfinite(self.problem.classes.size).any():
            raise InputError(
                "The classes are known exactly here, so labels add nothing; leave out source_labels=."
            )
        width = np.diff(interval(self.draws.prevalence, ci_prob))[:, 0]
        ratio = width_ratio(self._design, self.problem.source.labels.share, ci_prob, **more)
        return pd.DataFrame({"width": width, "forecast": width * ratio}, pd.Index(self.classes, name="class"))

    @cached_property
    def _design(self) -> Design:
        self._need_rows()
        return Design.of(self.problem, self.draws)

    def _shares(self, batch: bool, total: bool) -> Variable:
        if batch:
            self._need_rows()
        if self._strata and not (total and self.problem.strata):
            each = self.draws.stored["stratum_batch_prevalence" if batch else "stratum_prevalence"]
            return Variable(_over_periods(each.values, self._strata), ("class",)) if total else each
        return Variable(
            self.draws.batch if batch and self.draws.batch is not None else self.draws.prevalence, ("class",)
        )

    def _labelled(self, variable: Variable, name: str) -> "xr.DataArray":
        from bayesshift.posterior.tree import labelled

        return labelled(variable, self.draws.chains, self.classes, name)

    def _class_index(self, positive: Any) -> int | None:
        return self.problem.source.positive if positive is None else match_class(positive, self.classes)

    def _stratum_codes(self, values: np.ndarray) -> np.ndarray:
        names = self._need_strata().names
        codes = stratum_codes(values, names)
        if (codes < 0).any():
            raise InputError(
                f"There is no stratum {quote(values[codes.argmin()])}; the strata are {listing(names)}."
            )
        return codes

    def _need_strata(self) -> Strata:
        if self._strata is None:
            raise InputError("This posterior has no strata; adapt with by= first.")
        return self._strata

    @property
    def _strata(self) -> Strata | None:
        return self.problem.strata or self.problem.periods

    def _need_rows(self) -> None:
        if self.problem.summary is None:
            raise InputError(
                "This needs the target's rows, but the prevalence was stated; adapt to rows instead."
            )


def _over_periods(shares: np.ndarray, periods: Strata) -> np.ndarray:
    """The total (S, K). Estimated periods were drawn apart but may all err one way, so they are taken to."""
    assert periods.counted is not None
    together = np.take_along_axis(np.sort(shares, 0), shares[:, [-1]].argsort(0).argsort(0), 0)
    total = periods.population @ np.where(periods.counted[:, None], shares, together)
    return total / total.sum(1, keepdims=True)

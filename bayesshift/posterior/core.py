"""The posterior that every model returns."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.inference.draws import Variable
from bayesshift.io.tables import Table, open_table
from bayesshift.posterior.intervals import CI_PROB, interval
from bayesshift.posterior.performance import METRICS, performance
from bayesshift.posterior.policies import Rules
from bayesshift.posterior.predictions import RowPosterior
from bayesshift.posterior.pricing import Pricing
from bayesshift.posterior.rates import Rates, SourceRates, class_rates
from bayesshift.posterior.risk import Risk, class_risk, row_risk

if TYPE_CHECKING:
    import xarray as xr

    from bayesshift.posterior.plotting import Plots


class Posterior(RowPosterior):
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
        Target rows, for costs that differ by row and are not found in the source.
    """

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
        risk = self._risk(costs, threshold, capacity, positive, X)
        return self._labelled(Variable(risk.total, ("policy",), {"policy": risk.policies}), "risk")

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
        risk, k = self._risk(costs, threshold, capacity, positive, X), self._class_index(positive)
        saving = risk.total - risk.total[:, :1]
        columns: dict[str, np.ndarray] = {}
        for name, draws in {"risk": risk.total, "saving": saving}.items():
            lower, upper = interval(draws, ci_prob, ci_kind).T
            columns |= {name: draws.mean(0), f"{name}_lower": lower, f"{name}_upper": upper}
        columns["chance_saving"] = (saving > 1e-12 * np.abs(risk.total).max()).mean(0)
        if k is not None:
            columns["break_even"] = risk.break_even(self.draws.prevalence.mean(0), k)
        return pd.DataFrame(columns, pd.Index(risk.policies, name="policy"))

    def performance(
        self,
        costs: Any = None,
        *,
        threshold: float | None = None,
        positive: Any = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
    ) -> pd.DataFrame:
        """Sensitivity, specificity, precision and AUC in the target, for the positive class against the rest.

        The rule is the adapted one under `costs`, or your `threshold`, or else the likeliest class.
        """
        k, rates = self._class_index(positive), self._rates
        if k is None:
            raise InputError(f"Say which of {self.classes.tolist()} is to be found, with positive=.")
        if costs is not None and threshold is not None:
            raise InputError("costs and threshold= are two different rules; give one.")
        pricing = Pricing.of(1 - np.eye(len(self.classes)) if costs is None else costs, self.classes, k)
        table = self._source_costs(pricing) if pricing.costs.per_row else pricing.table()
        if table is None:
            raise InputError(
                "Error rates under costs that differ by row need those costs for the source's rows."
            )
        rates = SourceRates(self.problem, self.draws) if table.ndim == 3 else rates
        p = self._corrector().plug_in(rates.log_ratio)
        choices = self._rules(pricing, threshold).choices(p, rates.log_ratio, table)
        right = (
            table.reshape(-1, *table.shape[-2:])[:, k].mean(0).argmin()
            if pricing.acting is None
            else pricing.acting
        )
        draws = performance(
            rates, self.draws.prevalence, k, choices.get("threshold", choices["adapted"]).action == right
        )
        lower, upper = interval(draws, ci_prob, ci_kind).T
        return pd.DataFrame(
            {"mean": draws.mean(0), "lower": lower, "upper": upper}, pd.Index(METRICS, name="metric")
        )

    @property
    def plot(self) -> "Plots":
        """The plots, each of which returns its figure: ``post.plot.prevalence()``."""
        from bayesshift.posterior.plotting import Plots

        return Plots(self)

    def report(self, path: str | Path, *, costs: Any = None, **options: Any) -> Path:
        """Write the decision report as one HTML file. `options` are those of `compare`, and `title`."""
        from bayesshift.posterior.reporting import write_report

        return write_report(self, path, costs=costs, **options)

    def save(self, path: str | Path) -> None:
        """Write a netCDF file that `bs.load` opens whole and ArviZ opens as `idata`."""
        from bayesshift.io.archive import write_archive

        state = {
            name: getattr(self, name)
            for name in ("problem", "evidence", "draws", "method", "model", "model_checks")
        }
        write_archive(path, {"kind": "Posterior", "state": state}, self.idata)

    def __repr__(self) -> str:
        table = (
            self.summary(total=self.strata is not None).dropna(axis=1).to_string(float_format="{:.3f}".format)
        )
        failed = [repr(check) for check in self.checks if check.passed is False]
        heading = f"Posterior from {self.model}, with {CI_PROB:.0%} intervals"
        strata = (
            []
            if self.strata is None
            else [f"The total of {len(self.strata):,} strata; summary() shows each."]
        )
        return "\n".join([heading, table, *strata, *(failed or ["No check failed."])])

    def _repr_html_(self) -> str:
        from bayesshift.posterior.reporting import notebook_html

        return notebook_html(self)

    @cached_property
    def _rates(self) -> Rates:
        return class_rates(self.problem, self.evidence, self.draws)

    def _rules(self, pricing: Pricing, threshold: float | None) -> Rules:
        unadapted, k, cut = self.problem.source.unadapted, pricing.positive, None
        if threshold is not None:
            if k is None or pricing.acting is None or not isinstance(threshold, int | float | np.number):
                raise InputError(
                    "threshold= is a number, and needs two classes, two actions and a positive class."
                )
            cut = self.evidence.cut(threshold, k)
            if cut is None:
                if not 0 < threshold < 1:
                    raise InputError(
                        f"threshold={threshold!r} is a probability here; give a number between 0 and 1."
                    )
                cut = np.log(threshold / (1 - threshold) * unadapted[1 - k] / unadapted[k])
        return Rules(unadapted, cut, k, pricing.acting)

    def _risk(self, costs: Any, threshold: float | None, capacity: Any, positive: Any, X: Any) -> Risk:
        pricing, summary = (
            Pricing.of(costs, self.classes, self._class_index(positive), capacity),
            self.problem.summary,
        )
        rules, corrector, rates = self._rules(pricing, threshold), self._corrector(), self._rates
        if X is not None:
            return self._row_risk(pricing, rules, open_table(X))
        table = self._source_costs(pricing) if pricing.costs.per_row else pricing.table()
        if table is None:
            if self.rows.target is None or not pricing.found_in(self.rows.target):
                raise InputError(
                    "These costs differ by row and are not the source's; give the rows that they describe "
                    "as X=."
                )
            return self._row_risk(pricing, rules, self.rows.target)
        if capacity is not None and summary is None:
            raise InputError("A capacity needs the target's rows; give them as X=.")
        rates = SourceRates(self.problem, self.draws) if table.ndim == 3 else rates
        sample = (summary.log_ratio, summary.weights * summary.rows) if summary else None
        return class_risk(rates, corrector, rules, pricing, table, self.draws.prevalence, sample)

    def _row_risk(self, pricing: Pricing, rules: Rules, table: Table) -> Risk:
        frame = table.frame([*self.evidence.columns(table), *pricing.columns(table)])
        if not len(frame):
            raise InputError(f"{table.name} has no rows; give at least one.")
        costs, scores = pricing.table(table, frame), self.evidence.scores(self.evidence.read(table, frame))
        return row_risk(
            self._corrector(), rules, pricing, costs, scores, self.evidence.log_ratio(scores), len(self.draws)
        )

    def _source_costs(self, pricing: Pricing) -> np.ndarray | None:
        """Costs (n, K, A) for the source's rows, if it is those that they describe."""
        source, rows, summary = self.rows.source, self.rows.source_rows, self.problem.summary
        if pricing.costs.columns:
            if source is None or not pricing.found_in(source) or pricing.has_values:
                return None
            table = pricing.table(source, source.frame(pricing.columns(source)))
        else:
            table = pricing.table()
            if len(table) != (len(self.problem.source.log_ratio) if rows is None else rows.max() + 1):
                return None
            if summary is not None and summary.rows == len(table):
                raise InputError(
                    f"The source and the target both have {len(table):,} rows, so these costs could be "
                    "either's; give the target's rows as X=, or name a column of the source."
                )
        return table if rows is None else table[rows]

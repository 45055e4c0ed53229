"""The posterior that every model returns."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import NOTES
from bayesshift.decisions.intervals import CI_PROB, interval
from bayesshift.decisions.performance import METRICS, performance
from bayesshift.decisions.policies import Rules
from bayesshift.decisions.pricing import Pricing
from bayesshift.decisions.rates import Rates, SourceRates, class_rates
from bayesshift.decisions.risk import Risk, class_risk
from bayesshift.decisions.row_costs import are_like_target, repriced, sample, source_costs, weights_column
from bayesshift.decisions.row_risk import PricedRows, row_risk
from bayesshift.decisions.threshold import threshold
from bayesshift.errors import InputError
from bayesshift.io.tables import Table, open_table
from bayesshift.posterior.predictions import RowPosterior
from bayesshift.problem.draws import Variable
from bayesshift.problem.target import read_weights

if TYPE_CHECKING:
    import xarray as xr

    from bayesshift.report.plotting import Plots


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
        Target rows, for a capacity, or for costs that differ by row. Give a file that needs `encoding=`
        as a frame.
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

    def threshold(self, costs: Any, *, positive: Any = None) -> float:
        """The cut to deploy: `decide` acts on the rows whose own score is at least this.

        For a model with no single score, it is a cut on the unadapted probability. It is infinite where
        acting never pays. With `time=` it is for the latest period, and with strata for their total.
        """
        return threshold(
            self.evidence,
            self._corrector(),
            self.problem.source,
            Pricing.of(costs, self.classes, self._class_index(positive)),
        )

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
        table = source_costs(self, pricing, None)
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
        from bayesshift.saving.archive import write_archive

        names = ("problem", "evidence", "draws", "method", "model", "model_checks")
        inputs, rows = self.inputs.stored(keep, self.evidence, self.problem.source), self.inputs.rows
        own = slice(None) if rows is None else rows
        for name, values in inputs["kept"].items():  # the file will not hold the target's prices
            inputs["kept"][name] = now = values.copy()
            now[own] = repriced(self, name, values[own], self.inputs.target)
        payload = {
            "kind": "Posterior",
            "state": {name: getattr(self, name) for name in names},
            "inputs": inputs,
        }
        write_archive(path, payload, self.idata, self.inputs.paths)

    def __repr__(self) -> str:
        from bayesshift.report.outlook import Outlook

        view, parts = Outlook(self), ""
        if self.strata is not None:
            whole, kind = (
                ("The total", "strata") if view.period is None else (f"Period {view.period}", "periods")
            )
            parts = f"{whole} of {len(self.strata):,} {kind}; summary() shows each."
        lines = [
            f"Posterior from {self.model}, with {CI_PROB:.0%} intervals",
            view.summary.to_string(float_format="{:.3f}".format),
            parts,
            view.shift,
            *(check.message for check in self.checks if check.name in NOTES),
            *([repr(check) for check in self.checks if check.passed is False] or ["No check failed."]),
        ]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        from bayesshift.report.reporting import notebook_html

        return notebook_html(self)

    @cached_property
    def _rates(self) -> Rates:
        return class_rates(self.problem, self.evidence, self.draws, self._odds)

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
        pricing = Pricing.of(costs, self.classes, self._class_index(positive), capacity)
        rules, summary = self._rules(pricing, threshold), self.problem.summary
        crowd = (summary.log_ratio, summary.weights * summary.rows) if summary else None
        if X is not None:
            X, evidence = open_table(X), self.evidence
            given = sample(
                self, X, evidence.columns(X), lambda rows: evidence.held_out(evidence.read(X, rows))
            )
            if not are_like_target(self, *given):
                return self._row_risk(pricing, rules, X, chosen=True)
            crowd = (summary.log_ratio, summary.weights * given[1].sum()) if summary else given
        if (table := source_costs(self, pricing, X)) is None:
            if not pricing.found_in(rows := X or self.inputs.target):
                raise InputError(
                    "These costs differ by row and are not the source's; give the rows that they describe "
                    "as X=."
                )
            return self._row_risk(pricing, rules, rows, chosen=False)
        if capacity is not None and crowd is None:
            raise InputError("A capacity needs the target's rows; give them as X=.")
        rates = SourceRates(self.problem, self.draws) if table.ndim == 3 else self._rates
        return class_risk(rates, self._corrector(), rules, pricing, table, self.draws.prevalence, crowd)

    def _row_risk(self, pricing: Pricing, rules: Rules, table: Table, *, chosen: bool) -> Risk:
        column = weights_column(self, table)
        frame = table.frame(
            [*self.evidence.columns(table), *pricing.columns(table), *[column] * (column is not None)]
        )
        log_ratio = self.evidence.held_out(self.evidence.read(table, frame))
        weights = np.ones(len(frame)) if column is None else read_weights(table, frame, column)
        rows = PricedRows(log_ratio, pricing.table(table, frame), weights / weights.mean(), chosen)
        return row_risk(self._rates, self._corrector(), rules, pricing, rows, self.draws)

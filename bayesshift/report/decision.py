"""The report's advice: who gets which action, and what that saves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.risk import workload
from bayesshift.decisions.row_costs import source_costs
from bayesshift.decisions.rule import Rule
from bayesshift.io.tables import open_table
from bayesshift.report import tables
from bayesshift.report.outlook import Outlook
from bayesshift.report.page import Block, Grid, Picture, Section, Value
from bayesshift.words import chance, count, percent, quoted

MOST_FIXED = 3  # of the policies that always take one action, only the cheapest are listed
MOST_ACTIONS = 3
LIKELY = 0.8  # the chance of a saving from which a change of rule is advised
LABELS = 25, 50, 100, 200, 400, 800


@dataclass(frozen=True)
class Decision:
    view: Outlook
    costs: Any
    threshold: float | None = None
    capacity: Any = None
    X: Any = None

    @classmethod
    def even(cls, view: Outlook) -> "Decision":
        """Every mistake costs 1, so that a risk is an error rate."""
        named = view if view.named is not None else replace(view, positive=view.focus)
        return cls(named, 1 - np.eye(len(view.prevalence)))

    @property
    def baseline(self) -> str:
        """The policy that the saving is measured against."""
        return "unadapted" if self.threshold is None else "threshold"

    @cached_property
    def rule(self) -> Rule:
        return Rule.of(self.costs, self.view.post.classes, self.view.named, self.capacity)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        view = self.view
        options = {"threshold": self.threshold, "capacity": self.capacity, "X": self.X}
        table = view.quick.compare(self.costs, positive=view.positive, **options, **view.ci)
        rules = len(table) - len(self.rule.actions)
        return pd.concat([table[:rules], table[rules:].nsmallest(MOST_FIXED, "risk")])

    @cached_property
    def table(self) -> np.ndarray | None:
        """The costs (K, A), or (n, K, A) for the source's rows; None if only target rows have them."""
        return source_costs(self.view.post, self.rule, None if self.X is None else open_table(self.X))

    @cached_property
    def workload(self) -> tuple[np.ndarray, int | None]:
        """The share (A,) of rows that get each action, and the number of rows if it is known."""
        post, rule, table = self.view.post, self.rule, self.table
        rows = self.X
        in_target = self.view.rows and rule.costs.columns and rule.found_in(post.inputs.target)
        if rows is None and (table is None or in_target):
            rows = post.inputs.target
        if rows is not None:
            action = post.decide(rows, self.costs, capacity=self.capacity, positive=self.view.positive).action
            return np.bincount(action.cat.codes, minlength=len(rule.actions)) / len(action), len(action)
        assert table is not None
        return workload(post, rule, table), self.view.rows

    def card(self) -> Section:
        (shares, _), rule = self.workload, self.rule
        blocks: list[Block]
        found = self._saving()
        saving: Block = found
        if self.comparison.chance_saving[self.baseline] < LIKELY and self.view.post.problem.summary:
            blocks, saving = [self._keep()], f"{found.text}. {found.note}"
        elif rule.acting is not None:
            verb = "Act on" if rule.costs.needs_positive else f"Choose {self.action(rule.acting)} for"
            blocks = [Value(f"{verb} {self.many(shares[rule.acting])}", self._who(shares[rule.acting]))]
        else:
            a = rule.limited
            limit = "" if a is None else f", with {self.action(a)} for at most {rule.capacity:,}"
            blocks = [f"Give each row the action with the least expected cost{limit}.", self.actions()]
        source = self.view.post.problem.source
        costs = rule.costs.describe(
            self.view.spoken if rule.costs.needs_positive else source.classes, self.view.named
        )
        return Section("What to do", [*blocks, saving, {"Costs": costs}])

    def actions(self) -> Grid:
        """How many rows get each of the commonest actions."""
        shares = self.workload[0]
        order = [a for a in np.argsort(-shares, kind="stable") if shares[a] > 0]
        rows: list[list[Any]] = [[self.action(a), self.many(shares[a])] for a in order[:MOST_ACTIONS]]
        if rest := order[MOST_ACTIONS:]:
            rows.append([count(len(rest), "other"), self.many(shares[rest].sum())])
        return Grid([], rows)

    def policies(self, plots: list[Picture]) -> Section:
        table, view = self.comparison, self.view
        grid = tables.policies(table, map(self.label, table.index), view.interval_name, view.currency)
        note = "Costs and savings are for one row."
        if "break_even" in table and table.break_even.notna().any():
            grid = tables.beside(grid, "Break-even", map(percent, table.break_even))
            note += (
                f" Break-even is the prevalence of {view.name} at which that policy would cost the same as "
                f"the adapted rule; the estimate is {percent(view.prevalence[view.k])}."
            )
        if len(self.rule.actions) > MOST_FIXED:
            note += f" Of the policies that always take one action, the {MOST_FIXED} cheapest are shown."
        if self.capacity is not None:
            note += " Every policy keeps to the capacity."
        if view.post.latest.strata is not None:
            note += " All strata are judged together, under one rule."
        return Section("Policies compared", [replace(grid, note=note), plots])

    def label(self, policy: Any) -> Value:
        """A policy's name, and what it does."""
        known = {
            "adapted": Value("Adapted", "allows for the shift"),
            "unadapted": Value(
                "Unadapted", "takes results as they are" if self.view.is_test else "assumes no shift"
            ),
            "threshold": Value("Your threshold", f"acts from {self.threshold or 0:g}"),
            "never": Value("Never act"),
            "always": Value("Always act") if self.capacity is None else Value("Act at random"),
        }
        return known.get(policy) or Value(f"Always {quoted(policy.removeprefix('always '))}")

    def action(self, a: int) -> str:
        return quoted(self.rule.actions[a])

    def many(self, share: float) -> str:
        rows = self.workload[1]
        if share < 1e-9 or share > 1 - 1e-9:
            return "no rows" if share < 0.5 else "every row"
        return f"{percent(share)} of cases" if rows is None else f"about {count(max(share * rows, 1), 'row')}"

    def _keep(self) -> Value:
        """The advice where a change is not likely to pay: label enough rows to halve the doubt."""
        view, summary = self.view, self.view.post.problem.summary
        assert summary is not None
        rule = (
            "your threshold"
            if self.threshold is not None
            else "results as they are"
            if view.is_test
            else "the rule that assumes no shift"
        )
        unlabelled = summary.rows - summary.audits
        sizes = (
            [min(n, unlabelled) for n in LABELS] if unlabelled > 0 and not view.post.problem.direct else []
        )
        for labels in sizes:
            width, then = view.post.forecast(audits=labels, ci_prob=view.ci_prob).iloc[view.k]
            if then <= width / 2 or labels == sizes[-1]:
                return Value(
                    f"Keep your rule, and label {count(labels, 'row')}",
                    f"Go on with {rule}: a change is not likely to pay. That many random rows of the "
                    "target, once labelled, would narrow the interval by about "
                    f"{max(1 - then / max(width, 1e-300), 0):.0%}.",
                )
        return Value("Keep your rule", f"Go on with {rule}: a change is not likely to pay.")

    def _who(self, share: float) -> str:
        view, rows, limited, capacity = self.view, self.workload[1], self.rule.limited, self.rule.capacity
        summary, chance_of = view.post.problem.summary, f"corrected chance of being {view.name}"
        if not 1e-9 < share < 1 - 1e-9:
            if limited is not None and not capacity:
                return "The capacity is 0."
            return f"The {chance_of} is {'never' if share < 0.5 else 'always'} high enough for it to pay."
        size = rows or (summary.rows if summary else 0)
        if limited is not None and self.workload[0][limited] * size > capacity - 0.5:
            rule = f"where it saves most, up to the capacity of {capacity:,}"
        elif self.rule.cut is None:
            rule = f"where it pays, given each row's own costs and its {chance_of}"
        elif view.is_test:
            rule = f"whose result points to {view.name}"
        else:
            rule = f"whose {chance_of} is at least {percent(self.rule.cut)}"
            if view.post.latest.strata is None and (score := view.score_cut(self.costs)) is not None:
                rule += f" (a score of about {score:.3g} or more)"
        strata = (
            ""
            if view.post.latest.strata is None or self.X is not None
            else " This is one rule for all strata."
        )
        return f"{f'Of the {rows:,}, those' if rows else 'Those'} {rule}.{strata}"

    def _saving(self) -> Value:
        table, rows, name = self.comparison, self.workload[1], self.view.interval_name
        row, same = table.loc[self.baseline], ""
        against = "not adapting" if self.threshold is None else "your threshold"
        if tables.saves_nothing(row):  # then what matters is whether the rule beats the best fixed action
            same = f" These are the same decisions as {against} gives."
            row = table[2 + (self.threshold is not None) :].iloc[0]
            label = self.label(row.name).text
            against = f"the best fixed policy, {label[0].lower()}{label[1:]}"
            if tables.saves_nothing(row):
                return Value("No change", same.strip())
        each, total = (tables.cost(row, "saving", self.view.currency, n) for n in (1, rows or 1))
        odds = f"The chance of a saving is {chance(row.chance_saving)}.{same}"
        if row.saving <= 0 or (row.chance_saving < LIKELY and not same):
            return Value(
                "No clear saving", f"Against {against}: {each.text} a row ({name} {each.note}). {odds}"
            )
        if rows is None:
            return Value(f"Saves about {each.text} a row", f"Against {against} ({name} {each.note}). {odds}")
        whole = f"In total, against {against} ({name} {total.note})."
        return Value(f"Saves about {total.text}", f"{whole} That is {each.text} a row ({each.note}). {odds}")

"""The report's further tables: error rates, drift, what to collect next, and strata."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.shares import margin, need_strata
from bayesshift.formulas.costs import Costs
from bayesshift.report import curves, tables
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import FEW_CLASSES, MANY_CLASSES, Outlook
from bayesshift.report.page import Block, Grid, Picture, Section, Strip, Value
from bayesshift.report.tables import estimate, strip
from bayesshift.words import count, level, percent, plain, points

AUDITS = 100
MOST_STRATA = 30  # listed openly; of more, the extremes are, and the rest fold away
MOST_FOLDED = 2_000


def error_rates(view: Outlook, decision: Decision | None, threshold: float | None) -> Section:
    post, name, options = view.quick, view.name, {"positive": view.focus, **view.ci}
    rules: dict[str | Value, pd.DataFrame]
    if view.is_test:  # costs in proportion to the prevalence act exactly on the class's own result
        share = np.clip(view.prevalence[view.k], 1e-9, 1 - 1e-9)
        rules = {"The result itself": post.performance(_costs((1 - share) / share), **options)}
    elif decision and decision.table is not None and decision.rule.acting is not None:
        heading = "Adapted rule" + ", with no capacity" * (decision.capacity is not None)
        rules = {heading: post.performance(decision.costs, **options)}
    else:
        rules = {"Picking the likeliest class": post.performance(**options)}
    if threshold is not None:
        rules["Your threshold"] = post.performance(threshold=threshold, **options)
    note = f"Expected in the target, with {view.interval_name}s."
    if view.named is None:
        note += f" No class was named, so this and what follows are about {name}, which gained most."
    return Section(f"How well {name} is found", [replace(tables.measures(rules, name), note=note)])


def drift(view: Outlook, decision: Decision | None) -> Section | None:
    post, title = view.post, "Beside a pure prior shift"
    if post.problem.summary is None or post.problem.direct or post.problem.within:
        return None
    meaning = (
        "In a pure prior shift only the classes' shares change, and each class looks as it did in the source."
    )
    row, remark = view.row[["mean", "lower", "upper"]], ""
    if len(view.prevalence) > MANY_CLASSES and not post.problem.drift.is_none:
        # Sampling again would take as long as adapting did.
        ratio = post._design.with_drift(0).width(view.ci_prob) / post._design.width(view.ci_prob)
        answers, remark = (
            [row, row["mean"] + ratio[view.k] * (row - row["mean"])],
            "by a normal approximation",
        )
    elif (still := post.without_drift()) is post.latest:
        return Section(title, [f"{meaning} This answer assumes one, so the two are the same."])
    else:
        answers = [row, replace(view, post=still).row]
    labels = Value("This report", "allows for other change"), Value("Pure prior shift", remark)
    top = min(1.3 * max(row.upper for row in answers) + 1e-12, 1)
    columns = ["Answer", "", "Prevalence"]
    rows: list[list[Any]] = [
        [label, strip(row, top), estimate(row)] for label, row in zip(labels, answers, strict=True)
    ]
    if decision and len(view.prevalence) <= FEW_CLASSES:
        columns.append("Saving a row")
        for cells, found in zip(
            rows, (decision, replace(decision, view=replace(view, post=still))), strict=True
        ):
            cells.append(tables.cost(found.comparison.loc[decision.baseline], "saving", view.currency))
    return Section(title, [meaning, Grid(columns, rows, f"For {view.name}, with {view.interval_name}s.")])


def next_steps(view: Outlook) -> Section | None:
    post, summary, row = view.post, view.post.problem.summary, view.row
    if summary is None or post.problem.direct:
        return None
    steps = {f"Get {count(summary.rows, 'more target row')}": {"target_rows": summary.rows}}
    counted = post.problem.within and post.problem.audits is not None
    if (labels := view.labels) and not counted:
        steps[f"Label {count(labels, 'more source row')}"] = {"source_labels": labels}
    if audits := min(AUDITS, summary.rows - summary.audits):
        steps[f"Label {count(audits, 'random target row')}"] = {"audits": audits}
    width, ratios = row.upper - row.lower, {}
    for step, more in steps.items():
        forecast = post.forecast(**more, ci_prob=view.ci_prob).iloc[view.k]
        ratios[step] = min(forecast.forecast / max(forecast.width, 1e-300), 1)
    rows: list[list[Any]] = [
        [step, Strip(ratio, 0, ratio), points(ratio * width, rough=False), f"{1 - ratio:.0%}"]
        for step, ratio in sorted(ratios.items(), key=lambda pair: pair[1])
    ]
    causes = post.uncertainty(ci_prob=view.ci_prob).iloc[view.k]
    source, target, moved = causes / causes.sum()
    text = (
        f"The interval for {view.name} is {points(width, rough=False)} wide. Of that doubt, {source:.0%} "
    ) + (
        f"comes from limited labels, and {target:.0%} from limited rows."
        if counted
        else f"comes from limited source labels, {target:.0%} from limited target rows and {moved:.0%} "
        "from possible drift."
    )
    grid = Grid(
        ["Step", "", "Expected width", "Narrower by"], rows, "The step that narrows it most comes first."
    )
    return Section("What to collect next", [text, grid])


def strata(view: Outlook, plots: list[Picture]) -> Section:
    found, table = need_strata(view.post.problem), view.strata.drop(columns="source")
    table = table if found.ordered else table.sort_values("mean", ascending=False, kind="stable")
    first = found.column or " | ".join(found.crossed) or ("Period" if found.ordered else "Stratum")
    grid = partial(tables.shares, names=[first], interval=view.interval_name)
    blocks: list[Block] = []
    for column in found.crossed:
        problem, draws = margin(view.post.problem, view.post.draws, column)
        rows = replace(view, post=replace(view.post, problem=problem, draws=draws)).strata.drop(
            columns="source"
        )
        own = grid(rows[:MOST_FOLDED], names=[plain(column)], strips=True)
        blocks.append(own if len(rows) <= MOST_STRATA else replace(own, folded=f"Show by {plain(column)}"))
    blocks.append(plots)
    if len(table) <= MOST_STRATA:
        blocks.append(grid(table, strips=True))
    else:
        ends = table[-10:] if found.ordered else pd.concat([table[:5], table[-5:]])
        which = "The last 10" if found.ordered else "The 5 highest and the 5 lowest"
        blocks.append(replace(grid(ends, strips=True), note=f"{which} of {len(table):,}."))
        shown = "all" if len(table) <= MOST_FOLDED else "the first"
        rest = table[:MOST_FOLDED]
        blocks.append(replace(grid(rest), folded=f"Show {shown} {len(rest):,}"))
    return Section(f"Prevalence of {view.name} in each {'period' if found.ordered else 'stratum'}", blocks)


def record(view: Outlook, found: pd.DataFrame, plots: list[Picture]) -> Section:
    """`found` is the track record."""
    timed = view.post.problem.source.calendar is not None
    unit = "period" if timed else "group"
    text = (
        f"Each of {count(len(found), unit)} was estimated without its own labels, from "
        f"{'those before it' if timed else 'the others'}. The {view.interval_name} held the truth "
        f"in {found.covered.sum()}.{tables.real_costs(found, view.currency)}"
    )
    note = "This uses the source's held-out scores; a backtest also fits the model anew each time."
    grid = tables.record(found, unit, view.interval_name, view.currency)
    return Section("Track record", [text, plots, replace(grid, note=note, folded=f"Show each {unit}")])


def card_without_costs(view: Outlook) -> Section:
    """What adapting does for plain accuracy, and with two classes what some common costs would advise."""
    ask = "No costs were given. With them, this report advises an action and says what it saves."
    if view.is_test:
        table = curves.calibration(view, view.post)
        sides = (f"A case looks like {view.name}", table.iloc[-1]), ("It does not", table.iloc[0])
        grid = Grid(
            [
                "By its result, if tested alone" if view.post.method == "counts" else "By its result",
                Value("Chance that it truly is", view.interval_name),
            ],
            [[side, estimate(row)] for side, row in sides],
            ask,
        )
        return Section("What one result means", [grid])
    even = Decision.even(view)
    risk = even.comparison.risk
    text = (
        f"Giving each row its likeliest class gets about {percent(risk['adapted'])} wrong after correction, "
        f"against {percent(risk['unadapted'])} before."
    )
    if len(view.prevalence) > 2:
        return Section(
            "What to do", [text, replace(even.actions(), columns=["Likeliest class", ""], note=ask)]
        )
    rows: list[list[Any]] = []
    for words, ratio in {"¼ of a false alarm": 0.25, "1 false alarm": 1, "4 false alarms": 4}.items():
        case = Decision(even.view, _costs(ratio))
        rows.append([words, f"{level(1 / (1 + ratio))} chance", case.many(case.workload[0][1])])
    columns = [f"If missing {view.name} costs", "act from", "that is, on"]
    return Section("What to do", [text, Grid(columns, rows, ask)])


def _costs(ratio: float) -> Costs:
    """A miss costs that many false alarms."""
    return Costs.binary(false_positive=1, false_negative=ratio)

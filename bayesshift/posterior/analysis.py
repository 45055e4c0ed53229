"""The report's further tables: error rates, drift, what to collect next, and strata."""

from typing import Any

import numpy as np
import pandas as pd

from bayesshift.formulas.costs import Costs
from bayesshift.posterior.decision import Decision
from bayesshift.posterior.outlook import Outlook
from bayesshift.posterior.sections import estimate, shares_grid
from bayesshift.report.page import Block, Gallery, Grid, Section, Strip, Value
from bayesshift.report.words import amount, count, percent, points, span

AUDITS = 100
MOST_STRATA = 30  # listed openly; of more, the extremes are, and the rest fold away
MOST_FOLDED = 2_000


def error_rates(view: Outlook, decision: Decision | None, threshold: float | None) -> Section:
    post, name, options = view.quick, view.name, {"positive": view.focus, **view.ci}
    # `performance` knows one rule for all rows of the source, and no capacity.
    if decision and decision.table is not None and decision.pricing.acting is not None:
        heading = "Adapted rule" + ", with no capacity" * (decision.capacity is not None)
        rules = {heading: post.performance(decision.costs, **options)}
    else:
        rules = {"Choosing the likeliest class": post.performance(**options)}
    if threshold is not None:
        rules["Your threshold"] = post.performance(threshold=threshold, **options)
    meanings = {
        "sensitivity": Value("Sensitivity", f"of cases that are {name}, the share picked"),
        "specificity": Value("Specificity", "of other cases, the share left alone"),
        "precision": Value("Precision", f"of cases picked, the share that are {name}"),
        "auc": Value("AUC", "how well cases are ranked; 50% is guessing"),
    }
    rows: list[list[Any]] = [
        [label, *(estimate(table.loc[metric]) for table in rules.values())]
        for metric, label in meanings.items()
    ]
    note = f"Expected in the target, with {view.interval_name}s."
    return Section(f"How well {name} is found", [Grid(["Measure", *rules], rows, note)])


def drift(view: Outlook, decision: Decision | None) -> Section | None:
    post = view.post
    if post.problem.summary is None or post.problem.drift.origin == "same rows":
        return None
    title = "With and without drift"
    meaning = "Drift is a change within a class, so that its cases no longer look as they did in the source."
    if (still := post.without_drift()) is post:
        return Section(title, [f"{meaning} This answer assumes that there is none."])
    other = Outlook(still, view.focus, **view.ci)
    answers = {Value("Allowing for drift", "used in this report"): view, Value("Assuming no drift"): other}
    top = max(answer.summary.upper.iloc[view.k] for answer in answers.values()) * 1.1 + 1e-12
    columns, rows = ["Answer", "", f"Prevalence of {view.name}"], []
    for label, answer in answers.items():
        row = answer.summary.iloc[view.k]
        rows.append([label, Strip(*row[["mean", "lower", "upper"]] / top), estimate(row)])
    if decision:
        columns.append("Saving a row")
        for cells, found in zip(rows, (decision, decision.under(still)), strict=True):
            row = found.comparison.loc[decision.baseline]
            cells.append(Value(amount(row.saving), span(row.saving_lower, row.saving_upper, amount)))
    return Section(title, [meaning, Grid(columns, rows)])


def next_steps(view: Outlook) -> Section | None:
    post, summary, row = view.post, view.post.problem.summary, view.summary.iloc[view.k]
    if summary is None:
        return None
    causes, labels = post.uncertainty(ci_prob=view.ci_prob).iloc[view.k], post.problem.source.labels
    steps = {}
    if np.isfinite(labels.size).all():
        more = max(round(labels.counts.sum()), 1)
        steps["source labels"] = (
            {"source_labels": more},
            f"Label {more:,} more source rows",
            "Few source labels",
        )
    steps["target rows"] = (
        {"target_rows": summary.rows},
        f"Get {summary.rows:,} more target rows",
        "Few target rows",
    )
    if audits := min(AUDITS, summary.rows - summary.audits):
        steps["drift"] = {"audits": audits}, f"Label {count(audits, 'random target row')}", "Possible drift"
    width, rows = row.upper - row.lower, []
    for amounts, words, _ in steps.values():
        forecast = post.forecast(**amounts, ci_prob=view.ci_prob).iloc[view.k]
        ratio = min(forecast.forecast / forecast.width, 1)
        rows.append((ratio, [words, Strip(ratio, 0, ratio), points(ratio * width), f"{1 - ratio:.0%}"]))
    rows.sort(key=lambda pair: pair[0])
    said = {"source labels": "the number of source labels", "target rows": "the number of target rows"}
    split = [
        f"{share:.0%} from {said.get(cause, 'possible drift')}"
        for cause, share in (causes / causes.sum()).items()
    ]
    text = f"The interval for {view.name} is {points(width)} wide. Of that doubt, {split[0].replace('from', 'comes from')}, {split[1]} and {split[2]}."
    grid = Grid(
        ["Step", "", "Expected width", "Narrower by"],
        [cells for _, cells in rows],
        "The most helpful step comes first.",
    )
    return Section("What to collect next", [text, grid])


def strata(view: Outlook, plots: Gallery) -> Section:
    found, table = view.post._need_strata(), view.strata.drop(columns="source")
    table = table if found.ordered else table.sort_values("mean", ascending=False, kind="stable")
    first = found.column or ("Period" if found.ordered else "Stratum")
    blocks: list[Block] = [plots]
    if len(table) <= MOST_STRATA:
        blocks.append(shares_grid(view, table, first))
    else:
        ends = table[-10:] if found.ordered else pd.concat([table[:5], table[-5:]])
        which = "The last 10" if found.ordered else "The 5 highest and the 5 lowest"
        blocks.append(shares_grid(view, ends, first, note=f"{which} of {len(table):,}."))
        shown = "all" if len(table) <= MOST_FOLDED else "the first"
        rest = table[:MOST_FOLDED]
        blocks.append(shares_grid(view, rest, first, brief=True, folded=f"Show {shown} {len(rest):,}"))
    return Section(f"Prevalence of {view.name} in each {'period' if found.ordered else 'stratum'}", blocks)


def card_without_costs(view: Outlook) -> Section:
    """What adapting does for plain accuracy, and with two classes what some common costs would advise."""
    even = Decision.even(view)
    table, rows = even.comparison, view.rows
    saving = table.loc["unadapted"]
    text = (
        f"No costs were given. Giving each row its likeliest class after correction gets about "
        f"{percent(table.risk['adapted'])} wrong, against {percent(saving.risk)} without it."
    )
    if len(view.prevalence) > 2:
        shares = even.workload[0]
        order = np.argsort(-shares, kind="stable")[:4]
        listed: list[list[Any]] = [[even.action(a), even.many(shares[a])] for a in order if shares[a] > 0]
        return Section(
            "What to do",
            [
                text,
                Grid(["Likeliest class", "Rows" if rows else "Share"], listed),
                "Give costs to get a recommended action and its saving.",
            ],
        )
    listed = []
    for words, ratio in {"A quarter": 0.25, "The same": 1, "4 times": 4, "10 times": 10}.items():
        case = Decision(even.view, Costs.binary(false_positive=1, false_negative=ratio))
        listed.append([words, percent(1 / (1 + ratio)), case.many(case.workload[0][1])])
    columns = ["A miss costs, against a false alarm", f"Act from this chance of {view.name}", "That is"]
    return Section("What to do", [text, Grid(columns, listed), "Give your own costs to see the saving."])

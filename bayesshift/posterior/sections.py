"""The report's words and tables about the prevalence, and about how far to trust it."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from bayesshift import __version__
from bayesshift.posterior.outlook import Outlook
from bayesshift.report.page import Block, Facts, Finding, Findings, Grid, Section, Strip, Value, Verdict
from bayesshift.report.words import count, percent, plain, span

MOST_ON_CARD = 5
QUESTIONS = {
    "mixture": "Is the target a mixture of the source's classes?",
    "drift": "Is drift allowed for?",
    "separation": "Can the classes be told apart?",
    "prior": "Do the data drive the answer?",
    "sampler": "Did the sampler work?",
    "in_sample": "Are the source's scores held out?",
    "audit_selection": "How were audited rows picked?",
    "audit_agreement": "Do audited rows look like the source's?",
    "gaussian_form": "Does the Gaussian form fit?",
    "beta_form": "Does the Beta form fit?",
}
METHODS = {
    "moments": "The prevalence is the mixture of the source's classes that best explains the target. Its interval "
    "counts the limited labels, the limited target rows and any drift.",
    "joint": "One model of labelled and unlabelled rows together, which relies on the form of the classes.",
    "em": "Expectation-maximisation, repeated over draws of the class parameters and the target's rows.",
    "known": "The prevalence was stated. Only the classes themselves are uncertain.",
    "prior": "There are no target rows, so the prevalence is its prior.",
}


def verdict(view: Outlook) -> Verdict:
    checks = view.post.checks
    if failed := [check.message for check in checks if check.passed is False]:
        return Verdict(False, f"Use with care: {len(failed)} of {count(len(checks), 'check')} failed", failed)
    untested = {check.name: check.message for check in checks if check.passed is None}
    # Labels from the target's own rows leave nothing for the mixture check to find.
    own_rows = view.post.problem.drift.origin == "same rows"
    if not own_rows and (reason := untested.get("drift") or untested.get("mixture")):
        return Verdict(None, "No check failed, but one assumption is untested", [reason])
    passed = f"{len(checks) - len(untested)} of {len(checks)}" if untested else f"all {len(checks)}"
    reason = (
        "The new data look like the labelled classes in new proportions, which is what the method assumes."
    )
    if own_rows:
        reason = "The labelled rows come from the target itself, so the classes cannot have changed."
    return Verdict(True, f"Fit to use: {passed} checks passed", [reason])


def subtitle(view: Outlook) -> str:
    problem = view.post.problem
    if problem.summary is None:
        return f"From {view.post.model}, with no target rows."
    strata = f" in {len(problem.strata.names):,} strata" if problem.strata else ""
    return f"From {view.post.model}, on {count(problem.summary.rows, 'target row')}{strata}."


def shares_grid(view: Outlook, table: pd.DataFrame, first: str, *, brief: bool = False, **more: str) -> Grid:
    """A row for each row of a summary: the estimate and its interval, beside the rates that it corrects."""
    top = max(table.upper.max(), 1e-12)
    others = {"rows": "Rows", "source": "Source rate", "naive": "Naive count"}
    others = {column: heading for column, heading in others.items() if column in table}
    rows: list[list[Any]] = []
    for name, row in zip(table.index, table.to_dict("records"), strict=True):
        strip = [] if brief else [Strip(row["mean"] / top, row["lower"] / top, row["upper"] / top)]
        rest = [f"{row[c]:,.0f}" if c == "rows" else percent(row[c]) for c in others]
        rows.append([plain(name), *strip, estimate(row), *rest])
    heading = f"Prevalence, {view.interval_name}"
    return Grid([first, *([] if brief else [""]), heading, *others.values()], rows, **more)


def estimate(row: Any) -> Value:
    """A proportion's mean and interval."""
    exact = row["upper"] - row["lower"] < 1e-12
    return Value(percent(row["mean"]), "exactly" if exact else span(row["lower"], row["upper"]))


def commonest(view: Outlook, most: int, brief: bool = False) -> Grid:
    table = view.summary
    if len(table) <= most:
        return shares_grid(view, table, "Class", brief=brief)
    note = f"The {most} commonest of {len(table)} classes."
    return shares_grid(view, table.nlargest(most, "mean"), "Class", brief=brief, note=note)


def prevalence_card(view: Outlook) -> Section:
    post = view.post
    if view.named is None:
        key = "The source rate is the share in the labelled data."
        if "naive" in view.summary:
            key += " The naive count is the share of rows that the uncorrected model puts in the class."
        return Section("How common is each class?", [commonest(view, MOST_ON_CARD, brief=True), key])
    row = view.summary.iloc[view.k]
    note = f"{view.interval_name}: {span(row.lower, row.upper)}."
    if post.problem.summary is None:
        note = "As stated, not estimated." if post.method == "known" else f"From the prior alone; {note}"
    top = max(row.drop("sd").max() * 1.05, 1e-12)
    lines: list[list[Any]] = [
        [
            Value("Estimate", "in the target"),
            Strip(*row[["mean", "lower", "upper"]] / top),
            percent(row["mean"]),
        ]
    ]
    others = {
        "source": Value("Source rate", "in the labelled data"),
        "naive": Value("Naive count", "uncorrected"),
    }
    lines += [
        [label, Strip(row[c] / top, row[c] / top, row[c] / top, muted=True), percent(row[c])]
        for c, label in others.items()
        if c in row
    ]
    blocks: list[Block] = [Value(percent(row["mean"]), note), Grid([], lines)]
    if view.rows:
        batch = post.summary(batch=True, total=post.strata is not None, **view.ci).iloc[view.k] * view.rows
        blocks.append(
            f"Of these {count(view.rows, 'row')}, about {batch['mean']:,.0f} are {view.name} "
            f"({batch.lower:,.0f} to {batch.upper:,.0f})."
        )
    return Section(f"How common is {view.name}?", blocks)


def classes(view: Outlook) -> Section | None:
    if len(view.summary) <= (MOST_ON_CARD if view.named is None else 2):
        return None
    table = view.summary.sort_values("mean", ascending=False, kind="stable")
    return Section("Every class", [shares_grid(view, table, "Class")])


def checks(view: Outlook) -> Section:
    found = [
        Finding(c.passed, QUESTIONS.get(c.name, c.name.replace("_", " ").capitalize()), c.message)
        for c in view.post.checks
    ]
    return Section("Checks", [Findings(sorted(found, key=lambda f: [False, None, True].index(f.passed)))])


def method(view: Outlook) -> Section:
    post = view.post
    labels, kind = post.problem.source.labels, {"eti": "equal-tailed", "hdi": "shortest"}[view.ci_kind]
    source = "The classes were stated, not learnt."
    if np.isfinite(labels.size).all():
        source = (
            f"The labelled data, worth {count(labels.counts.sum(), 'row')} in {len(labels.size)} classes."
        )
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("PyMC", "ArviZ", "NumPy", "SciPy", "matplotlib")
    )
    facts = {
        "Assumption": "Each class looks in the target as it did in the source, up to the drift that is allowed for. "
        "Only how common the classes are has changed.",
        "Source": source,
        "Target": f"The data that this report is about. {subtitle(view)}",
        "Method": METHODS[post.method],
        "Intervals": f"Each {view.interval_name} is the {kind} credible interval. One for a prevalence is "
        "extended to 0% or 100% where the data point there.",
        "Sampling": f"{count(len(post.draws), 'draw')}; route: {post.draws.diagnostics.route}.",
        "Versions": f"bayesshift {__version__}, {libraries}.",
    }
    return Section("Method", [Facts(facts)])

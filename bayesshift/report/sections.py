"""The report's words and tables about the prevalence, and about how far to trust it."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

from bayesshift import __version__
from bayesshift.checks.check import Check
from bayesshift.report.outlook import Outlook
from bayesshift.report.page import Block, Grid, Section, Strip, Value
from bayesshift.report.tables import shares, strip
from bayesshift.words import count, percent, span

MOST_ON_CARD = 5
BESIDE = {
    "source": Value("Source rate", "in the labelled data"),
    "naive": Value("Naive count", "before any correction"),
}
QUESTIONS = {
    "mixture": "Is the target a mixture of the source's classes?",
    "drift": "What kind of shift is it?",
    "separation": "Can the classes be told apart?",
    "prior": "Do the data drive the answer?",
    "sampler": "Did the sampler work?",
    "in_sample": "Are the source's scores held out?",
    "audit_selection": "How were audited rows picked?",
    "audit_agreement": "Do audited rows look like the source's?",
    "gaussian_form": "Does the Gaussian form fit?",
    "class_prior": "Do the labelled rows agree with the prior on the classes?",
    "calibration": "Are the scores calibrated?",
    "new_results": "Does the target give results that the source never did?",
    "stratum_range": "Could the error rates give every stratum's results?",
    "identified": "Can the results identify the prevalence?",
    "pairs": "Does the model fit each pair of tests?",
    "assumption": "What is assumed?",
    "census": "Does the sample reach the whole population?",
    "counts": "Could the error rates give these counts?",
    "columns": "Which columns were left out?",
    "repeats": "Were any labelled rows copies?",
    "clusters": "Do rows come in clusters?",
    "encoding": "How was the text read?",
    "beta_form": "Does the Beta form fit?",
}
METHODS = {
    "moments": "The prevalence is the one that best explains the target's evidence. Its interval counts the "
    "limited labels, the limited target rows and the doubt about what kind of shift there has been.",
    "joint": "One model of labelled and unlabelled rows together, which relies on the form of the classes.",
    "em": "Expectation-maximisation, repeated over draws of the class parameters and the target's rows.",
    "counts": "The exact likelihood of each count of positive results. For pools, the naive count takes each "
    "positive pool to hold one case.",
    "latent": "A latent class model of the patterns of results. The naive count is the majority's vote.",
    "known": "The prevalence was stated. Only the classes themselves are uncertain.",
    "prior": "There are no target rows, so the prevalence is its prior.",
}


def verdict(view: Outlook) -> dict[str, Any]:
    """Whether to trust the answer; `passed` is None if something that matters could not be tested."""
    checks = view.post.checks
    if failed := [check.message for check in checks if check.passed is False]:
        blind = any(check.name in ("separation", "identified") and check.passed is False for check in checks)
        advice = "Do not rely on this" if blind else "Use with care"
        headline = f"{advice}: {len(failed)} of {count(len(checks), 'check')} failed"
        return {"passed": False, "headline": headline, "reasons": failed}
    untested = {check.name: check.message for check in checks if check.passed is None}
    if reason := untested.get("assumption") or untested.get("drift") or untested.get("mixture"):
        return {
            "passed": None,
            "headline": "No check failed, but one assumption is untested",
            "reasons": [reason],
        }
    passed = f"{len(checks) - len(untested)} of {len(checks)}" if untested else f"all {len(checks)}"
    reason = "The target looks like the labelled classes in new proportions, as the method assumes."
    if view.post.problem.within:
        reason = "The labelled rows come from the target itself, so the classes cannot have changed."
    elif view.post.draws.real.mean() > 0.5:
        reason = "More than the classes' shares has changed, and the answer allows for that."
    return {"passed": True, "headline": f"Fit to use: {passed} checks passed", "reasons": [reason]}


def subtitle(view: Outlook) -> str:
    if view.post.problem.within and view.post.problem.audits:
        return f"The data: {target(view)}."
    source = "stated classes or error rates"
    if view.labels:
        # Weights, and scores that stand in for labels, leave only an effective number of rows.
        exact = view.labels == len(view.post.problem.source.labels.y)
        source = count(view.labels, "labelled row") if exact else f"worth {count(view.labels, 'row')}"
    if view.post.method == "latent":
        return f"The data: {target(view)}. The tests' error rates are learnt from them too."
    return f"Target (the data in question): {target(view)}. Source (what was learnt from): {source}."


def target(view: Outlook) -> str:
    summary, strata = view.post.problem.summary, view.post.latest.strata
    if summary is None:
        return "no rows"
    text = count(summary.rows, "row") + ("" if strata is None else f" in {len(strata):,} strata")
    text += "" if view.period is None else f" in period {view.period}"
    return text + (f", {summary.audits:,} of them labelled" if summary.audits else "")


def commonest(view: Outlook, most: int, *, strips: bool) -> Grid:
    table, note = view.summary, ""
    if len(table) > most:
        table, note = table.nlargest(most, "mean"), f"The {most} commonest of {len(table)} classes."
    return replace(shares(table, ["Class"], view.interval_name, strips=strips), note=note)


def prevalence_card(view: Outlook) -> Section:
    post = view.post
    others = {column: label for column, label in BESIDE.items() if column in view.summary}
    if view.named is None:
        grid = commonest(view, MOST_ON_CARD, strips=False)
        key = " ".join([grid.note, *(f"{label.text}: {label.note}." for label in others.values())])
        return Section("How common is each class?", [replace(grid, note=key), view.shift])
    row = view.row
    note = f"{view.interval_name} {span(row.lower, row.upper)}."
    if post.problem.summary is None:
        note = "As stated, not estimated." if post.method == "known" else f"From the prior alone; {note}"
    top = max(row.drop("sd").max() * 1.05, 1e-12)
    lines: list[list[Any]] = [
        [Value("Estimate", "in the target's population"), strip(row, top), percent(row["mean"])]
    ]
    lines += [[label, Strip(row[c] / top, 1, 0, muted=True), percent(row[c])] for c, label in others.items()]
    blocks: list[Block] = [Value(percent(row["mean"]), note), Grid([], lines)]
    if view.rows and view.rows > 1:
        batch = view.whole(batch=True).iloc[view.k] * view.rows
        blocks.append(
            f"Among just these {view.rows:,} rows: about {batch['mean']:,.0f} "
            f"({batch.lower:,.0f} to {batch.upper:,.0f})."
        )
    blocks.append(view.shift)
    coded = (
        not (isinstance(view.focus, str) or view.positive_name or post.problem.source.label)
        and len(view.prevalence) == 2
    )
    return Section(f"How common is {'the positive class, ' * coded}{view.name}?", blocks)


def classes(view: Outlook) -> Section | None:
    if len(view.summary) <= (MOST_ON_CARD if view.named is None else 2):
        return None
    table = view.summary.sort_values("mean", ascending=False, kind="stable")
    return Section("Every class", [shares(table, ["Class"], view.interval_name, strips=True)])


def checks(view: Outlook) -> Section:
    found = [
        Check(QUESTIONS.get(c.name, c.name.replace("_", " ").capitalize()), c.passed, c.message)
        for c in view.post.checks
    ]
    return Section("Checks", [sorted(found, key=lambda c: [False, None, True].index(c.passed))])


def method(view: Outlook) -> Section:
    post, kind = view.post, {"eti": "equal-tailed", "hdi": "shortest"}[view.ci_kind]
    fewer = "" if view.quick is post else f" Costs and error rates use {len(view.quick.draws):,}."
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("PyMC", "ArviZ", "NumPy", "SciPy", "matplotlib")
    )
    facts = {
        "Assumption": (
            "Each class looks in the target as it did in the source, up to the drift that is allowed for; "
            "only the classes' shares have changed."
            if post.problem.shift is None
            else "Either only the classes' shares have changed, or the target has moved as real ones do: "
            "partly so, and partly in ways that the scores already show."
        )
        + " A change that just makes one class look like another can pass every check, and only labelling "
        "some target rows reveals it.",
        "Evidence": f"From {post.model}.",
        "Method": METHODS[post.method],
        "Intervals": f"Each {view.interval_name} is the {kind} credible interval. One for a prevalence is "
        "extended to 0% or 100% where the data point there. ",
        "Sampling": f"{count(len(post.draws), 'draw')} ({post.draws.diagnostics.route}).{fewer}",
        "Versions": f"bayesshift {__version__}, {libraries}.",
    }
    if post.problem.within and post.problem.audits:
        facts["Assumption"] = "Among rows with like evidence, the labelled ones are a fair sample."
        facts["Method"] = "Labelled rows are counted, and tell how often the others are of each class."
    if post.problem.direct:
        facts["Assumption"] = next(check.message for check in post.checks if check.name == "assumption")
    return Section("Method", [facts])

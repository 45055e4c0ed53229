"""A posterior as a page: the decision report, and the short form that a notebook shows."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesshift.checks.check import NOTES
from bayesshift.decisions.intervals import CI_PROB
from bayesshift.errors import InputError
from bayesshift.io.output import atomic, check_report_path
from bayesshift.posterior.record import track_record
from bayesshift.report import analysis, curves, sections
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import FEW_CLASSES, Outlook
from bayesshift.report.page import Section, render
from bayesshift.report.tables import each_test
from bayesshift.words import plain

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

MOST_IN_NOTEBOOK = 12
OPTIONS = "costs, title, positive_name, currency, ci_prob, ci_kind, threshold, capacity, positive and X"


def write_report(
    post: "Posterior",
    path: str | Path,
    *,
    costs: Any = None,
    title: str | None = None,
    positive_name: str | None = None,
    currency: str | None = None,
    ci_prob: float = CI_PROB,
    ci_kind: str = "eti",
    threshold: float | None = None,
    capacity: Any = None,
    positive: Any = None,
    X: Any = None,
    **unknown: Any,
) -> Path:
    """Write the decision report as one HTML file. The options are those of `Posterior.compare`."""
    if unknown:
        raise InputError(f"The report has no option {next(iter(unknown))}=; it takes {OPTIONS}.")
    if costs is None and not (capacity is None and X is None and currency is None):
        raise InputError(
            "capacity=, currency= and X= are about the cost of actions; give costs=, or leave them out."
        )
    for name, text in {"title": title, "positive_name": positive_name, "currency": currency}.items():
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise InputError(f"{name}={text!r} must be some text; give that, or leave it out.")
    check_report_path(path)
    view = Outlook(post, positive, ci_prob, ci_kind, positive_name, plain(currency or "", 12))
    if positive_name is not None and view.named is None:
        raise InputError("positive_name= is a name for one class; say which with positive=.")
    if threshold is not None and view.named is None:
        raise InputError("threshold= acts on one class; say which with positive=.")
    decision = None if costs is None else Decision(view, costs, threshold, capacity, X)
    with atomic(path) as temporary:
        html = render(
            "report",
            title=plain(title, 300) if title else "Prevalence and decision report",
            subtitle=sections.subtitle(view),
            verdict=sections.verdict(view),
            cards=[
                decision.card() if decision else analysis.card_without_costs(view),
                sections.prevalence_card(view),
            ],
            sections=_sections(view, decision, threshold),
        )
        temporary.write_text(html, encoding="utf-8")
    return Path(path).expanduser()


def _sections(view: Outlook, decision: Decision | None, threshold: float | None) -> list[Section]:
    # These bring matplotlib, which a notebook's repr does not need.
    from bayesshift.report import beta, evidence, prevalence, risk
    from bayesshift.report.canvas import gallery

    policies = strata = record = None
    if decision:
        plots = [risk.by_threshold, risk.by_prevalence] if len(view.prevalence) <= FEW_CLASSES else []
        policies = decision.policies(gallery(decision, *plots))
    if view.post.strata is not None:
        charts = [prevalence.time, prevalence.forest] if view.period is None else [prevalence.time]
        strata = analysis.strata(view, gallery(view, *charts))
    shift = view.post.problem.shift
    if shift and shift.history and len(view.prevalence) <= FEW_CLASSES:
        costs = decision.table if decision and decision.capacity is None else None
        if len(found := track_record(view.post.problem, view.post.evidence, view.k, costs, **view.ci)):
            record = analysis.record(
                view, found, gallery(view, partial(prevalence.track_record, table=found))
            )
    pictures = gallery(view, prevalence.density, *[prevalence.classes] * (len(view.prevalence) > 2))
    # Two outcomes always fit, and their tables say all that these would; latent classes have no truth.
    if not (view.is_test or view.post.problem.direct):
        pictures += gallery(view, evidence.mixture, evidence.correction)
        pictures += gallery(decision or Decision.even(view), evidence.boundary)
        pictures += gallery(view, evidence.calibration, evidence.roc)
    if (family := curves.beta_family(view)) is not None:
        pictures += gallery(family, beta.beta_split, beta.beta_classes)
    parts = [
        record,
        None if view.period is None else strata,
        policies,
        sections.classes(view),
        Section("Each test", [each_test(view.post.error_rates(**view.ci), view.interval_name)])
        if view.post.method == "latent"
        else None,
        analysis.error_rates(view, decision, threshold),
        analysis.drift(view, decision),
        analysis.next_steps(view),
        strata if view.period is None else None,
        Section("Plots", [pictures]) if pictures else None,
        sections.checks(view),
        sections.method(view),
    ]
    return [part for part in parts if part]


def notebook_html(post: "Posterior") -> str:
    """The prevalence and the verdict of the checks, for a notebook cell."""
    view = Outlook(post)
    return render(
        "notebook",
        title="Posterior",
        subtitle=f"from {post.model}. Target: {sections.target(view)}.",
        grid=sections.commonest(view, MOST_IN_NOTEBOOK, strips=True),
        verdict=sections.verdict(view),
        notes=[*filter(None, [view.shift]), *(check.message for check in post.checks if check.name in NOTES)],
    )

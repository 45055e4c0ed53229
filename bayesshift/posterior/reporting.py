"""A posterior as a page: the decision report, and the short form that a notebook shows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesshift.errors import InputError
from bayesshift.io.output import atomic
from bayesshift.posterior import sections
from bayesshift.posterior.decision import Decision
from bayesshift.posterior.intervals import CI_PROB
from bayesshift.posterior.outlook import Outlook
from bayesshift.report.page import render

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

MOST_IN_NOTEBOOK = 12


def write_report(
    post: "Posterior",
    path: str | Path,
    *,
    costs: Any = None,
    title: str | None = None,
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
        raise InputError(f"The report has no option {next(iter(unknown))}=.")
    view = Outlook(post, positive, ci_prob, ci_kind)
    with atomic(path, inputs=[X]) as temporary:
        decision = None if costs is None else Decision(view, costs, threshold, capacity, X)
        parts = [
            decision and decision.policies(),
            sections.classes(view),
            sections.checks(view),
            sections.method(view),
        ]
        html = render(
            "report",
            title=title or "Prevalence and decision report",
            subtitle=sections.subtitle(view),
            verdict=sections.verdict(view),
            cards=[sections.prevalence_card(view), *([decision.card()] if decision else [])],
            sections=[part for part in parts if part],
        )
        temporary.write_text(html, encoding="utf-8")
    return Path(path).expanduser()


def notebook_html(post: "Posterior") -> str:
    """The prevalence and the verdict of the checks, for a notebook cell."""
    view = Outlook(post)
    return render(
        "notebook",
        title="Posterior",
        subtitle=sections.subtitle(view),
        grid=sections.commonest(view, MOST_IN_NOTEBOOK),
        verdict=sections.verdict(view),
    )

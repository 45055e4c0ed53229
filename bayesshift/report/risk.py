"""Plots of the expected cost a row."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import logit

from bayesshift.decisions.intervals import band
from bayesshift.decisions.policies import own_cut
from bayesshift.decisions.rates import against_rest, priced, rates_for
from bayesshift.decisions.risk import risk
from bayesshift.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    Chart,
    NoSuchPlot,
    canvas,
    in_percent,
    ribbon,
)
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import Outlook
from bayesshift.words import plain

COST = "Expected cost a row"
COLORS = {"Adapted": BLUE, "Unadapted": ORANGE, "Your threshold": GREEN}


def by_threshold(decision: Decision) -> Chart:
    view, acting, costs = decision.view, decision.rule.acting, decision.table
    if acting is None or len(view.prevalence) > 2 or decision.capacity is not None:
        raise NoSuchPlot("A threshold needs two classes and two actions; use plot.risk_by_prevalence().")
    if costs is None:
        raise NoSuchPlot("This plot needs costs for the source's rows; use plot.risk_by_prevalence().")
    corrector, cut, marks = view.post._corrector(), decision.rule.cut, {}
    if cut is not None:
        unadapted = logit(cut) - logit(view.post.problem.source.unadapted[view.k])
        marks = {"Adapted": cut, "Unadapted": corrector.chance(unadapted, view.k)}
    if (yours := own_cut(view.post, decision.rule, decision.threshold)) is not None:
        marks["Your threshold"] = corrector.chance(yours, view.k)
    table = _threshold_risk(view, costs, acting, list(marks.values()))
    own = None if cut else decision.comparison.risk["adapted"]  # each row then has a threshold of its own
    chart, ax = canvas(f"Act from this corrected probability of {view.short}", COST)
    ribbon(ax, table.index, table, f"Cost, {view.interval_name}", INK)
    for label, cut in marks.items():
        ax.plot(cut, table["mean"][cut], "o", color=COLORS[label], markersize=8, mec="white", label=label)
    if own is not None:
        ax.axhline(own, color=BLUE, label="Adapted: each row its own")
    low = min(table["lower"].min(), own or np.inf)
    _crop(ax, low, table["upper"].max(), max([table["upper"].min(), *table["upper"][list(marks.values())]]))
    in_percent(ax.xaxis)
    return chart.titled(
        "Cost against threshold", "Where the curve is flat, the exact threshold matters little."
    )


def by_prevalence(decision: Decision) -> Chart:
    view = decision.view
    found = risk(view.sketch, decision.rule, decision.threshold, decision.X)
    at_one, at_zero = against_rest(found.by_class.mean(0)[None], view.prevalence[None], view.k)
    row = view.row
    x = np.array([[0], [min(1.6 * row.drop("sd").max() or 1, 1)]])
    lines = pd.DataFrame(x * at_one + (1 - x) * at_zero, x[:, 0], found.policies)[decision.comparison.index]
    lines.columns = [plain(decision.label(policy).text, 26) for policy in lines]
    chart, ax = canvas(f"True prevalence of {view.short}", COST)
    spare = iter([(GREY, "--"), (PURPLE, "--"), (INK, ":")])
    for label in lines:
        color, line = (COLORS[label], "-") if label in COLORS else next(spare)
        ax.plot(
            lines.index, lines[label], line, color=color, linewidth=1.3 + (label == "Adapted"), label=label
        )
    ax.axvspan(row["lower"], row["upper"], color=BLUE, alpha=0.13, linewidth=0, label=view.interval_name)
    ax.axvline(row["mean"], color=BLUE, linewidth=0.7)
    values = lines.to_numpy()
    _crop(
        ax, values.min(), values.max(), lines[lines.columns.intersection(list(COLORS))].to_numpy().max() / 2
    )
    ax.margins(x=0)
    in_percent(ax.xaxis)
    caption = "The best policy changes where the lowest lines cross."
    return chart.titled("Cost against prevalence", caption)


def _threshold_risk(view: Outlook, table: np.ndarray, acting: int, marks: list[float]) -> pd.DataFrame:
    """The risk of acting from each corrected probability. Costs are (2, 2), or (n, 2, 2) by source row."""
    cuts, rates = np.union1d(np.linspace(0, 1, 51), marks), rates_for(view.sketch, table)
    p = view.post._corrector().plug_in(rates.log_ratio)[:, view.k]
    table = np.broadcast_to(priced(rates, table), (len(p), 2, 2))

    def cost(k: int, rows: np.ndarray) -> np.ndarray:
        acts = p[rows, None] >= cuts - 1e-12
        return np.where(acts, table[rows, k, acting, None], table[rows, k, 1 - acting, None])

    draws = np.einsum("sk,skc->sc", view.sketch.draws.prevalence, rates.means(cost))
    return band(draws, **view.ci).set_axis(cuts)


def _crop(ax: Axes, low: float, high: float, wanted: float) -> None:
    """Keep a very poor policy from flattening the rest."""
    low = min(low, 0)
    reach = min(high - low, 2.5 * (wanted - low) if wanted > low else high - low) or 1
    ax.set_ylim(low - 0.02 * reach, low + 1.05 * reach)

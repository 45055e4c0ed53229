"""Plots of the evidence: how the classes lie along it, and what the correction does to it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit, logit

from bayesshift.decisions import threshold
from bayesshift.report import curves
from bayesshift.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    NoSuchPlot,
    area,
    canvas,
    in_percent,
    ribbon,
    roc_chart,
    unit_square,
    whiskers,
)
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import Outlook
from bayesshift.words import level, percent, plain

TICKS = np.array([1e-4, 1e-3, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999])
MOVE = "The boundary's move"


def mixture(view: Outlook) -> Chart:
    if view.post.problem.summary is None:
        raise NoSuchPlot("This plot shows the target's rows, and there are none; adapt to rows first.")
    bins, discrete = curves.mixture(view), curves.is_discrete(view)
    chart, ax = canvas(f"Unadapted probability of {view.short}", "Share of rows")
    x = np.arange(len(bins)) if discrete else bins.index.to_numpy()
    width = 0.6 if discrete else 0.92 * (x[1] - x[0])
    ax.bar(x, bins["own"], width, color=BLUE, alpha=0.75, label=f"Fitted {view.short}")
    ax.bar(x, bins["rest"], width, bins["own"], color=GREY, alpha=0.45, label=f"Fitted {view.others}")
    top = bins["own"] + bins["rest"]
    ax.vlines(x, np.maximum(top - bins["noise"], 0), top + bins["noise"], GREY, linewidth=1)
    ax.plot(x, bins["target"], "o", color=INK, markersize=4, label="Target")
    if discrete:
        ax.set_xticks(x, [percent(p) for p in expit(bins.index)])
    else:
        _odds_axis(ax)
    in_percent(ax.yaxis)
    caption = "Dots far beyond the whiskers show a changed class."
    return chart.titled("The fitted mixture and the target", caption)


def correction(view: Outlook, X: Any = None) -> Chart:
    table, curve = curves.correction(view) if X is None else curves.row_correction(view, X)
    label, caption = f"Corrected, {view.interval_name}", ""
    if "before" in table:  # along the one input
        chart, ax = canvas(str(table.index.name), f"Probability of {view.short}")
        ribbon(ax, table.index, table, label)
        ax.plot(table.index, table["before"], color=ORANGE, linestyle="--", label="Unadapted")
        in_percent(ax.yaxis)
    else:
        chart, ax = canvas(f"Unadapted probability of {view.short}", "Corrected probability")
        (ribbon if curve else whiskers)(ax, table.index, table, label)
        unit_square(ax, "No correction")
        caption = "The interval counts doubt about the prevalence and drift."
    return chart.titled("Probability before and after", caption)


def boundary(decision: Decision) -> Chart:
    view = decision.view
    if decision.rule.cut is None or decision.capacity is not None:
        raise NoSuchPlot("One boundary needs two classes, two actions and the same costs for every row.")
    if curves.is_discrete(view):
        raise NoSuchPlot(
            "The evidence has only a few outcomes, so it has no boundary; use plot.correction()."
        )
    before = float(logit(decision.rule.cut))
    after = threshold.boundary(partial(view.post._corrector().chance, k=view.k), decision.rule.cut)
    after += logit(view.post.problem.source.unadapted[view.k])
    if (grid := curves.feature_grid(view)) is None:
        cuts = [[cut] if abs(cut) < curves.FARTHEST else [] for cut in (before, after)]
        table = curves.class_curves(view, cuts[0] + cuts[1])
        return _on_line(view, table, *cuts)
    log_odds = grid.pop("log_odds")
    grid.index.names = [
        f"Feature {view.short}" if name.isdigit() else plain(name, 40) for name in grid.index.names
    ]
    if grid.index.nlevels == 2:
        grid = grid.assign(before=log_odds - before, after=log_odds - after)
        return _in_plane(view, grid)
    x = grid.index.get_level_values(0)
    middles = (x[1:] + x[:-1]) / 2
    cuts = [middles[np.diff(log_odds >= cut)].tolist() for cut in (before, after)]
    return _on_line(view, grid.set_axis(x), *cuts)


def _on_line(view: Outlook, parts: pd.DataFrame, before: list[float], after: list[float]) -> Chart:
    """`parts` has each class's part of the target, own and rest, along a feature that names its index.

    An index with no name is the unadapted log odds. `before` and `after` are where the action changes.
    """
    chart, ax = canvas(parts.index.name or f"Unadapted probability of {view.short}", "")
    x = parts.index.to_numpy()
    area(ax, x, parts["rest"].to_numpy(), f"Class {view.others}", GREY)
    area(ax, x, parts["own"].to_numpy(), f"Class {view.short}", BLUE)
    top = 1.12 * parts.to_numpy().max()
    ax.vlines(before, 0, top, ORANGE, "--", label="Unadapted boundary")
    ax.vlines(after, 0, top, INK, label="Adapted boundary")
    if len(before) == len(after) == 1:
        arrow = {"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (after[0], 0.95 * top), (before[0], 0.95 * top), arrowprops=arrow)
    ax.set_ylim(0, top)
    if parts.index.name is None:
        _odds_axis(ax)
    return chart.titled(MOVE, "Rows between the lines get a different action after adapting.")


def _in_plane(view: Outlook, grid: pd.DataFrame) -> Chart:
    """`grid` has the densities own and rest, and the margins before and after, indexed by two features."""
    chart, ax = canvas(str(grid.index.names[0]), str(grid.index.names[1]), 3.9)
    x, y = (values.to_numpy() for values in grid.index.levels)
    layers = {column: grid[column].to_numpy().reshape(len(x), len(y)).T for column in grid}
    for column, label, color in (("rest", view.others, GREY), ("own", view.short, BLUE)):
        heights = layers[column].max() * np.array([0.05, 0.3, 0.7])
        ax.contour(x, y, layers[column], heights, colors=color, linewidths=1)
        ax.plot([], color=color, linewidth=1, label=f"Class {label}")
    for column, label, color, line in (("before", "Unadapted", ORANGE, "--"), ("after", "Adapted", INK, "-")):
        if layers[column].min() < 0 < layers[column].max():
            ax.contour(x, y, layers[column], [0], colors=color, linestyles=line, linewidths=1.8)
            ax.plot([], color=color, linestyle=line, label=f"{label} boundary")
    return chart.titled(MOVE, "Rings show where each class lies. Rows between the boundaries change action.")


def calibration(view: Outlook) -> Chart:
    bins = curves.calibration(view, view.sketch)
    chart, ax = canvas(f"Stated probability of {view.short}", "Share that truly is")
    unit_square(ax, "Perfect")
    whiskers(ax, bins["before"], bins, "Unadapted", ORANGE, "-")
    whiskers(ax, bins["after"], bins, "Corrected", BLUE, "-")
    caption = "In labelled rows, reweighted to the target's prevalence."
    return chart.titled("Calibration", caption)


def roc(view: Outlook) -> Chart:
    return roc_chart(curves.roc(view), f"ROC, {view.interval_name}", f"ROC for {view.short}")


def _odds_axis(ax: Axes) -> None:
    """Label an axis of log odds with probabilities."""
    low, high = limits = ax.get_xlim()
    ticks = TICKS[(low <= logit(TICKS)) & (logit(TICKS) <= high)]
    if len(ticks) < 3:
        ticks = np.unique([float(f"{p:.3g}") for p in expit(np.linspace(low, high, 6)[1:-1])])
    ticks = ticks[:: 1 + (len(ticks) > 7)]
    ax.set_xticks(logit(ticks), [level(p) for p in ticks])
    ax.set_xlim(limits)

"""Plots of the evidence: how the classes lie along it, and what the correction does to it.

Tables of estimates have the columns mean, lower and upper. `name` is the class in focus, quoted.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit, logit

from bayesshift.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    area,
    canvas,
    in_percent,
    ribbon,
    unit_square,
    whiskers,
)
from bayesshift.report.words import level, percent

TICKS = np.array([1e-4, 1e-3, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999])
MOVE = "The boundary's move"


def mixture(bins: pd.DataFrame, name: str, others: str, discrete: bool) -> Chart:
    """`bins` has the shares own, rest, target and noise, indexed by the unadapted log odds."""
    chart, ax = canvas(f"Unadapted probability of {name}", "Share of rows")
    x = np.arange(len(bins)) if discrete else bins.index.to_numpy()
    width = 0.6 if discrete else 0.92 * (x[1] - x[0])
    ax.bar(x, bins["own"], width, color=BLUE, alpha=0.75, label=f"Fitted {name}")
    ax.bar(x, bins["rest"], width, bins["own"], color=GREY, alpha=0.45, label=f"Fitted {others}")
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


def correction(table: pd.DataFrame, name: str, interval: str, curve: bool) -> Chart:
    """`table` has the corrected probability, indexed by the unadapted one."""
    chart, ax = canvas(f"Unadapted probability of {name}", "Corrected probability")
    (ribbon if curve else whiskers)(ax, table.index, table, f"Corrected, {interval}")
    unit_square(ax, "No correction")
    caption = "The interval counts doubt about the prevalence and drift."
    return chart.titled("Probability before and after", caption)


def correction_along(table: pd.DataFrame, name: str, interval: str) -> Chart:
    """`table` also has the column before, and is indexed by the one input, which names it."""
    chart, ax = canvas(str(table.index.name), f"Probability of {name}")
    ribbon(ax, table.index, table, f"Corrected, {interval}")
    ax.plot(table.index, table["before"], color=ORANGE, linestyle="--", label="Unadapted")
    in_percent(ax.yaxis)
    return chart.titled("Probability before and after", "")


def boundary(curves: pd.DataFrame, before: list[float], after: list[float], name: str, other: str) -> Chart:
    """`curves` has each class's part of the target, own and rest, along a feature that names its index.

    An index with no name is the unadapted log odds. `before` and `after` are where the action changes.
    """
    chart, ax = canvas(curves.index.name or f"Unadapted probability of {name}", "")
    x = curves.index.to_numpy()
    area(ax, x, curves["rest"].to_numpy(), f"Class {other}", GREY)
    area(ax, x, curves["own"].to_numpy(), f"Class {name}", BLUE)
    top = 1.12 * curves.to_numpy().max()
    ax.vlines(before, 0, top, ORANGE, "--", label="Unadapted boundary")
    ax.vlines(after, 0, top, INK, label="Adapted boundary")
    if len(before) == len(after) == 1:
        arrow = {"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (after[0], 0.95 * top), (before[0], 0.95 * top), arrowprops=arrow)
    ax.set_ylim(0, top)
    if curves.index.name is None:
        _odds_axis(ax)
    return chart.titled(MOVE, "Rows between the lines get a different action after adapting.")


def boundary_in_plane(grid: pd.DataFrame, name: str, other: str) -> Chart:
    """`grid` has the densities own and rest, and the margins before and after, indexed by two features."""
    chart, ax = canvas(str(grid.index.names[0]), str(grid.index.names[1]), 3.9)
    x, y = (values.to_numpy() for values in grid.index.levels)
    layers = {column: grid[column].to_numpy().reshape(len(x), len(y)).T for column in grid}
    for column, label, color in (("rest", other, GREY), ("own", name, BLUE)):
        heights = layers[column].max() * np.array([0.05, 0.3, 0.7])
        ax.contour(x, y, layers[column], heights, colors=color, linewidths=1)
        ax.plot([], color=color, linewidth=1, label=f"Class {label}")
    for column, label, color, line in (("before", "Unadapted", ORANGE, "--"), ("after", "Adapted", INK, "-")):
        if layers[column].min() < 0 < layers[column].max():
            ax.contour(x, y, layers[column], [0], colors=color, linestyles=line, linewidths=1.8)
            ax.plot([], color=color, linestyle=line, label=f"{label} boundary")
    return chart.titled(MOVE, "Rings show where each class lies. Rows between the boundaries change action.")


def calibration(bins: pd.DataFrame, name: str) -> Chart:
    """`bins` has the true share of the class, and the mean probabilities before and after."""
    chart, ax = canvas(f"Stated probability of {name}", "Share that truly is")
    unit_square(ax, "Perfect")
    whiskers(ax, bins["before"], bins, "Unadapted", ORANGE, "-")
    whiskers(ax, bins["after"], bins, "Corrected", BLUE, "-")
    caption = "In labelled rows, reweighted to the target's prevalence."
    return chart.titled("Calibration", caption)


def roc(table: pd.DataFrame, label: str, heading: str) -> Chart:
    """`table` has the true positive rate, indexed by the false positive rate."""
    chart, ax = canvas("False positive rate", "True positive rate")
    ribbon(ax, table.index, table, label)
    unit_square(ax, "Guessing")
    return chart.titled(heading, "Cases found against false alarms, as the threshold falls.")


def _odds_axis(ax: Axes) -> None:
    """Label an axis of log odds with probabilities."""
    low, high = limits = ax.get_xlim()
    ticks = TICKS[(low <= logit(TICKS)) & (logit(TICKS) <= high)]
    if len(ticks) < 3:
        ticks = np.unique([float(f"{p:.3g}") for p in expit(np.linspace(low, high, 6)[1:-1])])
    ticks = ticks[:: 1 + (len(ticks) > 7)]
    ax.set_xticks(logit(ticks), [level(p) for p in ticks])
    ax.set_xlim(limits)

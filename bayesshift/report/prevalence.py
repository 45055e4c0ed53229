"""Plots of the prevalence: its density, and its intervals by class, stratum or period."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesshift.decisions.intervals import band
from bayesshift.decisions.shares import need_strata
from bayesshift.posterior.tree import prior_prevalence
from bayesshift.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    NoSuchPlot,
    canvas,
    in_percent,
    literal,
    ribbon,
)
from bayesshift.report.curves import densities
from bayesshift.report.outlook import Outlook
from bayesshift.words import plain

MOST_NAMED = 30  # rows of a forest; past this their names cannot be read


def density(view: Outlook) -> Chart:
    _need_estimate(view)
    curves, row = densities(view), view.row
    chart, ax = canvas(f"Prevalence of {view.short}", "")
    x, posterior = curves.index.to_numpy(), curves["posterior"]
    ax.plot(x, posterior, color=BLUE, linewidth=2, label="Posterior")
    inside = (row["lower"] <= x) & (x <= row["upper"])
    ax.fill_between(x, posterior, where=inside, color=BLUE, alpha=0.2, linewidth=0, label=view.interval_name)
    ax.plot(x, curves["prior"], color=GREY, linestyle="--", label="Prior")
    if "source" in row:
        ax.axvline(row["source"], color=INK, linestyle=":", label="Source rate")
    if "naive" in row:
        ax.axvline(row["naive"], color=ORANGE, label="Naive count", linewidth=1.3)
    ax.set_ylim(0, 1.1 * max(posterior.max(), curves["prior"].median()))
    in_percent(ax.xaxis)
    return chart.titled("Prior and posterior", "The narrower the peak, the more the data have settled.")


def classes(view: Outlook) -> Chart:
    _need_estimate(view)
    prior = band(prior_prevalence(view.post.problem, view.post.draws), **view.ci).add_prefix("prior_")
    table = view.summary.join(prior.set_axis(view.summary.index))
    shown = table.nlargest(MOST_NAMED, "mean")
    chart, ax = _forest(shown, "Prevalence", view.interval_name)
    places = np.arange(len(shown))
    ax.hlines(
        places, shown["prior_lower"], shown["prior_upper"], "#e3e7ed", linewidth=7, zorder=0, label="Prior"
    )
    if "source" in shown:
        ax.plot(shown["source"], places, "|", color=INK, markersize=9, label="Source rate")
    which = "Each class" if len(shown) == len(table) else f"The {len(shown)} commonest classes"
    return chart.titled("Prevalence by class", f"{which}, before and after the target was seen.")


def forest(view: Outlook) -> Chart:
    chart, ax = _forest(
        view.strata.sort_values("mean", ascending=False), f"Prevalence of {view.short}", view.interval_name
    )
    ax.axvline(view.prevalence[view.k], color=INK, linestyle=":", label="Total")
    return chart.titled("Prevalence by stratum", "Highest first. Small strata are drawn towards the others.")


def time(view: Outlook) -> Chart:
    if not (strata := need_strata(view.post.problem)).ordered:
        raise NoSuchPlot("These strata have no order; adapt with ordered=True, or use plot.forest().")
    table, counted = view.strata, strata.counted
    chart, ax = canvas("", f"Prevalence of {view.short}")
    x = np.arange(len(table))
    ax.plot(
        x, table["naive"], color=ORANGE, linewidth=1 if len(x) < 100 else 0.3, label="Naive count", zorder=0
    )
    if counted is None:
        ribbon(ax, x, table, f"Estimate, {view.interval_name}")
        caption = "Each period's estimate also draws on its neighbours."
    else:
        if counted.any():
            ax.plot(x, table["mean"].where(counted), ".-", color=INK, linewidth=1.2, label="Labelled")
        _bars(ax, x[~counted], table[~counted], view.interval_name)
        caption = "Periods without labels are estimated from their scores and from the labelled ones."
    _name_periods(ax, table.index)
    return chart.titled("Prevalence over time", caption)


def track_record(view: Outlook, table: pd.DataFrame) -> Chart:
    chart, ax = canvas("", f"Prevalence of {view.short}")
    _bars(ax, np.arange(len(table)), table, view.interval_name)
    ax.plot(np.arange(len(table)), table["truth"], "x", color=INK, markersize=6, label="Truth", zorder=4)
    _name_periods(ax, table.index)
    return chart.titled("Estimates beside the truth", "A cross off its bar is a miss.")


def _need_estimate(view: Outlook) -> None:
    if view.post.method == "known":
        raise NoSuchPlot(
            "The prevalence was stated, so it has no distribution; adapt to rows to estimate it."
        )


def _bars(ax: Axes, x: np.ndarray, table: pd.DataFrame, interval: str) -> None:
    ax.vlines(x, table["lower"], table["upper"], BLUE, linewidth=min(150 / (x.max() + 1), 4), alpha=0.45)
    ax.plot(x, table["mean"], "o", color=BLUE, markersize=4, label=f"Estimate, {interval}", zorder=3)


def _name_periods(ax: Axes, periods: pd.Index) -> None:
    names = [plain(period, 16) for period in periods]
    step = -(-len(names) // min(48 // (max(map(len, names)) + 3), 12))
    ax.set_xticks(range(0, len(names), step), [literal(name) for name in names[::step]])
    ax.set_ylim(bottom=0)
    in_percent(ax.yaxis)


def _forest(table: pd.DataFrame, label: str, interval: str) -> tuple[Chart, Axes]:
    places, named = np.arange(len(table)), len(table) <= MOST_NAMED
    height = max(1.4 + 0.19 * len(table), 2.6) if named else 3.6
    chart, ax = canvas(label, "" if named else f"{len(table):,} strata, by rank", height)
    if named:
        ax.hlines(places, table["lower"], table["upper"], BLUE, linewidth=2)
        ax.plot(table["mean"], places, "o", color=BLUE, markersize=5, label=f"Estimate, {interval}", zorder=3)
        ax.set_yticks(places, [literal(plain(name, 18)) for name in table.index])
        ax.tick_params("y", length=0)
        if "naive" in table:
            ax.plot(table["naive"], places, "x", color=ORANGE, markersize=5, label="Naive count")
    else:
        ax.fill_betweenx(
            places, table["lower"], table["upper"], color=BLUE, alpha=0.25, linewidth=0, step="mid"
        )
        ax.plot(table["mean"], places, color=BLUE, linewidth=2, label=f"Estimate, {interval}")
    ax.set_ylim(len(table) - 0.4, -0.6)
    in_percent(ax.xaxis)
    return chart, ax

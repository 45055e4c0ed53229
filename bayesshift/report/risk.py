"""Plots of the expected cost a row."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesshift.report.canvas import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, Chart, canvas, in_percent, ribbon

COST = "Expected cost a row"
COLORS = {"Adapted": BLUE, "Unadapted": ORANGE, "Your threshold": GREEN}


def by_threshold(
    table: pd.DataFrame, marks: dict[str, float], own: float | None, name: str, interval: str
) -> Chart:
    """`table` has the risk's mean, lower and upper, indexed by threshold; `marks` has each rule's threshold.

    Where each row has a threshold of its own, `own` is the risk of that rule.
    """
    chart, ax = canvas(f"Act from this corrected probability of {name}", COST)
    ribbon(ax, table.index, table, f"Cost, {interval}", INK)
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


def by_prevalence(lines: pd.DataFrame, row: pd.Series, name: str, interval: str) -> Chart:
    """`lines` has each policy's risk, indexed by prevalence; `row` is the prevalence's summary."""
    chart, ax = canvas(f"True prevalence of {name}", COST)
    spare = iter([(GREY, "--"), (PURPLE, "--"), (INK, ":")])
    for label in lines:
        color, line = (COLORS[label], "-") if label in COLORS else next(spare)
        ax.plot(
            lines.index, lines[label], line, color=color, linewidth=1.3 + (label == "Adapted"), label=label
        )
    ax.axvspan(row["lower"], row["upper"], color=BLUE, alpha=0.13, linewidth=0, label=interval)
    ax.axvline(row["mean"], color=BLUE, linewidth=0.7)
    values = lines.to_numpy()
    _crop(
        ax, values.min(), values.max(), lines[lines.columns.intersection(list(COLORS))].to_numpy().max() / 2
    )
    ax.margins(x=0)
    in_percent(ax.xaxis)
    caption = "The best policy changes where the lowest lines cross."
    return chart.titled("Cost against prevalence", caption)


def _crop(ax: Axes, low: float, high: float, wanted: float) -> None:
    """Keep a very poor policy from flattening the rest."""
    low = min(low, 0)
    reach = min(high - low, 2.5 * (wanted - low) if wanted > low else high - low) or 1
    ax.set_ylim(low - 0.02 * reach, low + 1.05 * reach)

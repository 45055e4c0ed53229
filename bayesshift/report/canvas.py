"""The figure that every plot returns, and the few strokes that they share."""

import base64
import io
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesshift.errors import InputError
from bayesshift.report.page import Picture
from bayesshift.words import level

BLUE, ORANGE, GREEN, PURPLE, GREY, INK = "#1f62b0", "#d9730d", "#1b8a5a", "#8a4fb0", "#7b8696", "#1c2430"
WIDTH, HEIGHT = 4.7, 3.2  # in inches: so narrow that the text can be read on a phone


LEGEND_LETTERS = 64
_DRAWING = threading.Lock()  # matplotlib's settings are global, so two threads would restore each other's


class NoSuchPlot(InputError):
    """The plot does not apply to this posterior, so a report leaves it out."""


class Chart(Figure):
    """A figure that pyplot does not know of, so it is never shown twice and needs no closing."""

    heading = caption = ""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(file := io.BytesIO(), format="png", dpi=220)
        return file.getvalue(), {"width": round(110 * self.get_figwidth())}

    def titled(self, heading: str, caption: str) -> "Chart":
        """Add a heading, a caption for the report, and a legend of whatever has a label."""
        self.heading, self.caption = heading, caption
        self.axes[0].set_title(literal(heading), loc="left", fontsize=10.5, fontweight="bold", color=INK)
        handles, labels = self.axes[0].get_legend_handles_labels()
        if handles:
            columns = next(
                n
                for n in (3 - (len(labels) == 4), 2, 1)
                if n == 1 or _legend_width(labels, n) <= LEGEND_LETTERS
            )
            style = {"frameon": False, "fontsize": 9, "columnspacing": 1.2, "handlelength": 1.5}
            self.legend(handles, map(literal, labels), loc="outside lower center", ncols=columns, **style)
        return self


def _legend_width(labels: list[str], columns: int) -> int:
    """In letters, counting each handle and its gap as six."""
    return sum(part.max(initial=0) + 6 for part in np.array_split([len(label) for label in labels], columns))


def canvas(x: str, y: str, height: float = HEIGHT) -> tuple[Chart, Axes]:
    """A chart with these axis labels. Without a y label there is no y axis."""
    chart = Chart(figsize=(WIDTH, height), layout="constrained", facecolor="white")
    ax = chart.add_subplot(facecolor="white")
    ax.spines[["top", "right", *([] if y else ["left"])]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(labelsize=9, color=GREY, labelcolor=INK)
    ax.set_xlabel(literal(x), fontsize=9.5, color=INK)
    ax.set_ylabel(literal(y), fontsize=9.5, color=INK)
    if not y:
        ax.set_yticks([])
    return chart, ax


def literal(text: str) -> str:
    """Stop matplotlib from reading dollar signs as mathematics."""
    return text.replace("$", r"\$")


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(lambda share, _: level(round(share, 12)))


def unit_square(ax: Axes, diagonal: str | None = None) -> None:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":", label=diagonal)
    ax.set(xlim=(-0.015, 1.015), ylim=(-0.02, 1.02))
    in_percent(ax.xaxis, ax.yaxis)


def ribbon(ax: Axes, x: Any, table: pd.DataFrame, label: str, color: str = BLUE) -> None:
    """The columns mean, lower and upper as a line in a band."""
    ax.fill_between(x, table["lower"], table["upper"], color=color, alpha=0.2, linewidth=0)
    ax.plot(x, table["mean"], color=color, linewidth=2, label=label)


def whiskers(ax: Axes, x: Any, table: pd.DataFrame, label: str, color: str = BLUE, line: str = "") -> None:
    """The same as points with bars."""
    ax.vlines(x, table["lower"], table["upper"], color=color, alpha=0.45, linewidth=1.5)
    ax.plot(x, table["mean"], f"o{line}", color=color, markersize=4, linewidth=1.2, label=label)


def area(ax: Axes, x: np.ndarray, y: np.ndarray, label: str, color: str) -> None:
    ax.fill_between(x, y, color=color, alpha=0.15, linewidth=0)
    ax.plot(x, y, color=color, linewidth=1.8, label=label)


def roc_chart(table: pd.DataFrame, label: str, heading: str) -> Chart:
    """`table` has the true positive rate, indexed by the false positive rate."""
    chart, ax = canvas("False positive rate", "True positive rate")
    ribbon(ax, table.index, table, label)
    unit_square(ax, "Guessing")
    return chart.titled(heading, "Cases found against false alarms, as the threshold falls.")


def gallery[T](subject: T, *plots: Callable[[T], Chart]) -> list[Picture]:
    """Those of the plots that apply."""
    pictures = []
    for plot in plots:
        with suppress(NoSuchPlot):
            pictures.append(_picture(partial(plot, subject)))
    return pictures


def _picture(draw: Callable[[], Chart]) -> Picture:
    """Draw a chart for a page, which sets its heading, whatever matplotlib style the user has chosen."""
    style: Any = {name: value for name, value in mpl.rcParamsDefault.items() if name != "backend"}
    style |= {"svg.fonttype": "none", "svg.hashsalt": "bayesshift", "font.sans-serif": ["DejaVu Sans"]}
    with _DRAWING, mpl.rc_context(style), warnings.catch_warnings():
        # The browser sets the text, and it has the fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        chart = draw()
        chart.axes[0].set_title("", loc="left")
        chart.savefig(file := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    svg = file.getvalue().replace(b"'DejaVu Sans',", b"system-ui, Helvetica, Arial,")
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", chart.heading, chart.caption
    )

"""The demo: a shift that is cut from a real table and one that really happened, each beside the truth."""

from importlib.resources import files

import numpy as np
import pandas as pd

from bayesshift.cli.answer import with_flags
from bayesshift.cli.wording import as_flags
from bayesshift.errors import InputError
from bayesshift.estimation import estimate
from bayesshift.formulas.costs import Costs
from bayesshift.io.output import check_writable
from bayesshift.io.tables import open_table
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.record import real_costs
from bayesshift.report import tables
from bayesshift.report.page import Grid, Value
from bayesshift.report.terminal import checks, paragraph, sections, table
from bayesshift.words import amounts, percent, printable

REPORT = "bayesshift-demo.html"
OFFER = 50
HIDDEN = 4  # months
COSTS = Costs.binary(false_positive=OFFER, false_negative="customer_value")
CREDIT = (
    "Data: Iranian Churn (2020), UCI Machine Learning Repository, https://doi.org/10.24432/C5JW3Z "
    "(Jafari-Marandi et al.), with columns renamed and duplicates removed."
)


def split(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A random half, and of the other half every churner but only every third customer who stayed."""
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
    source, rest = rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]
    stayed = rest["churned"] == 0
    return source, rest[~stayed | (stayed.cumsum() % 3 == 0)]


def demo(report: str | None) -> str:
    source, target = split(_bundled("telecom_churn.csv"))
    truth, target = target["churned"].to_numpy(), target.drop(columns="churned")
    post = estimate(source, target, label="churned")
    churn, risk = post.summary().loc[1], post.compare(COSTS)
    adapted, unadapted = real_costs(post, COSTS, open_table(target), truth, None).values()
    shares = Grid(
        ["Naive count", Value("bayesshift", "95% interval"), "Truth"],
        [[percent(churn["naive"]), tables.estimate(churn), percent(truth.mean())]],
    )
    real = amounts(adapted, unadapted, unadapted - adapted)
    costs = Grid(
        ["Cost a customer", Value("Estimated", "95% interval"), "Realised"],
        [
            ["adapted rule", tables.cost(risk.loc["adapted"], "risk"), real[0]],
            ["unadapted rule", tables.cost(risk.loc["unadapted"], "risk"), real[1]],
            ["cost of not adapting", tables.cost(risk.loc["unadapted"], "saving"), real[2]],
        ],
    )
    story = (
        f"The demo cuts a shifted target from this table. A random half ({len(source):,} customers, of "
        f"whom {churn['source']:.1%} churned) is the labelled source. The target is {len(target):,} of "
        "the others: every churner, but only every third customer who stayed. Its labels are hidden "
        "until the answer is in."
    )
    offer = (
        f"Who should get a retention offer? Say that a wasted offer costs {OFFER}, and that a missed "
        "churner costs that customer's customer_value."
    )
    return sections(
        *([paragraph(text)] for text in (CREDIT, story, f"Model: {as_flags(post.model)}")),
        ["How many of the target's customers churn?", table(shares, names=0)],
        [paragraph(offer), table(costs)],
        checks(with_flags(post.checks)),
        [_write(post, report or REPORT)],
        *_real_shift(),
        ["Next, with your own files: bayesshift estimate source.csv target.csv --label COLUMN"],
    )


def _real_shift() -> list[list[str]]:
    rows = _bundled("hotel_bookings.csv")
    months = rows["month"].unique()[-HIDDEN:]
    hidden = rows.assign(cancelled=rows["cancelled"].mask(rows["month"].isin(months)))
    found, pure = (
        estimate(hidden, label="cancelled", score="p", time="month", drift=drift).summary(batch=True)
        for drift in (None, 0)
    )
    truth = rows.groupby("month")["cancelled"].mean()
    grid = Grid(
        ["Month", Value("Pure prior shift", "95% interval"), Value("bayesshift", "95% interval"), "Truth"],
        [[m, *(tables.estimate(own.loc[m, 1]) for own in (pure, found)), percent(truth[m])] for m in months],
    )
    story = (
        "A shift that really happened: two hotels' bookings (Antonio, de Almeida and Nunes, 2019, "
        f"https://doi.org/10.1016/j.dib.2018.11.126), with the last {HIDDEN} months' outcomes hidden. From "
        "the earlier months, bayesshift learns how far a move in the scores is to be trusted."
    )
    return [[paragraph(story)], ["How many bookings are cancelled?", table(grid)]]


def _bundled(name: str) -> pd.DataFrame:
    with (files("bayesshift") / "data" / name).open() as file:
        return pd.read_csv(file)


def _write(post: Posterior, path: str) -> str:
    try:
        check_writable(path)
    except InputError as error:
        return paragraph(f"No report was written. {error} Use --report FILE.html.")
    post.report(path, costs=COSTS, title="Churn in a shifted target")
    return f"Wrote {printable(path)}; open it in a browser."

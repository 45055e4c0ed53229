"""The demo: a shifted target cut from a real table, so that the answer can be set beside the truth."""

from importlib.resources import files

import numpy as np
import pandas as pd

from bayesshift.cli import text
from bayesshift.cli.wording import as_flags, printable
from bayesshift.errors import InputError
from bayesshift.estimation import estimate
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.costs import Costs, best_action
from bayesshift.io.output import check_writable
from bayesshift.io.tables import open_table
from bayesshift.posterior.core import Posterior

REPORT = "bayesshift-demo.html"
OFFER = 50
COSTS = Costs.binary(false_positive=OFFER, false_negative="customer_value")
CREDIT = (
    "Data: Iranian Churn (2020), UCI Machine Learning Repository, https://doi.org/10.24432/C5JW3Z "
    "(Jafari-Marandi et al.), with columns renamed and duplicates removed."
)


def split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A random half, and of the other half every churner but only every third customer who stayed."""
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    source, rest = table.iloc[: len(table) // 2], table.iloc[len(table) // 2 :]
    stayed = rest["churned"] == 0
    return source, rest[~stayed | (stayed.cumsum() % 3 == 0)]


def demo(report: str | None) -> str:
    with (files("bayesshift") / "data" / "telecom_churn.csv").open() as file:
        source, target = split(pd.read_csv(file))
    truth, target = target["churned"].to_numpy(), target.drop(columns="churned")
    post = estimate(source, target, label="churned")
    churn = post.summary().loc[1]
    risk, realised = post.compare(COSTS), _realised(post, target, truth)
    amount = text.amounts(risk.loc["adapted", "risk"])

    def cost(name: str, policy: str, column: str, actual: float) -> list[str]:
        row = risk.loc[policy]
        return [name, amount(row[column]), text.span(row, amount, f"{column}_"), amount(actual)]

    sections = [
        text.paragraph(CREDIT),
        text.paragraph(
            f"The demo cuts a shifted target from this table. A random half ({len(source):,} customers, of "
            f"whom {churn['source']:.1%} churned) is the labelled source. The target is {len(target):,} of "
            "the others: every churner, but only every third customer who stayed. Its labels are hidden "
            "until the answer is in."
        ),
        text.paragraph(f"Model: {as_flags(post.model)}"),
        "How many of the target's customers churn?\n"
        + text.table(
            ["naive count", "bayesshift", "95% interval", "truth"],
            [
                [
                    text.percent(churn["naive"]),
                    text.percent(churn["mean"]),
                    text.span(churn),
                    f"{truth.mean():.1%}",
                ]
            ],
            names=0,
        ),
        text.paragraph(
            f"Who should get a retention offer? Say that a wasted offer costs {OFFER}, and that a missed "
            "churner costs that customer's customer_value."
        )
        + "\n"
        + text.table(
            ["cost a customer", "estimated", "95% interval", "realised"],
            [
                cost("adapted rule", "adapted", "risk", realised["adapted"]),
                cost("unadapted rule", "unadapted", "risk", realised["unadapted"]),
                cost(
                    "cost of not adapting", "unadapted", "saving", realised["unadapted"] - realised["adapted"]
                ),
            ],
        ),
        "\n".join(text.checks(post.checks)),
        _write(post, report or REPORT),
        "Next, with your own files: bayesshift estimate source.csv target.csv --label COLUMN",
    ]
    return "\n\n".join(sections)


def _realised(post: Posterior, target: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    """What each rule costs a row, given the hidden labels."""
    costs = COSTS.table(post.classes, 1, {"customer_value": target["customer_value"].to_numpy()})
    scores = post.evidence.scores(post.evidence.read(open_table(target), target))
    beliefs = {
        "adapted": post.predict_proba(target),
        "unadapted": reweight(post.evidence.log_ratio(scores), post.problem.source.unadapted),
    }
    rows = np.arange(len(truth))
    return {name: costs[rows, truth, best_action(p, costs)].mean() for name, p in beliefs.items()}


def _write(post: Posterior, path: str) -> str:
    try:
        check_writable(path)
    except InputError as error:
        return text.paragraph(f"No report was written. {error} Use --report FILE.html.")
    post.report(path, costs=COSTS, title="Churn in a shifted target")
    return f"Wrote {printable(path)}; open it in a browser."

"""The posterior's public tables, worded for a reader. The page and the terminal both show these."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesshift.report.page import Cell, Grid, Strip, Value
from bayesshift.words import amounts, chance, percent, plain, span

BESIDE = {"rows": "Rows", "source": "Source rate", "naive": "Naive count"}


def shares(table: pd.DataFrame, names: list[str], interval: str, *, strips: bool = False) -> Grid:
    """Rows of `summary`: each estimate beside the rates that it corrects. `names` heads the index."""
    top, others = max(table.upper.max(), 1e-12), [column for column in BESIDE if column in table]
    rows: list[list[Any]] = [
        [
            *map(plain, name if len(names) > 1 else [name]),
            *[strip(row, top)] * strips,
            estimate(row),
            *(f"{row[c]:,.0f}" if c == "rows" else percent(row[c]) for c in others),
        ]
        for name, row in zip(table.index, table.to_dict("records"), strict=True)
    ]
    return Grid([*names, *[""] * strips, Value("Prevalence", interval), *(BESIDE[c] for c in others)], rows)


def policies(table: pd.DataFrame, labels: Iterable[str | Value], interval: str, currency: str = "") -> Grid:
    """Rows of `compare`."""
    rows: list[list[Cell]] = []
    for label, (policy, row) in zip(labels, table.iterrows(), strict=True):
        rows.append([label, cost(row, "risk", currency)])
        if saves_nothing(row):
            rows[-1] += ["–" if policy == "adapted" else "0", "–"]
        else:
            rows[-1] += [cost(row, "saving", currency), chance(row.chance_saving)]
    return Grid(
        ["Policy", Value("Cost", interval), Value("Adapting saves", interval), "Chance of a saving"], rows
    )


def measures(rules: Mapping[str | Value, pd.DataFrame], name: str) -> Grid:
    """`performance` under each rule, for the class `name`."""
    meanings = {
        "sensitivity": Value("Sensitivity", f"of cases that are {name}, the share picked"),
        "specificity": Value("Specificity", "of other cases, the share left alone"),
        "precision": Value("Precision", f"of cases picked, the share that are {name}"),
        "auc": Value("AUC", "how well cases are ranked; 50% is guessing"),
    }
    rows: list[list[Any]] = []
    for metric, label in meanings.items():
        found = [table.loc[metric] for table in rules.values()]
        rows.append([label, "" if found[0].isna().any() else strip(found[0], 1), *map(estimate, found)])
    return Grid(["Measure", "", *rules], rows)


def each_test(table: pd.DataFrame, interval: str) -> Grid:
    """Rows of `error_rates`."""
    tests, rates = table.index.unique("test"), table.index.unique("rate")
    rows: list[list[Cell]] = [
        [plain(test), *(estimate(table.loc[test, rate]) for rate in rates)] for test in tests
    ]
    return Grid(["Test", *(Value(plain(rate[0].upper() + rate[1:]), interval) for rate in rates)], rows)


def record(table: pd.DataFrame, unit: str, interval: str, currency: str = "") -> Grid:
    """Past estimates beside the truth, in the columns of `bs.backtest`."""
    grid = Grid([unit.capitalize()], [[plain(name)] for name in table.index])
    if "rows" in table:
        grid = beside(grid, "Rows", map("{:,}".format, table.rows))
    for end in (column.removeprefix("truth") for column in table if column.startswith("truth")):
        found = pd.DataFrame({name: table[name + end] for name in ("mean", "lower", "upper")})
        grid = beside(grid, f"Truth{end.replace('_', ' for ', 1)}", map(percent, table["truth" + end]))
        grid = beside(grid, Value("Estimate", interval), map(estimate, found.to_dict("records")))
        grid = beside(grid, "Held", ("yes" if held else "no" for held in table["covered" + end]))
    if "cost_adapted" in table:
        costs = [
            amounts(*pair, currency=currency) for pair in table[["cost_adapted", "cost_unadapted"]].values
        ]
        grid = beside(grid, "Cost, adapted", (pair[0] for pair in costs))
        grid = beside(grid, "Cost, unadapted", (pair[1] for pair in costs))
    return grid


def real_costs(table: pd.DataFrame, currency: str = "") -> str:
    """What the costs in a `record` add up to, if it has any."""
    if "cost_adapted" not in table:
        return ""
    adapted, unadapted = amounts(table.cost_adapted.mean(), table.cost_unadapted.mean(), currency=currency)
    return f" Adapting would really have cost {adapted} a row, and not adapting {unadapted}."


def beside(grid: Grid, heading: str | Value, cells: Iterable[Cell]) -> Grid:
    """The grid with one more column."""
    rows = [[*row, cell] for row, cell in zip(grid.rows, cells, strict=True)]
    return replace(grid, columns=[*grid.columns, heading], rows=rows)


def strip(row: Any, top: float) -> Strip:
    """A mean and its interval, on a line from 0 to `top`."""
    return Strip(row["mean"] / top, row["lower"] / top, row["upper"] / top)


def estimate(row: Any) -> Value:
    """A proportion's mean and interval."""
    exact = row["upper"] - row["lower"] < 1e-12
    return Value(percent(row["mean"]), "exactly" if exact else span(row["lower"], row["upper"]))


def cost(row: pd.Series, column: str, currency: str = "", times: int = 1) -> Value:
    """The risk or the saving in a row of `compare`, with its interval."""
    values = [times * row[column + end] for end in ("", "_lower", "_upper")]
    mean, lower, upper = amounts(*values, currency=currency)
    return Value(mean, "exactly" if values[1] == values[2] else f"{lower} to {upper}")


def saves_nothing(row: pd.Series) -> bool:
    """Whether a policy costs just what the adapted rule does."""
    return max(abs(row.saving_lower), abs(row.saving_upper)) <= 1e-9 * abs(row.risk)

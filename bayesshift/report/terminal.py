"""An answer's tables, laid out for a terminal. `cli.answer` says what an answer holds."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bayesshift.checks.check import NOTES, Check
from bayesshift.report import tables
from bayesshift.report.page import Cell, Grid, Strip, Value
from bayesshift.words import chance, interval_name, percent, printable, signed, span

WIDTH = 100
MOST_CELLS = 60  # rows of crossed strata; of more, only the margins are printed
_PLAIN = str.maketrans({"“": '"', "”": '"', "−": "-", "–": "-", "…": "..."})  # which every console has
_HEADINGS = {"known": "Stated prevalence", "prior": "Prevalence from the prior alone"}


def render(answer: dict[str, Any]) -> str:
    interval = interval_name(answer["ci_prob"])
    return sections(
        [paragraph(f"Model: {answer['model']}")],
        *(
            part(answer, interval)
            for part in (_prevalence, _margins, _strata, _differences, _mean_grade, _tests)
        ),
        [alert(answer)] if answer["alert"] else [],
        *(part(answer, interval) for part in (_risk, _performance, _next)),
        checks(answer["checks"]),
        (f"Wrote {printable(path)}" for path in answer["files"].values()),
    )


def alert(answer: dict[str, Any]) -> str:
    found, where = answer["alert"], ""
    if answer["strata"] is not None:
        where = f" in period {answer['period']}" if answer["period"] else ", in the highest stratum,"
    return paragraph(
        f"The chance that the prevalence{where} is above {percent(found['above'])} is "
        f"{chance(found['chance'])}."
    )


def backtest(found: pd.DataFrame, ci_prob: float) -> str:
    """The frame of `bs.backtest`, and what it adds up to."""
    held = found.filter(regex="^covered").to_numpy()
    total = f"The interval held the truth {held.sum()} times of {held.size}.{tables.real_costs(found)}"
    return sections(
        [table(tables.record(found, found.index.name, interval_name(ci_prob)))], [paragraph(total)]
    )


def checks(results: Sequence[Check]) -> Iterator[str]:
    """How many checks passed, and each of the others in full."""
    failed, untested, passed = ([c for c in results if c.passed is state] for state in (False, None, True))
    counts = {"failed": len(failed), "untested": len(untested), "passed": len(passed)}
    yield f"Checks: {', '.join(f'{n} {word}' for word, n in counts.items() if n) or 'none'}"
    yield from (paragraph(repr(check), "  ") for check in failed + untested)
    yield from (paragraph(f"Note: {check.message}", "  ") for check in passed if check.name in NOTES)


def sections(*parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, parts)))


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text).translate(_PLAIN),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=2 * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(grid: Grid, names: int = 1) -> str:
    """Align the first `names` columns to the left and the rest to the right. Intervals get their own."""
    laid = Table(box=None, padding=(0, 1, 0, 2), show_header=False)
    columns: list[Sequence[str]] = []
    for heading, *cells in zip(grid.columns, *grid.rows, strict=True):
        if heading:  # strips have none
            text, notes = zip(*map(_words, [heading, *cells]), strict=True)
            columns.append([text[0][0].lower() + text[0][1:], *text[1:]])
            columns += [notes] if notes[0] else []
    for j in range(len(columns)):
        laid.add_column(justify="left" if j < names else "right")
    for row in zip(*columns, strict=True):
        laid.add_row(*map(Text, row))
    lines = Console(width=sys.maxsize).render_lines(laid, pad=False)  # a row is never folded
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def _words(cell: Cell) -> tuple[str, str]:
    assert not isinstance(cell, Strip)
    text, note = (cell.text, cell.note) if isinstance(cell, Value) else (cell, "")
    return printable(text).translate(_PLAIN), note.translate(_PLAIN)


def _prevalence(answer: dict[str, Any], interval: str) -> Iterator[str]:
    grid = tables.shares(answer["prevalence"].dropna(axis=1, how="all"), ["Class"], interval)
    if (batch := answer["batch_prevalence"]) is None:
        yield _HEADINGS[answer["method"]]
    else:
        period, audited, notes = answer["period"], answer["audited_rows"], f"{answer['target_rows']:,} rows"
        notes += f", with {audited:,} audits" if audited else ""
        if answer["strata"] is not None and not period:
            notes += f", the total of {len(answer['strata']) // len(batch):,} strata"
        yield f"Prevalence in {f'period {printable(period)}' if period else 'the target'} ({notes})"
        grid = tables.beside(grid, "In these very rows", map(span, batch.lower, batch.upper))
    yield table(grid)
    if answer["shift"]:
        yield paragraph(answer["shift"])


def _shown(answer: dict[str, Any], found: pd.DataFrame) -> pd.DataFrame:
    """Of two classes, the positive one says it all."""
    if len(answer["prevalence"]) > 2 or answer["positive"] is None:
        return found
    return found[found.index.get_level_values("class").map(str) == answer["positive"]]


def _margins(answer: dict[str, Any], interval: str) -> Iterator[str]:
    for column, found in (answer["margins"] or {}).items():
        yield f"By {printable(column)}"
        yield table(tables.shares(_shown(answer, found), [column, "Class"], interval), names=2)


def _tests(answer: dict[str, Any], interval: str) -> Iterator[str]:
    if answer["error_rates"] is not None:
        yield "Each test"
        yield table(tables.each_test(answer["error_rates"], interval))


def _strata(answer: dict[str, Any], interval: str) -> Iterator[str]:
    if answer["strata"] is None or (answer["margins"] and len(answer["strata"]) > MOST_CELLS):
        return
    found, unit = _shown(answer, answer["strata"]), "period" if answer["period"] else "stratum"
    grid = tables.shares(found, [unit, "Class"], interval)
    if unit == "period":
        grid = tables.beside(grid, "From", ("labels" if known else "model" for known in found.labelled))
    if above := answer["alert"]:
        cells = (chance(above["strata"][name]) * (str(k) == answer["positive"]) for name, k in found.index)
        grid = tables.beside(grid, f"Above {percent(above['above'])}", cells)
    yield f"By {unit}"
    yield table(grid, names=2)


def _mean_grade(answer: dict[str, Any], interval: str) -> Iterator[str]:
    if (found := answer["mean_grade"]) is not None:
        rows: list[list[Cell]] = [
            [str(name), Value(f"{m:.2f}", f"{low:.2f} to {high:.2f}")]
            for name, m, low, high in found.itertuples()
        ]
        yield table(Grid(["Of", Value("Mean grade", interval)], rows))


def _differences(answer: dict[str, Any], interval: str) -> Iterator[str]:
    rows: list[list[Cell]] = [
        [
            f"{pair['a']} - {pair['b']}",
            str(name),
            Value(signed(row["mean"]), f"{signed(row.lower)} to {signed(row.upper)}"),
            chance(row.chance_positive),
        ]
        for pair in answer["differences"] or ()
        for name, row in _shown(answer, pair["difference"]).iterrows()
    ]
    if rows:
        yield "Differences, in percentage points"
        yield table(Grid(["Strata", "Class", Value("Estimate", interval), "Chance above 0"], rows), names=2)


def _risk(answer: dict[str, Any], interval: str) -> Iterator[str]:
    if (found := answer["risk"]) is not None:
        yield paragraph(f"Expected cost a row. {answer['costs']}")
        yield table(tables.policies(found, found.index, interval))
    if answer["threshold"] is not None:
        yield f"The adapted rule acts on scores of {answer['threshold']:.4g} or more."


def _performance(answer: dict[str, Any], interval: str) -> Iterator[str]:
    for rule, found in (answer["performance"] or {}).items():
        yield paragraph(f"How the {rule} rule finds class {answer['positive']} in the target")
        yield table(tables.measures({Value("Estimate", interval): found}, answer["positive"]))


def _next(answer: dict[str, Any], interval: str) -> Iterator[str]:
    if answer["uncertainty"] is not None:
        shares = _shown(answer, answer["uncertainty"]).fillna(0).mean()
        yield f"Where the uncertainty comes from: {', '.join(f'{p:.0%} {of}' for of, p in shares.items())}."
    if answer["forecast"] is not None:
        widths = _shown(answer, answer["forecast"]).map(percent).rename(str).reset_index()
        yield table(
            Grid(["Class", f"Width of the {interval}", "With the further data"], widths.values.tolist())
        )

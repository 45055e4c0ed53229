"""An answer, laid out for reading."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd
from rich.cells import cell_len

from bayesshift.checks.check import NOTES, Check
from bayesshift.cli.wording import as_flags, printable
from bayesshift.report.words import chance

WIDTH = 100
_PLAIN_QUOTES = str.maketrans("“”", '""')  # which every console has
_BESIDE = {"source": "source", "naive": "naive count"}
_HEADINGS = {"known": "Stated prevalence", "prior": "Prevalence from the prior alone"}


def render(answer: dict[str, Any]) -> str:
    level = f"{100 * answer['ci_prob']:g}% interval"
    parts = [_prevalence, _strata, _differences, _alert, _risk, _performance, _next]
    sections = [
        *(part(answer, level) for part in parts),
        checks(Check(**c) for c in answer["checks"]),
        _files(answer["files"]),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _prevalence(answer: dict[str, Any], level: str) -> Iterator[str]:
    yield paragraph(f"Model: {answer['model']}")
    rows, audited, batch = answer["target_rows"], answer["audited_rows"], answer["batch_prevalence"]
    period = answer["period"]
    if rows is None:
        yield f"\n{_HEADINGS[answer['method']]}"
    else:
        notes = [f"{rows:,} rows", *([f"with {audited:,} audits"] if audited else [])]
        notes += [f"the total of {len(answer['strata']):,} strata"] if answer["strata"] and not period else []
        where = f"period {printable(period)}" if period else "the target"
        yield f"\nPrevalence in {where} ({', '.join(notes)})"
    first = next(iter(answer["prevalence"].values()))
    beside = {key: title for key, title in _BESIDE.items() if first.get(key) is not None}
    yield table(
        ["class", "estimate", level, *beside.values(), *(["in these very rows"] if batch else [])],
        (
            [name, percent(row["mean"]), span(row), *(percent(row[key]) for key in beside)]
            + ([span(batch[name])] if batch else [])
            for name, row in answer["prevalence"].items()
        ),
    )
    if answer["shift"]:
        yield paragraph(answer["shift"])


def _shown(answer: dict[str, Any]) -> list[str]:
    """Of two classes, the positive one says it all."""
    classes = list(answer["prevalence"])
    return [answer["positive"]] if len(classes) == 2 and answer["positive"] is not None else classes


def _strata(answer: dict[str, Any], level: str) -> Iterator[str]:
    if answer["strata"]:
        unit, above = "period" if answer["period"] else "stratum", answer["alert"]
        further = ["from"] * (unit == "period") + ([f"above {percent(above['above'])}"] if above else [])
        yield f"By {unit}"
        yield table(
            [unit, "class", "estimate", level, "naive count", "rows", *further],
            (
                [name, label, percent(row["mean"]), span(row), percent(row["naive"]), f"{stratum['rows']:,}"]
                + ["labels" if stratum["labelled"] else "model"] * (unit == "period")
                + ([chance(above["strata"][name])] if above and label == answer["positive"] else [])
                for name, stratum in answer["strata"].items()
                for label in _shown(answer)
                for row in [stratum["prevalence"][label]]
            ),
            names=2,
        )


def _differences(answer: dict[str, Any], level: str) -> Iterator[str]:
    if answer["differences"]:
        yield "Differences, in percentage points"
        yield table(
            ["strata", "class", "estimate", level, "chance above 0"],
            (
                [
                    f"{d['a']} - {d['b']}",
                    label,
                    _points(row["mean"]),
                    span(row, _points),
                    chance(row["chance_positive"]),
                ]
                for d in answer["differences"]
                for label in _shown(answer)
                for row in [d["difference"][label]]
            ),
            names=2,
        )


def _alert(answer: dict[str, Any], level: str) -> Iterator[str]:
    if found := answer["alert"]:
        where = (
            f" in period {answer['period']}"
            if answer["period"]
            else ", in the highest stratum," * bool(answer["strata"])
        )
        yield paragraph(
            f"The chance that the prevalence{where} is above {percent(found['above'])} is "
            f"{chance(found['chance'])}."
        )


def alert(answer: dict[str, Any]) -> str:
    return "".join(_alert(answer, "")) if answer["alert"] and answer["alert"]["raised"] else ""


def backtest(found: pd.DataFrame) -> str:
    """The frame of `bs.backtest`, and what it adds up to."""
    costs = found.filter(like="cost_")
    amount = amounts(costs.mean().max() if costs.size else 1)
    styles: dict[str, Callable[[Any], str]] = {
        "rows": "{:,}".format,
        "covered": {True: "yes", False: "NO"}.__getitem__,
        "cost": amount,
    }
    rows = (
        [str(name), *(styles.get(key.partition("_")[0], percent)(value) for key, value in row.items())]
        for name, row in found.to_dict("index").items()
    )
    held = found.filter(regex="^covered").to_numpy()
    total = f"The interval held the truth {held.sum()} times of {held.size}."
    if costs.size:
        total += " Adapting cost {} a row, and not adapting {}.".format(*map(amount, costs.mean()))
    return f"{table([found.index.name, *map(printable, found.columns)], rows)}\n\n{paragraph(total)}"


def _risk(answer: dict[str, Any], level: str) -> Iterator[str]:
    if not answer["risk"]:
        return
    sizes = [abs(row["risk"]) for row in answer["risk"].values()]
    amount = amounts(max(sizes[0], max(sizes) / 100))  # the adapted rule's, unless that is next to nothing
    yield paragraph(f"Expected cost a row. {answer['costs']}")
    yield table(
        ["policy", "cost", level, "adapted saves", level, "chance that it saves"],
        (
            [name, amount(row["risk"]), span(row, amount, "risk_")]
            + [amount(row["saving"]), span(row, amount, "saving_"), chance(row["chance_saving"])]
            * (name != "adapted")
            for name, row in answer["risk"].items()
        ),
    )
    if answer["threshold"] is not None:
        yield f"The adapted rule acts on scores of {answer['threshold']:.4g} or more."


def _performance(answer: dict[str, Any], level: str) -> Iterator[str]:
    for rule, rates in (answer["performance"] or {}).items():
        yield paragraph(f"How the {rule} rule finds class {answer['positive']} in the target")
        yield table(
            ["measure", "estimate", level],
            ([name, percent(row["mean"]), span(row)] for name, row in rates.items()),
        )


def _next(answer: dict[str, Any], level: str) -> Iterator[str]:
    if answer["uncertainty"]:
        rows = [answer["uncertainty"][label] for label in _shown(answer)]
        shares = (
            f"{sum(row[part] or 0 for row in rows) / len(rows):.0%} {part.replace('_', ' ')}"
            for part in rows[0]
        )
        yield f"Where the uncertainty comes from: {', '.join(shares)}."
    if answer["forecast"]:
        yield table(
            ["class", f"width of the {level}", "with the further data"],
            ([label, *map(percent, answer["forecast"][label].values())] for label in _shown(answer)),
        )


def checks(results: Iterable[Check]) -> Iterator[str]:
    """How many checks passed, and each of the others in full."""
    found: dict[bool | None, list[Check]] = {False: [], None: [], True: []}
    for check in results:
        found[check.passed].append(check)
    counts = zip(map(len, found.values()), ("failed", "untested", "passed"), strict=True)
    yield f"Checks: {', '.join(f'{n} {word}' for n, word in counts if n) or 'none'}"
    for check in found[False] + found[None]:
        yield paragraph(as_flags(repr(check)), "  ")
    yield from (paragraph(as_flags(f"Note: {c.message}"), "  ") for c in found[True] if c.name in NOTES)


def _files(files: dict[str, str]) -> Iterator[str]:
    return (f"Wrote {printable(path)}" for path in files.values())


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text).translate(_PLAIN_QUOTES),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=2 * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(header: list[str], rows: Iterable[list[str]], names: int = 1) -> str:
    """Align cells: the first `names` columns to the left, and the rest to the right. Rows may stop short."""
    cells = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(row[j]) for row in cells if j < len(row)) for j in range(len(header))]

    def pad(j: int, cell: str) -> str:
        space = " " * (widths[j] - cell_len(cell))
        return cell + space if j < names else space + cell

    return "\n".join(f"  {'   '.join(map(pad, range(len(row)), row))}".rstrip() for row in cells)


def percent(share: float | None) -> str:
    """A share, with as many digits as tell it from 0 and from 1.

    Examples
    --------
    >>> [percent(share) for share in (0.25, 0.00123, 0.99987, 0)]
    ['25.0%', '0.12%', '99.987%', '0.0%']
    """
    if share is None:
        return "-"
    margin = min(abs(share), 1 - abs(share))
    return f"{share:.{1 if margin < 1e-9 else max(1, -1 - math.floor(math.log10(margin)))}%}"


def _points(gap: float) -> str:
    return "+" * (gap > 0) + percent(gap).removesuffix("%")


def amounts(typical: float) -> Callable[[float], str]:
    """A format that gives amounts of this size three digits."""
    digits = min(max(2 - math.floor(math.log10(abs(typical) or 1)), 0), 8)
    return lambda value: f"{value:z,.{digits}f}"


def span(row: dict[str, Any], style: Callable[[float], str] = percent, prefix: str = "") -> str:
    return f"{style(row[prefix + 'lower'])} to {style(row[prefix + 'upper'])}"

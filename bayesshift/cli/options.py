"""What can be settled before any long work: options that belong together, paths, and small side tables."""

import os
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.cli import values
from bayesshift.cli.flags import OUTCOMES
from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs
from bayesshift.io.names import find_columns, has_columns
from bayesshift.io.output import check_archive_path, check_report_path, check_table_path, check_writable
from bayesshift.io.tables import Table, numbers, open_table
from bayesshift.problem.target import columns_of, read_strata

NO_STRATA = "--difference compares two strata; name their column with --by."


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user set, so that the library's defaults hold for the rest."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def opened(args: Namespace, path: str, *text: Any) -> Table:
    """Several checks look at the same table, which may be a folder of many files, so it is opened once."""
    tables = vars(args).setdefault("tables", {})
    if (path, text) not in tables:
        tables[path, text] = open_table(path, text=text, encoding=args.encoding)
    return tables[path, text]


def encoding_for(args: Namespace, *paths: str | None) -> str | None:
    """--encoding, if one of these is a text file; it may be meant for a side table alone."""
    return args.encoding if args.encoding and any(opened(args, p).encoding for p in paths if p) else None


def check_outputs(args: Namespace) -> None:
    inputs = [args.source, args.target, args.saved, args.costs, args.population, *(args.counts or ())]
    inputs += args.sheet or ()
    taken: dict[str, str] = {}
    for name, path in given(args, "report", "output", "save", "chart").items():
        if not path:
            raise InputError(f"--{name} is empty; give a file name.")
        check_writable(path, inputs)
        if (first := taken.setdefault(os.path.realpath(Path(path).expanduser()), name)) != name:
            raise InputError(f"--{first} and --{name} are both {path}; give each a file of its own.")
    checks = {"output": check_table_path, "report": check_report_path, "save": check_archive_path}
    for name, path in given(args, *checks).items():
        checks[name](path)
    if args.chart is not None and Path(args.chart).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot tell the format of --chart {args.chart}; name a .png, .svg or .pdf file.")


def is_settled(args: Namespace) -> bool:
    """Whether the prevalence is stated or saved, so that nothing is learnt from TARGET."""
    return args.command == "report" or args.prevalence is not None


def check_effects(args: Namespace, costs: Costs | None) -> None:
    """Refuse options that would do nothing."""
    learns = args.source is not None and not (args.score or args.result or args.features)
    priced = args.capacity is not None or (costs is not None and costs.per_row)
    files = [args.source, args.target, args.costs, args.population, *(args.counts or ())]
    files = [
        path for path in files if path and (Path(path).suffix or Path(path).is_dir()) and "=" not in path
    ]
    strata = args.by is not None or args.time is not None or args.saved is not None
    mistakes = {
        "--encoding is for CSV and JSON Lines files, and there is none here; leave it out.": (
            args.encoding and not encoding_for(args, *files)
        ),
        "--keep names columns for --save; give that too, or leave --keep out.": args.keep and not args.save,
        "--positive-name and --currency are for --report; give that too, or leave them out.": (
            args.positive_name or args.currency
        )
        and not args.report,
        "--alert-chance goes with --alert-above; give that too.": args.alert_chance and not args.alert_above,
        "--output writes the target's rows; give them as TARGET.": args.output and _rows(args) is None,
        "--id names columns for --output; give that too, or leave --id out.": (
            args.id and not (args.output or learns)
        ),
        "The columns to use are named already; leave out --exclude.": args.exclude and not learns,
        "A sheet has its own labels and chances; leave out --chance and --audit.": args.sheet
        and (args.chance or args.audit),
        "--sheet labels the target's rows, and there are none here; give them.": args.sheet
        and (is_settled(args) or _rows(args) is None),
        NO_STRATA: args.difference and not strata,
        "--prevalence is known and --prior is a belief about it; give one.": args.prior and args.prevalence,
        "The prevalence is settled here, so TARGET serves only --output, --capacity and costs in a column; "
        "give one of those, or leave TARGET out.": is_settled(args)
        and args.target
        and not (args.output or priced),
    }
    for message, made in mistakes.items():
        if made:
            raise InputError(message)


def check_columns(args: Namespace, costs: Costs | None) -> None:
    """Look now for the columns that are read only after the prevalence is known."""
    rows, priced = _rows(args), costs.columns if costs else []
    if args.keep:
        find_columns(opened(args, args.source), args.keep)
    if priced and args.source is not None and args.output is None:
        source = opened(args, args.source)
        if rows is None or has_columns(source, priced):
            find_columns(source, priced)
            priced = []
    if priced and rows is None:
        raise InputError(
            f"The cost {priced[0]!r} is no number, and there is no TARGET with such a column; give either."
        )
    if rows is not None and (args.id or priced):
        find_columns(opened(args, rows), [*(args.id or ()), *priced])


def _rows(args: Namespace) -> str | None:
    """The file that holds the target's rows."""
    return args.target or (None if is_settled(args) else args.source)


def read_costs(args: Namespace) -> Costs | None:
    outcomes = given(args, *OUTCOMES)
    if args.costs is not None:
        if outcomes:
            raise InputError("--costs holds every cost; leave out --false-positive and the like.")
        layout = "the true classes first, then a column of costs for each action"
        return Costs(read_named_rows(args, args.costs, layout))
    if not outcomes:
        if args.capacity is not None:
            raise InputError(
                "--capacity needs costs; give --false-positive and --false-negative, or --costs."
            )
        return None
    if not {"false_positive", "false_negative"} <= outcomes.keys():
        raise InputError("Costs need both --false-positive and --false-negative; give the two.")
    return Costs.binary(**outcomes)


def read_population(args: Namespace) -> dict[str, float] | pd.DataFrame | None:
    if (text := args.population) is None:
        return None
    if "=" in text and not Path(text).exists():
        try:
            return values.by_name(text)
        except ArgumentTypeError as error:
            raise InputError(f"--population: {error}.") from None
    if isinstance(args.by, tuple):
        return opened(args, text, *args.by).frame()
    layout = "two columns, the stratum and its size"
    table = read_named_rows(args, text, layout)
    if table.shape[1] > 1:
        raise InputError(f"{text} has {table.shape[1] + 1} columns; give it {layout}.")
    return table.iloc[:, 0].to_dict()


def read_named_rows(args: Namespace, path: str, layout: str) -> pd.DataFrame:
    """A small table of numbers whose first column names the rows."""
    first, *others = opened(args, path).columns
    if not others:
        raise InputError(f"{path} has one column; give it {layout}.")
    return read_columns(args, path, first, others)


def read_columns(
    args: Namespace, path: str, names: Any, columns: list[str], repeats: bool = False
) -> pd.DataFrame:
    """Columns of numbers, indexed by any column `names`, in which no name `repeats` unless it may."""
    table = opened(args, path, *(keys := columns_of(names)))
    frame = table.frame([*keys, *columns])
    if not len(frame):
        raise InputError(f"{path} has no rows; give at least one.")
    levels = [read_strata(table, frame, key) for key in frame.columns[: len(keys)]] or [np.arange(len(frame))]
    index = pd.MultiIndex.from_arrays(levels) if levels[1:] else pd.Index(levels[0])
    if index.has_duplicates and not repeats:
        row = index.duplicated().argmax()
        raise InputError(
            f"{table.place(frame.index[row])}: {index[row]!r} has a row already; give it only one."
        )
    return pd.DataFrame(numbers(table, frame, columns), index, columns)

"""`bayesshift counts`: two numbers, or a table with a row for each stratum."""

from argparse import ArgumentTypeError, Namespace
from typing import Any

from bayesshift.cli import values
from bayesshift.cli.options import given, opened, read_columns, read_population
from bayesshift.errors import InputError
from bayesshift.io.names import has_columns


def read_counts(args: Namespace) -> dict[str, Any]:
    """The arguments of `true_prevalence` that describe the sample."""
    if len(args.counts) == 1 and args.by is not None:
        return _by_stratum(args.counts[0], args)
    if len(args.counts) != 2:
        raise InputError(
            "Give two counts, as in `bayesshift counts 50 3330`, or a table and its strata's column as --by."
        )
    if extra := given(args, "by", "positives", "total", "population", "ordered"):
        raise InputError(f"--{next(iter(extra))} is for a table of counts; give that FILE, or leave it out.")
    try:
        positives, total = map(values.whole, args.counts)
    except ArgumentTypeError as error:
        raise InputError(f"The count {error}.") from None
    return {"positives": positives, "total": total, "audits": args.audits}


def _by_stratum(path: str, args: Namespace) -> dict[str, Any]:
    columns = {"positives": args.positives or "positives", "total": args.total or "total"}
    if args.population is not None and has_columns(opened(args, path), [args.population]):
        columns["population"] = args.population
    audits = [] if args.audits is None else args.audits.split("/")
    if len(audits) not in (0, 2):
        raise InputError(f"With a table, --audits {args.audits} must name two columns, as POSITIVE/AUDITED.")
    names = [*columns.values(), *audits]
    table = read_columns(args, path, args.by, list(dict.fromkeys(names))).convert_dtypes()
    sample = {role: table[name].rename_axis(args.by) for role, name in columns.items()}
    if audits:
        sample["audits"] = {name: tuple(row) for name, row in table[audits].iterrows() if row.any()}
    return sample if "population" in sample else sample | {"population": read_population(args)}

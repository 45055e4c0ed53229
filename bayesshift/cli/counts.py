"""`bayesshift counts`: two numbers, or a table with a row for each stratum."""

from argparse import ArgumentTypeError, Namespace
from typing import Any

from bayesshift.cli import values
from bayesshift.cli.options import given, opened, read_columns, read_population
from bayesshift.errors import InputError
from bayesshift.io.names import has_columns
from bayesshift.problem.target import columns_of


def read_counts(args: Namespace) -> dict[str, Any]:
    """The arguments of `true_prevalence` that describe the sample."""
    if len(args.counts) == 1 and (args.by is not None or args.pool_size is not None):
        return _by_stratum(args.counts[0], args)
    if len(args.counts) != 2:
        raise InputError(
            "Give two counts, as in `bayesshift counts 50 3330`, or a table and its strata's column as --by."
        )
    if extra := given(args, "by", "positives", "total", "population", "ordered"):
        raise InputError(f"--{next(iter(extra))} is for a table of counts; give that FILE, or leave it out.")
    try:
        lists = [[*map(values.number, text.split(","))] for text in (*args.counts, args.pool_size or "1")]
    except ArgumentTypeError as error:
        raise InputError(f"The count {error}.") from None
    if args.pool_size is None and "," in "".join(args.counts):
        raise InputError("The counts have commas; write digits only, or for mixed pools give --pool-size.")
    positives, total, size = ([int(n) if n.is_integer() else n for n in own] for own in lists)
    return {
        "positives": positives,
        "total": total,
        "pool_size": args.pool_size and size,
        "audits": args.audits,
    }


def _by_stratum(path: str, args: Namespace) -> dict[str, Any]:
    columns = {"positives": args.positives or "positives", "total": args.total or "total"}
    own = given(args, "pool_size", *("population", "sensitivity", "specificity") * bool(args.by))
    columns |= {role: name for role, name in own.items() if has_columns(opened(args, path), [name])}
    if args.pool_size is not None and "pool_size" not in columns and not args.pool_size.isdecimal():
        raise InputError(
            f"--pool-size {args.pool_size} is no whole number and no column of {path}; give either."
        )
    audits = [] if args.audits is None else args.audits.split("/")
    if len(audits) not in (0, 2):
        raise InputError(f"With a table, --audits {args.audits} must name two columns, as POSITIVE/AUDITED.")
    rates = [columns[role] for role in ("sensitivity", "specificity") if role in columns]
    names = [name for name in dict.fromkeys([*columns.values(), *audits]) if name not in rates]
    table = read_columns(args, path, args.by, names, repeats="pool_size" in columns).convert_dtypes()
    levels = [*range(table.index.nlevels)]
    for name in rates:
        table[name] = opened(args, path, name).frame([name]).to_numpy()[:, 0]
    sample = {role: table[name].rename_axis(columns_of(args.by) or None) for role, name in columns.items()}
    for role in {
        "population",
        "sensitivity",
        "specificity",
    } & sample.keys():  # a stratum may have several rows
        if (rows := sample[role].groupby(level=levels, sort=False)).nunique(dropna=False).max() > 1:
            raise InputError(f"The column {columns[role]!r} differs within a stratum; give each one value.")
        sample[role] = rows.first()
    if args.pool_size is not None:
        sample.setdefault("pool_size", args.pool_size.isdecimal() and int(args.pool_size))
    if audits and not args.by:
        sample["audits"] = tuple(table[audits].sum())
    elif audits:
        known = table[audits].groupby(level=levels, sort=False).sum()
        sample["audits"] = known[known.any(axis=1)].apply(tuple, axis=1).rename_axis(columns_of(args.by))
    return sample if "population" in sample else sample | {"population": read_population(args)}

"""What each command does. The names of `bs` load on first use, so each imports only what it needs."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import bayesshift as bs
from bayesshift.checks.check import encoding_note
from bayesshift.cli import sheets
from bayesshift.cli.answer import describe, with_flags
from bayesshift.cli.counts import read_counts
from bayesshift.cli.options import (
    NO_STRATA,
    check_columns,
    check_effects,
    check_outputs,
    encoding_for,
    given,
    is_settled,
    opened,
    read_costs,
    read_population,
)
from bayesshift.cli.parser import SAMPLING, SOURCE, TARGET
from bayesshift.cli.wording import as_flags
from bayesshift.decisions.shares import strata_of
from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs
from bayesshift.io.names import has_columns, name_key, read_labels
from bayesshift.io.output import atomic
from bayesshift.io.roles import by_columns
from bayesshift.io.tables import Table
from bayesshift.posterior.core import Posterior
from bayesshift.problem.prior import Prior
from bayesshift.report import terminal
from bayesshift.report.as_json import as_json
from bayesshift.report.page import Grid
from bayesshift.words import percent, printable


def run(args: Namespace) -> tuple[str, list[str], str]:
    """Do a command's work. Returns what to print, the names of the checks that failed, and any alert."""
    check_outputs(args)
    if args.command == "demo":
        from bayesshift.cli.demo import demo

        return demo(args.report), [], ""
    costs = read_costs(args)
    check_effects(args, costs)
    check_columns(args, costs)
    if args.command == "fit":
        return _fit(args), [], ""
    if args.command == "pick":
        return _pick(args), [], ""
    if args.command == "backtest":
        return _backtest(args, costs), [], ""
    commands = {
        "estimate": _estimate,
        "adapt": _adapt,
        "report": _report,
        "counts": _counts,
        "latent": _latent,
    }
    post = commands[args.command](args)
    rules = given(args, "threshold", "capacity") if costs else {}
    needs_rows = costs and (costs.per_row or (args.capacity is not None and not post.problem.summary))
    if needs_rows and is_settled(args):
        rules["X"] = args.target and _target_rows(args)
    answer = describe(post, costs, rules, args) | {"files": _write(post, costs, rules, args)}
    failed = [check.name for check in post.checks if check.passed is False]
    alert = terminal.alert(answer) if answer["alert"] and answer["alert"]["raised"] else ""
    return as_json(answer) if args.json else terminal.render(answer), failed, alert


def _source(args: Namespace) -> dict[str, Any]:
    # Excluded columns are also read exactly as they are written, which IDs need.
    evidence = {*map(name_key, [*(args.score or ()), *(args.result or ()), *(args.features or ())])}
    ids = [name for name in args.id or () if name_key(name) not in evidence]
    if ids and is_settled(args):
        source = opened(args, args.source)
        ids = [name for name in ids if has_columns(source, [name])]
    return given(args, *SOURCE.split()) | _prior(args) | {"exclude": [*(args.exclude or ()), *ids]}


def _prior(args: Namespace) -> dict[str, Any]:
    return {} if args.prior is None else {"prior": Prior(target_prevalence=args.prior)}


def _target(args: Namespace) -> dict[str, Any]:
    return given(args, *TARGET.split()) | {"population": read_population(args)}


def _estimate(args: Namespace) -> Posterior:
    return _estimated(args)[0]


def _estimated(args: Namespace) -> tuple[Posterior, Any]:
    """Also the table of the target's rows, with any sheets' labels in it."""
    tables: list[Any] = [args.source, None if is_settled(args) else args.target]
    options: dict[str, Any] = _source(args) | _target(args) | {"encoding": encoding_for(args, *tables)}
    own = int(tables[1] is not None)
    if args.sheet:
        label = args.labels or args.label
        tables[own] = sheets.with_labels(args, tables[own], label, *_text(args))
        options |= {"audit": "score", "chance": sheets.CHANCE} | ({"labels": label} if own else {})
    return bs.estimate(*tables, **options), tables[own]


def _text(args: Namespace) -> list[str]:
    named = given(args, "by", "time", "groups", "cluster").values()
    return [*filter(None, named), *(args.result or ()), *(args.exclude or ()), *(args.id or ())]


def _pick(args: Namespace) -> str:
    if (args.rows is None) == (args.width is None):
        raise InputError("Say how many rows to pick, with --rows or with --width.")
    if Path(args.output).expanduser().exists():
        raise InputError(
            f"Will not write {args.output}: it exists, and may hold labels. Choose another name."
        )
    goal = "total" if args.goal is None else args.goal[0] if len(args.goal) == 1 else args.goal
    if args.width and goal != "total":
        raise InputError("--width is about the total; give --rows with this --goal.")
    label, n = args.labels or args.label, args.rows
    rows = opened(args, args.target or args.source, label, *_text(args))
    labelled = has_columns(rows, [label]) and (read_labels(rows.frame([label]).iloc[:, 0])[1] >= 0).any()
    if args.target or args.sheet or labelled:
        post, with_sheets = _estimated(args)
        rows = with_sheets if args.sheet else rows
        if n is None and not (n := post.audits_needed(args.width)):
            return "The interval is that narrow already, so no sheet was written."
        picked = post.pick_audits(rows, n, goal=goal, **given(args, "seed"))
    elif n is None:
        raise InputError("--width needs some labels to go by; start with --rows 30.")
    else:
        picked = bs.pick_audits(rows, n, goal=goal, **given(args, "score", "result", "by", "cluster", "seed"))
    sheets.write_sheet(picked, label, args.output)
    return terminal.paragraph(
        f"Wrote {n:,} rows to {args.output}. Fill in its column {label!r}, then give it to "
        "`bayesshift estimate` with --sheet."
    )


def _fit(args: Namespace) -> str:
    model = bs.fit(args.source, **_source(args), encoding=args.encoding)
    model.save(args.save, **given(args, "keep"))
    source = model.fit_.source
    rows = [[str(name), percent(p)] for name, p in zip(source.classes, source.prevalence, strict=True)]
    return terminal.sections(
        [terminal.paragraph(f"Model: {as_flags(model.fit_.description)}")],
        [terminal.table(Grid(["Class", "Source rate"], rows))],
        terminal.checks(with_flags(model.fit_.checks)) if model.fit_.checks else [],
        [f"Wrote {printable(args.save)}"],
    )


def _backtest(args: Namespace, costs: Costs | None) -> str:
    options = _source(args) | given(args, "drift", "draws", "seed", "ci_prob", "encoding")
    found = bs.backtest(args.source, costs=costs, **options)
    return as_json(found) if args.json else terminal.backtest(found, args.ci_prob)


def _adapt(args: Namespace) -> Posterior:
    if args.target is None and args.prevalence is None and args.prior is None:
        raise InputError("There is nothing to adapt to; give TARGET, --prevalence or --prior.")
    options, model = _target(args) | given(args, "weights", "time", "cluster", "confirm"), bs.load(args.saved)
    if isinstance(model, Posterior):
        raise InputError(
            f"{args.saved} holds a posterior; show it with `bayesshift report`, or save a model with "
            "`bayesshift fit`."
        )
    if args.difference and args.by is None and model.fit_.source.calendar is None:
        raise InputError(NO_STRATA)
    if args.prior is not None:
        model.prior = replace(model.prior, target_prevalence=args.prior)
    if args.target is None or is_settled(args):
        return model.adapt(**options)
    text = *model._text_columns(args.target), *model.fit_.source.time_columns
    if not args.sheet:
        return model.adapt(_target_rows(args, *text), **options)
    if (label := args.labels or model.fit_.source.label) is None:
        raise InputError("Say which of the sheet's columns holds the labels, with --labels.")
    options |= {"labels": label, "audit": "score", "chance": sheets.CHANCE}
    return model.adapt(sheets.with_labels(args, args.target, label, *text, *_text(args)), **options)


def _target_rows(args: Namespace, *text: Any) -> Table:
    return opened(
        args,
        args.target,
        *text,
        *(args.id or ()),
        *by_columns(args.by),
        *given(args, "time", "labels").values(),
    )


def _report(args: Namespace) -> Posterior:
    post = bs.load(args.saved)
    if not isinstance(post, Posterior):
        raise InputError(f"{args.saved} holds a model; use it with `bayesshift adapt`.")
    return post


def _counts(args: Namespace) -> Posterior:
    options = given(args, "sensitivity", "specificity", "study_sd", *SAMPLING.split())
    post = bs.true_prevalence(**options | read_counts(args), **_prior(args))
    note = encoding_note("table", opened(args, args.counts[0]).encoding) if args.by else ()
    return replace(post, model_checks=post.model_checks + note)


def _latent(args: Namespace) -> Posterior:
    rates: dict[str, Any] = {}
    for name, texts in given(args, "sensitivity", "specificity").items():
        rates[name] = {column: rate for column, _, rate in (text.rpartition("=") for text in texts)}
        if "" in rates[name] or len(rates[name]) < len(texts):
            raise InputError(f"--{name} must name each test once, as in --{name} serology=0.8..0.95.")
    table, ids = _target_rows(args), [*map(name_key, args.id or ())]
    options = given(args, "labels", "by", "positive", "draws", "seed", "sampler")
    tests = args.tests or [name for name in table.columns if name_key(name) not in ids]
    model = bs.LatentClassModel(**rates, independent=args.independent, **_prior(args))
    return model.adapt(table, tests=tests, counts=args.count, population=read_population(args), **options)


def _write(post: Posterior, costs: Costs | None, rules: dict[str, Any], args: Namespace) -> dict[str, str]:
    ci = given(args, "ci_prob", "ci_kind")
    if args.output is not None:
        acting = given(args, "capacity", "positive") if costs else {}
        strata = post.problem.strata
        names = [
            strata and strata.column,
            *(strata.crossed if strata else ()),
            *post.problem.source.time_columns,
        ]
        kept = None if post.problem.periods else post.inputs.target  # else it is one period of several
        post.write(
            kept or opened(args, args.target or args.source, *filter(None, names), *(args.id or ())),
            args.output,
            costs=costs,
            ids=args.id or (),
            **acting,
            **ci,
        )
    if args.save is not None:
        post.save(args.save, **given(args, "keep"))
    if args.report is not None:
        post.report(
            args.report, costs=costs, **given(args, "positive", "positive_name", "currency"), **rules, **ci
        )
    if args.chart is not None:
        strata, plots = strata_of(post.problem), post.plot
        plot = plots.prevalence if strata is None else plots.time if strata.ordered else plots.forest
        with atomic(args.chart) as temporary:
            plot(**given(args, "positive", "ci_prob")).savefig(
                temporary, format=Path(args.chart).suffix[1:].lower(), dpi=200
            )
    return given(args, "output", "save", "report", "chart")

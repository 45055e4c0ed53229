"""What each command does. Each imports only the models that it needs."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesshift.checks.check import encoding_note
from bayesshift.cli import text
from bayesshift.cli.answer import describe
from bayesshift.cli.counts import read_counts
from bayesshift.cli.options import (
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
from bayesshift.cli.wording import as_flags, printable
from bayesshift.decisions.shares import strata_of
from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs
from bayesshift.io.names import has_columns, name_key
from bayesshift.io.output import atomic
from bayesshift.io.tables import Table
from bayesshift.posterior.core import Posterior
from bayesshift.problem.prior import Prior

SOURCE = (
    "label",
    "score",
    "result",
    "model",
    "features",
    "positive",
    "groups",
    "time",
    "weights",
    "trained_prevalence",
    "confirm",
)
SAMPLING = ("ordered", "drift", "draws", "seed")
TARGET = ("labels", "audit", "by", "prevalence", "method", "sampler", *SAMPLING)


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
    if args.command == "backtest":
        return _backtest(args, costs), [], ""
    post = {"estimate": _estimate, "adapt": _adapt, "report": _report, "counts": _counts}[args.command](args)
    rules = given(args, "threshold", "capacity") if costs else {}
    if (
        costs
        and is_settled(args)
        and (costs.per_row or (args.capacity is not None and not post.problem.summary))
    ):
        rules["X"] = args.target and _target_rows(args)
    answer = describe(post, costs, rules, args) | {"files": _write(post, costs, rules, args)}
    shown = json.dumps(answer, indent=2, allow_nan=False) if args.json else text.render(answer)
    return shown, [check.name for check in post.checks if check.passed is False], text.alert(answer)


def _source(args: Namespace) -> dict[str, Any]:
    # Excluded columns are also read exactly as they are written, which IDs need.
    evidence = {*map(name_key, [*(args.score or ()), *(args.result or ()), *(args.features or ())])}
    ids = [name for name in args.id or () if name_key(name) not in evidence]
    if ids and is_settled(args):
        source = opened(args, args.source)
        ids = [name for name in ids if has_columns(source, [name])]
    return given(args, *SOURCE) | _prior(args) | {"exclude": [*(args.exclude or ()), *ids]}


def _prior(args: Namespace) -> dict[str, Any]:
    return {} if args.prior is None else {"prior": Prior(target_prevalence=args.prior)}


def _target(args: Namespace) -> dict[str, Any]:
    return given(args, *TARGET) | {"population": read_population(args)}


def _estimate(args: Namespace) -> Posterior:
    from bayesshift.estimation import estimate

    target = None if is_settled(args) else args.target
    encoding = encoding_for(args, args.source, target)
    return estimate(args.source, target, **_source(args), **_target(args), encoding=encoding)


def _fit(args: Namespace) -> str:
    from bayesshift.estimation import fit

    model = fit(args.source, **_source(args), encoding=args.encoding)
    model.save(args.save, **given(args, "keep"))
    source = model.fit_.source
    shares = ([str(name), text.percent(p)] for name, p in zip(source.classes, source.prevalence, strict=True))
    sections = [
        text.paragraph(f"Model: {as_flags(model.fit_.description)}"),
        text.table(["class", "source"], shares),
        "\n".join(text.checks(model.fit_.checks)) if model.fit_.checks else "",
        f"Wrote {printable(args.save)}",
    ]
    return "\n\n".join(filter(None, sections))


def _backtest(args: Namespace, costs: Costs | None) -> str:
    from bayesshift.backtesting import backtest

    options = _source(args) | given(args, "drift", "draws", "seed", "ci_prob", "encoding")
    found = backtest(args.source, costs=costs, **options)
    if args.json:
        return json.dumps({str(name): row for name, row in found.to_dict("index").items()}, indent=2)
    return text.backtest(found)


def _load(path: str) -> Any:
    from bayesshift.saving.loading import load

    return load(path)


def _adapt(args: Namespace) -> Posterior:
    if args.target is None and args.prevalence is None and args.prior is None:
        raise InputError("There is nothing to adapt to; give TARGET, --prevalence or --prior.")
    options, model = _target(args) | given(args, "weights", "time", "confirm"), _load(args.saved)
    if isinstance(model, Posterior):
        raise InputError(
            f"{args.saved} holds a posterior; show it with `bayesshift report`, or save a model with "
            "`bayesshift fit`."
        )
    if args.prior is not None:
        model.prior = replace(model.prior, target_prevalence=args.prior)
    if args.target is None or is_settled(args):
        return model.adapt(**options)
    return model.adapt(
        _target_rows(args, *model._text_columns(args.target), *model.fit_.source.time_columns), **options
    )


def _target_rows(args: Namespace, *text: Any) -> Table:
    return opened(args, args.target, *text, *(args.id or ()), *given(args, "by", "time", "labels").values())


def _report(args: Namespace) -> Posterior:
    post = _load(args.saved)
    if not isinstance(post, Posterior):
        raise InputError(f"{args.saved} holds a model; use it with `bayesshift adapt`.")
    return post


def _counts(args: Namespace) -> Posterior:
    from bayesshift.models.counts import true_prevalence

    options = given(args, "sensitivity", "specificity", *SAMPLING)
    post = true_prevalence(**read_counts(args), **options, **_prior(args))
    note = encoding_note("table", opened(args, args.counts[0]).encoding) if args.by else ()
    return replace(post, model_checks=post.model_checks + note)


def _write(post: Posterior, costs: Costs | None, rules: dict[str, Any], args: Namespace) -> dict[str, str]:
    ci = given(args, "ci_prob", "ci_kind")
    if args.output is not None:
        acting = given(args, "capacity", "positive") if costs else {}
        names = [post.problem.strata and post.problem.strata.column, *post.problem.source.time_columns]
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

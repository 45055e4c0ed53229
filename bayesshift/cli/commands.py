"""What each command does. Each imports only the models that it needs."""

import json
from argparse import Namespace
from dataclasses import replace
from typing import Any

from bayesshift.cli import text
from bayesshift.cli.answer import describe
from bayesshift.cli.counts import read_counts
from bayesshift.cli.options import check_outputs, given, read_costs, read_population
from bayesshift.cli.wording import as_flags, printable
from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs
from bayesshift.inference.prior import Prior
from bayesshift.io.names import find_columns
from bayesshift.io.tables import open_table
from bayesshift.posterior.core import Posterior

SOURCE = (
    "label",
    "score",
    "result",
    "model",
    "features",
    "positive",
    "groups",
    "weights",
    "trained_prevalence",
)
SAMPLING = ("ordered", "drift", "draws", "seed")
TARGET = ("labels", "audit", "by", "prevalence", "method", *SAMPLING)


def run(args: Namespace) -> tuple[str, list[str]]:
    """Do a command's work. Returns what to print, and the names of the checks that failed."""
    check_outputs(args)
    if args.command == "demo":
        from bayesshift.cli.demo import demo

        return demo(args.report), []
    if args.command == "fit":
        return _fit(args), []
    costs = read_costs(args)
    _check_effects(args, costs)
    post = {"estimate": _estimate, "adapt": _adapt, "report": _report, "counts": _counts}[args.command](args)
    if args.target is not None and post.rows.target is None:
        post = replace(post, rows=replace(post.rows, target=open_table(args.target)))
    answer = describe(post, costs, args) | {"files": _write(post, costs, args)}
    shown = json.dumps(answer, indent=2, allow_nan=False) if args.json else text.render(answer)
    return shown, [check.name for check in post.checks if check.passed is False]


def _check_effects(args: Namespace, costs: Costs | None) -> None:
    """Refuse options that would do nothing, and columns that --output would miss only at the end."""
    rows = args.target or (args.source if args.prevalence is None else None)
    if args.output is not None and rows is None:
        raise InputError("--output writes the target's rows; give them as TARGET.")
    if args.id and args.output is None and not _learns(args):
        raise InputError("--id names columns for --output; give that too, or leave --id out.")
    if args.id and rows is not None:
        find_columns(open_table(rows), args.id)
    unread = args.command == "report" or args.prevalence is not None
    if unread and args.target is not None and args.output is None and not _prices_rows(args, costs):
        raise InputError(
            "The prevalence is settled here, so TARGET serves only --output, --capacity and costs in a "
            "column; give one of those, or leave TARGET out."
        )
    if args.difference and args.by is None and args.command != "report":
        raise InputError("--difference compares two strata; name their column with --by.")


def _learns(args: Namespace) -> bool:
    """Whether a model will learn from every column that is not ruled out."""
    return args.source is not None and not (args.score or args.result or args.features)


def _prices_rows(args: Namespace, costs: Costs | None) -> bool:
    return costs is not None and (costs.per_row or args.capacity is not None)


def _source(args: Namespace) -> dict[str, Any]:
    exclude = [*(args.exclude or ()), *((args.id or ()) if _learns(args) else ())]
    return given(args, *SOURCE) | _prior(args) | {"exclude": exclude}


def _prior(args: Namespace) -> dict[str, Prior]:
    return {} if args.prior is None else {"prior": Prior(target_prevalence=args.prior)}


def _target(args: Namespace) -> dict[str, Any]:
    if args.prior is not None and args.prevalence is not None:
        raise InputError("--prevalence is known and --prior is a belief about it; give one.")
    return given(args, *TARGET) | {"population": read_population(args.population)}


def _estimate(args: Namespace) -> Posterior:
    from bayesshift.estimation import estimate

    return estimate(
        args.source, args.target if args.prevalence is None else None, **_source(args), **_target(args)
    )


def _fit(args: Namespace) -> str:
    from bayesshift.estimation import fit

    model = fit(args.source, **_source(args))
    model.save(args.save)
    source = model.fit_.source
    shares = ([str(name), text.percent(p)] for name, p in zip(source.classes, source.prevalence, strict=True))
    sections = [
        text.paragraph(f"Model: {as_flags(model.fit_.description)}"),
        text.table(["class", "source"], shares),
        "\n".join(text.checks(model.fit_.checks)) if model.fit_.checks else "",
        f"Wrote {printable(args.save)}",
    ]
    return "\n\n".join(filter(None, sections))


def _adapt(args: Namespace) -> Posterior:
    from bayesshift.loading import load

    if args.target is None and args.prevalence is None and args.prior is None:
        raise InputError("There is nothing to adapt to; give TARGET, --prevalence or --prior.")
    options, model = _target(args) | given(args, "weights"), load(args.saved)
    if isinstance(model, Posterior):
        raise InputError(
            f"{args.saved} holds a posterior; show it with `bayesshift report`, or save a model with "
            "`bayesshift fit`."
        )
    if args.prior is not None:
        model.prior = replace(model.prior, target_prevalence=args.prior)
    return model.adapt(args.target if args.prevalence is None else None, **options)


def _report(args: Namespace) -> Posterior:
    from bayesshift.loading import load

    post = load(args.saved)
    if not isinstance(post, Posterior):
        raise InputError(f"{args.saved} holds a model; use it with `bayesshift adapt`.")
    return post


def _counts(args: Namespace) -> Posterior:
    from bayesshift.models.counts import true_prevalence

    options = given(args, "sensitivity", "specificity", *SAMPLING)
    return true_prevalence(**read_counts(args), **options, **_prior(args))


def _write(post: Posterior, costs: Costs | None, args: Namespace) -> dict[str, str]:
    ci = given(args, "ci_prob", "ci_kind")
    if args.output is not None:
        acting = given(args, "capacity", "positive") if costs is not None else {}
        post.write(
            args.target or post.rows.target, args.output, costs=costs, ids=args.id or (), **acting, **ci
        )
    if args.save is not None:
        post.save(args.save)
    if args.report is not None:
        acting = given(args, "capacity", "threshold") if costs is not None else {}
        post.report(args.report, costs=costs, **given(args, "positive"), **acting, **ci)
    return given(args, "output", "save", "report")

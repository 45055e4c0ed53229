"""A posterior's answer as plain data: what `--json` prints, and what the readable table is made from."""

import math
from argparse import Namespace
from typing import Any

import pandas as pd

from bayesshift import __version__
from bayesshift.cli.options import given
from bayesshift.cli.wording import as_flags
from bayesshift.formulas.costs import Costs
from bayesshift.io.names import match_class
from bayesshift.posterior.core import Posterior


def describe(post: Posterior, costs: Costs | None, rules: dict[str, Any], args: Namespace) -> dict[str, Any]:
    """Every key is always present, and is None where it does not apply. `rules` are options of `compare`."""
    ci, summary, strata = given(args, "ci_prob", "ci_kind"), post.problem.summary, post.problem.strata
    k = post.problem.source.positive if args.positive is None else match_class(args.positive, post.classes)
    total = strata is not None
    return {
        "version": __version__,
        "model": as_flags(post.model),
        "method": post.method,
        "positive": None if k is None else str(post.classes[k]),
        **ci,
        "target_rows": summary and int(summary.rows),
        "audited_rows": summary and int(summary.audits),
        "prevalence": _by_row(post.summary(total=total, **ci)),
        "batch_prevalence": summary
        and _by_row(post.summary(total=total, batch=True, **ci).drop(columns=["source", "naive"])),
        "strata": strata and _strata(post, strata.rows.tolist(), ci),
        "differences": args.difference
        and [
            {"a": a, "b": b, "difference": _by_row(post.difference(a, b, **ci))} for a, b in args.difference
        ],
        "costs": costs and costs.describe(post.classes, k),
        "risk": costs and _by_row(post.compare(costs, **rules, **given(args, "positive"), **ci)),
        "performance": _performance(post, costs, k, args),
        "uncertainty": _by_row(post.uncertainty(ci_prob=args.ci_prob))
        if summary and post.method == "moments"
        else None,
        "forecast": args.forecast and _by_row(post.forecast(**args.forecast, ci_prob=args.ci_prob)),
        "checks": [vars(check) | {"message": as_flags(check.message)} for check in post.checks],
    }


def _strata(post: Posterior, rows: list[float], ci: dict[str, Any]) -> dict[str, Any]:
    strata: dict[str, Any] = {}
    for (name, label), row in post.summary(**ci).drop(columns="source").to_dict("index").items():
        stratum = strata.setdefault(str(name), {"prevalence": {}})
        stratum["prevalence"][str(label)] = _finite(row)
    return {
        name: {"rows": round(n), **stratum} for (name, stratum), n in zip(strata.items(), rows, strict=True)
    }


def _performance(
    post: Posterior, costs: Costs | None, k: int | None, args: Namespace
) -> dict[str, Any] | None:
    """Of the user's threshold, or else of the adapted rule where that is one cut on the probability."""
    options = given(args, "ci_prob", "ci_kind", "positive")
    if args.threshold is not None:
        rule, rates = "threshold", post.performance(threshold=args.threshold, **options)
    elif costs is not None and k is not None and not costs.per_row and args.capacity is None:
        rule, rates = "adapted", post.performance(costs, **options)
    else:
        return None
    return {rule: _by_row(rates)}


def _by_row(frame: pd.DataFrame) -> dict[str, dict[str, float | None]]:
    return {str(name): _finite(row) for name, row in frame.to_dict("index").items()}


def _finite(row: dict[str, float]) -> dict[str, float | None]:
    """Keys fit for a program, and no NaN, which JSON lacks."""
    return {name.replace(" ", "_"): value if math.isfinite(value) else None for name, value in row.items()}

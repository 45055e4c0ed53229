"""A posterior's answer as plain data: what `--json` prints, and what the readable table is made from."""

import math
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift import __version__
from bayesshift.cli.options import given
from bayesshift.cli.wording import as_flags
from bayesshift.decisions.shares import strata_of
from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs
from bayesshift.io.names import match_class
from bayesshift.posterior.core import Posterior
from bayesshift.problem.problem import Strata
from bayesshift.report.outlook import Outlook


def describe(post: Posterior, costs: Costs | None, rules: dict[str, Any], args: Namespace) -> dict[str, Any]:
    """Every key is always present, and is None where it does not apply. `rules` are options of `compare`."""
    ci, summary, strata = given(args, "ci_prob", "ci_kind"), post.problem.summary, strata_of(post.problem)
    k = post.problem.source.positive if args.positive is None else match_class(args.positive, post.classes)
    view = Outlook(post, args.positive, **ci)
    return {
        "version": __version__,
        "model": as_flags(post.model),
        "method": post.method,
        "positive": None if k is None else str(post.classes[k]),
        **ci,
        "target_rows": summary and int(summary.rows),
        "audited_rows": summary and int(summary.audits),
        "prevalence": _by_row(view.whole()),
        "batch_prevalence": summary and _by_row(view.whole(batch=True).drop(columns=["source", "naive"])),
        "shift": view.shift or None,
        "period": view.period,
        "strata": strata and _strata(post, strata, ci),
        "alert": args.alert_above and _alert(post, args),
        "differences": args.difference
        and [
            {"a": a, "b": b, "difference": _by_row(post.difference(a, b, **ci))} for a, b in args.difference
        ],
        "costs": costs and costs.describe(post.classes, k),
        "risk": costs and _by_row(post.compare(costs, **rules, **given(args, "positive"), **ci)),
        "threshold": _threshold(post, costs, args),
        "performance": _performance(post, costs, k, args),
        "uncertainty": _by_row(post.uncertainty(ci_prob=args.ci_prob))
        if summary and post.method == "moments"
        else None,
        "forecast": args.forecast and _by_row(post.forecast(**args.forecast, ci_prob=args.ci_prob)),
        "checks": [vars(check) | {"message": as_flags(check.message)} for check in post.checks],
    }


def _strata(post: Posterior, found: Strata, ci: dict[str, Any]) -> dict[str, Any]:
    counted = np.zeros(len(found.rows), bool) if found.counted is None else found.counted
    strata: dict[str, Any] = {
        str(name): {"rows": round(n), "labelled": known, "prevalence": {}}
        for name, n, known in zip(found.names.tolist(), found.rows.tolist(), counted.tolist(), strict=True)
    }
    for (name, label), row in post.summary(**ci).drop(columns="source").to_dict("index").items():
        strata[str(name)]["prevalence"][str(label)] = _finite(row)
    return strata


def _alert(post: Posterior, args: Namespace) -> dict[str, Any]:
    """With periods it is the latest that counts, and with strata any."""
    each, latest = (p.chance_above(args.alert_above, positive=args.positive) for p in (post, post.latest))
    chance = float(np.max(latest))
    strata = {str(name): p for name, p in each.items()} if isinstance(each, pd.Series) else None
    return {
        "above": args.alert_above,
        "chance": chance,
        "raised": chance >= (args.alert_chance or 0.5),
        "strata": strata,
    }


def _threshold(post: Posterior, costs: Costs | None, args: Namespace) -> float | None:
    """The cut on the user's own score, where costs set one."""
    if costs is None or args.capacity is not None or post.evidence.row_at(0.5, 1) is None:
        return None
    try:
        cut = post.threshold(costs, positive=args.positive)
    except InputError:
        return None
    return cut if math.isfinite(cut) else None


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

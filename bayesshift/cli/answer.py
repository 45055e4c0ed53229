"""The public tables that a command's options ask for, under the keys that `--json` prints."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift import __version__
from bayesshift.checks.check import Check
from bayesshift.cli.options import given
from bayesshift.cli.wording import as_flags
from bayesshift.decisions.shares import need_strata
from bayesshift.formulas.costs import Costs
from bayesshift.posterior.core import Posterior
from bayesshift.report.outlook import Outlook


def describe(post: Posterior, costs: Costs | None, rules: dict[str, Any], args: Namespace) -> dict[str, Any]:
    """Every key is always present, and is None where it does not apply. `rules` are options of `compare`."""
    view = Outlook(post, args.positive, args.ci_prob, args.ci_kind)
    ci, k, summary, named = view.ci, view.named, post.problem.summary, given(args, "positive")
    one_cut = costs is not None and k is not None and not costs.per_row and args.capacity is None
    performance, crossed = None, post.problem.strata.crossed if post.problem.strata else ()
    if args.threshold is not None:
        performance = {"threshold": post.performance(threshold=args.threshold, **named, **ci)}
    elif one_cut:
        performance = {"adapted": post.performance(costs, **named, **ci)}
    return {
        "version": __version__,
        "model": as_flags(post.model),
        "method": post.method,
        "positive": None if k is None else str(post.classes[k]),
        **ci,
        "target_rows": summary and int(summary.rows),
        "audited_rows": summary and int(summary.audits),
        "prevalence": view.whole(),
        "batch_prevalence": summary and view.whole(batch=True).drop(columns=["source", "naive"]),
        "shift": view.shift or None,
        "period": view.period,
        "strata": None if post.strata is None else _strata(post, ci),
        "margins": {name: post.summary(by=name, **ci).drop(columns="source") for name in crossed} or None,
        "error_rates": post.error_rates(**ci) if post.method == "latent" else None,
        "alert": args.alert_above and _alert(post, args),
        "differences": args.difference
        and [{"a": a, "b": b, "difference": post.difference(a, b, **ci)} for a, b in args.difference],
        "mean_grade": post.mean_grade(**ci) if args.mean_grade else None,
        "costs": costs and costs.describe(post.classes, k),
        "risk": costs and post.compare(costs, **rules, **named, **ci),
        "threshold": view.score_cut(costs) if one_cut else None,
        "performance": performance,
        "uncertainty": post.uncertainty(ci_prob=args.ci_prob)
        if summary and post.method == "moments"
        else None,
        "forecast": args.forecast and post.forecast(**args.forecast, ci_prob=args.ci_prob),
        "checks": with_flags(post.checks),
    }


def with_flags(checks: Any) -> list[Check]:
    return [Check(check.name, check.passed, as_flags(check.message)) for check in checks]


def _strata(post: Posterior, ci: dict[str, Any]) -> pd.DataFrame:
    strata, k = need_strata(post.problem), len(post.classes)
    labelled = False if strata.counted is None else strata.counted.repeat(k)
    return post.summary(**ci).drop(columns="source").assign(rows=strata.rows.repeat(k), labelled=labelled)


def _alert(post: Posterior, args: Namespace) -> dict[str, Any]:
    """With periods it is the latest that counts, and with strata any."""
    each, latest = (p.chance_above(args.alert_above, positive=args.positive) for p in (post, post.latest))
    chance = float(np.max(latest))
    return {
        "above": args.alert_above,
        "chance": chance,
        "raised": chance >= (args.alert_chance or 0.5),
        "strata": each if isinstance(each, pd.Series) else None,
    }

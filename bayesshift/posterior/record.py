"""The track record: how an estimate and its advice would have fared on groups whose labels are known."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import share_interval
from bayesshift.decisions.odds import Odds
from bayesshift.decisions.rows import plug_in
from bayesshift.decisions.rule import Rule
from bayesshift.evidence.base import Evidence
from bayesshift.evidence.calibration import Calibration, as_scores
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.costs import best_action
from bayesshift.io.tables import Table, open_table
from bayesshift.problem.prepare import Options, prepare
from bayesshift.problem.prior import Prior
from bayesshift.problem.probe import Probe
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Source
from bayesshift.problem.target import Batch, ScoredReader

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

LEAST_PAST = 2  # periods, from which to learn how they move
MOST_SHOWN, DRAWS = 12, 1_000


def real_costs(post: "Posterior", costs: Any, target: Table, y: np.ndarray, weights: Any) -> dict[str, float]:
    """What the adapted and the unadapted rule cost a row of the target, whose classes are `y`."""
    frame, source, evidence = target.frame(), post.problem.source, post.evidence
    log_ratio = evidence.log_ratio(evidence.scores(evidence.read(target, frame)))
    p = {"adapted": post.predict_proba(target), "unadapted": reweight(log_ratio, source.unadapted)}
    return _costs(p, Rule.of(costs, post.classes, source.positive).table(target, frame), y, weights)


def _costs(
    p: dict[str, np.ndarray], table: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    """What acting on each set of probabilities (n, K) cost a row, given costs (K, A) or (n, K, A)."""
    own = np.broadcast_to(table, (len(y), *table.shape[-2:]))[np.arange(len(y)), y]
    costs = {name: own[np.arange(len(y)), best_action(values, table)] for name, values in p.items()}
    return {f"cost_{name}": float(np.average(cost, weights=weights)) for name, cost in costs.items()}


def track_record(
    problem: Problem, evidence: Evidence, k: int, table: np.ndarray | None, **ci: Any
) -> pd.DataFrame:
    """Class k in the latest periods or the largest groups, in the columns of `bs.backtest`.

    It needs only the source's out-of-sample scores, so a saved posterior can show it.
    """
    from bayesshift.inference.model import draw

    source, rows = problem.source, {}
    labels, calendar = source.labels, source.calendar
    assert labels.groups is not None
    sizes = np.bincount(labels.groups)
    scores, times = as_scores(source.log_ratio), calendar.times if calendar else None
    shown = np.arange(LEAST_PAST, len(sizes)) if calendar else np.argsort(sizes, kind="stable")
    for group in np.sort(shown[-MOST_SHOWN:]).tolist():
        own, past = labels.groups == group, labels.groups < group if calendar else labels.groups != group
        if (
            np.bincount(labels.y[past], labels.weights[past], problem.n_classes).min() <= 0
            or not labels.weights[own].any()
        ):
            continue
        before = labels.take(np.flatnonzero(past))
        calibration = Calibration.fit(scores[past], before, logarithmic=True)
        then = Source(before, calibration.log_ratio(scores[past]), k, calendar=calendar)
        log_ratio, weights = calibration.log_ratio(scores[own]), labels.weights[own]
        batch = Batch.of(log_ratio, weights)
        reader = ScoredReader(open_table([]), evidence, labels.classes, batch=batch)
        options = Options(Prior(), now=None if times is None else times[group])
        posed = prepare(then, Probe.fit(before, then.log_ratio, None, None), reader, options)
        draws = draw(replace(posed, alpha=problem.alpha), DRAWS, np.random.default_rng(group))
        assert draws.batch is not None
        lower, upper = share_interval(draws.batch[:, k], **ci)
        truth = np.average(labels.y[own] == k, weights=weights)
        row = {"truth": truth, "mean": draws.batch[:, k].mean(), "lower": lower, "upper": upper}
        row["covered"] = lower <= truth <= upper
        if table is not None:
            odds = Odds.of(posed, draws)
            adapted = plug_in(log_ratio, odds.odds, odds.slope)
            p = {"adapted": adapted, "unadapted": reweight(log_ratio, then.unadapted)}
            row |= _costs(p, table if table.ndim == 2 else table[own], labels.y[own], weights)
        rows[calendar.names[group] if calendar else f"Group {group + 1}"] = row
    return pd.DataFrame.from_dict(rows, orient="index")

"""A prevalence for each period: counted where the labels have come, and estimated elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.odds import Odds, matching
from bayesshift.errors import InputError
from bayesshift.inference.strata import check_cells
from bayesshift.io.frames import Part
from bayesshift.io.names import match_labels
from bayesshift.posterior.core import Posterior
from bayesshift.problem.draws import Draws, Variable, dirichlet
from bayesshift.problem.prepare import Options
from bayesshift.problem.problem import Strata
from bayesshift.problem.source import Source
from bayesshift.problem.sums import read_periods
from bayesshift.problem.target import Batch, Reader

ODDS_DRAWS = 280  # of each period, for its rows' probabilities
LEAST_KEPT = 0.05


@dataclass(frozen=True)
class Period:
    prevalence: np.ndarray  # (S, K)
    batch: np.ndarray  # (S, K)
    odds: np.ndarray  # (S, K)
    slope: np.ndarray  # (S,)


def by_period(
    source: Source,
    reader: Reader,
    options: Options,
    adapt: Callable[[Reader, Options], Posterior],
    counted: np.ndarray | None = None,
    label: Any = None,
) -> Posterior:
    """`adapt` to each period. In one table, some are `counted` (T,) instead, from the column `label`."""
    assert source.calendar is not None
    table, column = reader.table, reader.time
    frame = table.frame(list(dict.fromkeys([*reader.columns, column, *([] if label is None else [label])])))
    if not len(frame):
        return adapt(reader, options)
    names, period = read_periods(table, frame, column)
    times = source.calendar.place(names)[1]
    if len(names) == 1:
        return adapt(reader, replace(options, now=times[0]))
    if reader.by is not None:
        raise InputError(
            f"The target has {len(names)} periods, and by= takes one; give only the latest, or no by=."
        )
    counted = np.zeros(len(names), bool) if counted is None else counted
    members, labelled = pd.Series(period).groupby(period).indices, replace(reader, labels=label)
    rows = [labelled.read(frame.iloc[members[t]], None)[0] for t in range(len(names))]
    if reader.labels is not None and not (match_labels(frame[reader.labels], source.classes) >= 0).any():
        return adapt(reader, options)  # which refuses it

    periods: dict[int, Period] = {}
    for t in np.flatnonzero(~counted).tolist():
        part = Part(table, frame, period == t)
        audited = (
            reader.labels is not None
            and (match_labels(part.frame()[reader.labels], source.classes) >= 0).any()
        )
        own = replace(reader, table=part, labels=reader.labels if audited else None)
        post = adapt(own, replace(options, now=times[t], audit=options.audit if audited else None))
        if not audited:
            post = replace(post, draws=_within_labels(post.draws, rows[t]))
        check_cells(len(names), len(source.classes), len(post.draws))
        periods[t] = _estimated(post)
    rng = np.random.default_rng([post.draws.seed, 6])
    periods |= {t: _counted(rows[t], len(post.draws), rng) for t in np.flatnonzero(counted).tolist()}

    stored = {}
    for name, field in {
        "stratum_prevalence": "prevalence",
        "stratum_batch_prevalence": "batch",
        "_period_odds": "odds",
        "_period_slope": "slope",
    }.items():
        values = np.stack([getattr(periods[t], field) for t in range(len(names))], 1)
        stored[name] = Variable(values, ("stratum", "class")[: values.ndim - 1], {"stratum": names})
    weight, k = np.array([own.weight.sum() for own in rows]), len(source.classes)
    naive = np.array([np.bincount(own.calls(source), own.weight, k) for own in rows]) / weight[:, None]
    problem = post.problem
    assert problem.target is not None
    sizes, called = np.bincount(period), source.calendar.column
    strata = Strata(
        names, called, True, sizes, weight / weight.sum(), naive, problem.target, problem.drift, counted
    )
    return replace(
        post,
        problem=replace(problem, periods=strata),
        draws=replace(post.draws, stored=post.draws.stored | stored),
    )


def only_period(source: Source, reader: Reader) -> float:
    """The time of a target that must be a single period."""
    assert source.calendar is not None
    names = read_periods(reader.table, reader.table.frame([reader.time]), reader.time)[0]
    if len(names) != 1:
        raise InputError(
            f"The target has {len(names)} periods, each with a model of its own; give the rows of one."
        )
    return source.calendar.place(names)[1][0]


def _estimated(post: Posterior) -> Period:
    draws = post.draws
    assert draws.batch is not None
    odds, again = Odds.of(post.problem, draws.take(slice(ODDS_DRAWS))), np.arange(len(draws))
    return Period(
        draws.prevalence,
        draws.batch,
        odds.odds.take(again, 0, mode="wrap"),
        odds.slope.take(again, mode="wrap"),
    )


def _counted(rows: Batch, n: int, rng: np.random.Generator) -> Period:
    """The labelled rows are all of the period, or a random part of it."""
    others, known = rows.split()
    mass = np.bincount(known.label, known.weight, rows.log_ratio.shape[1])
    prevalence = dirichlet(np.tile(mass * mass.sum() / known.square.sum() + 0.5, (n, 1)), rng)
    rest = rng.multinomial(len(others), prevalence) * others.weight.sum() / max(len(others), 1)
    odds = matching(rows.log_ratio, rows.weight / rows.weight.sum(), prevalence.mean(0)[None])
    return Period(prevalence, (mass + rest) / rows.weight.sum(), odds.repeat(n, 0), np.ones(n))


def _within_labels(draws: Draws, rows: Batch) -> Draws:
    """Labels that come early may favour a class, so they say only that it has at least so many rows."""
    assert draws.batch is not None
    known = rows.split()[1]
    least = np.bincount(known.label, known.weight, draws.batch.shape[1]) / rows.weight.sum()
    if (possible := (draws.batch >= least).all(1)).mean() >= LEAST_KEPT:
        return draws.take(np.resize(np.flatnonzero(possible), len(draws)))
    share = least + (1 - least.sum()) * dirichlet(
        np.ones(draws.batch.shape), np.random.default_rng(draws.seed)
    )
    return replace(draws, prevalence=share, batch=share)

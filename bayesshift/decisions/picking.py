"""Which rows to label: by chance, in proportion to how much each label would narrow the answer."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.decisions.shares import find_strata, need_strata, read_pair
from bayesshift.errors import InputError
from bayesshift.formulas.correction import reweight
from bayesshift.io.names import find_column, has_columns, label_key, listing, quote
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding, numbers
from bayesshift.problem.audits import doubt
from bayesshift.problem.sums import group_codes, stratum_codes
from bayesshift.problem.target import columns_of, read_clusters, read_strata, read_weights
from bayesshift.sampling.routes import generator

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

AT_RANDOM = 0.25  # of the labels go to rows whatever their score, in case the scores mislead


def pick_audits(
    X: Any,
    n: int,
    *,
    score: Any = None,
    result: Any = None,
    by: Any = None,
    cluster: Any = None,
    goal: Any = "total",
    seed: int = 0,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Choose the first n rows to label, from their scores or results alone. See `Posterior.pick_audits`.

    Probabilities are taken at their word. Rows are spread evenly along any other score, and rare results get
    more than their share.
    """
    if (score is None) == (result is None):
        raise InputError("Rows are picked by their evidence; name its columns with score= or with result=.")
    given = result if score is None else score
    names = [given] if isinstance(given, str | int) else list(given)
    table, columns = attach(X, names * (score is None), encoding=encoding, by=by, cluster=cluster)
    check_encoding(encoding, table)
    frame = table.frame([*names, *columns.values()])
    own = [find_column(table, name) for name in names]
    if score is None:
        key = frame.groupby(own, dropna=False, observed=True).ngroup().to_numpy()
        appeal = np.bincount(key)[key] ** -0.5
    else:
        values = pd.DataFrame(numbers(table, frame, own, allow_missing=True))
        values = values.fillna(values.mean()).to_numpy()
        chances = bool(len(values)) and values.min() >= 0 and values.max() <= 1
        if chances and len(own) > 1 and np.allclose(values.sum(1), 1, atol=0.05):
            key, appeal = _order(values), doubt(values)
        else:
            key = values.mean(1)
            appeal = np.sqrt(key * (1 - key)) if chances else np.ones(len(key))
    stratum, pair = np.zeros(len(frame), int), None
    if by is not None:
        values = read_strata(table, frame, columns["by"])
        stratum = group_codes(values)
        if not isinstance(goal, str):
            pair = stratum_codes(read_pair(goal, "goal"), values[np.unique(stratum, return_index=True)[1]])
            if (pair < 0).any():
                raise InputError(
                    f"goal={quote(goal)} must name two of the strata {listing(pd.unique(values))}."
                )
    elif not (isinstance(goal, str) and goal == "total"):
        raise InputError(f"goal={quote(goal)} is about strata; name their column with by=.")
    clusters = read_clusters(table, frame, columns["cluster"]) if cluster is not None else None
    return _rows(table, *_pick(n, appeal, key, 1.0, stratum, goal, pair, clusters, generator(seed)))


def pick_for(
    post: "Posterior", X: Any, n: int, goal: Any, seed: int, encoding: str | None, **roles: Any
) -> pd.DataFrame:
    """The work of `Posterior.pick_audits`. `roles` are its arguments that hold a value for each row."""
    problem, evidence, summary = post.problem, post.evidence, post.problem.summary
    if roles["by"] is not None or not (isinstance(goal, str) and goal == "total"):
        need_strata(problem)
    known = dict(summary.columns) if summary else {}
    if roles["labels"] is None and summary and summary.audits and "labels" not in known:
        if post.inputs.labels is None:
            raise InputError(
                "Some rows have labels already; give those as labels=, so that none is picked again."
            )
        roles["labels"] = post.inputs.labels
    if roles["by"] is None and problem.strata and problem.strata.crossed:
        roles["by"] = problem.strata.crossed
    table, columns = attach(X, known.values(), encoding=encoding, **roles)
    check_encoding(encoding, table)
    columns = {
        r: find_column(table, name) for r, name in known.items() if has_columns(table, [name])
    } | columns
    if summary and summary.audits and "labels" not in columns:
        raise InputError(
            f"{table.name} lacks the labels so far, {quote(known['labels'])}; give them as labels=."
        )
    if problem.strata and "by" not in columns:
        raise InputError(f"{table.name} does not say which stratum each row is in; give that as by=.")
    frame = table.frame([*evidence.columns(table), *(n for own in columns.values() for n in columns_of(own))])
    corrector, stratum = post._corrector(), np.zeros(len(frame), int)
    odds = np.exp(np.log(corrector.prevalence + 1e-300).mean(0, keepdims=True))
    weight = read_weights(table, frame, columns["weights"]) if "weights" in columns else np.ones(len(frame))
    if problem.strata:
        stratum = find_strata(problem, read_strata(table, frame, columns["by"]))
        odds = odds * (post._shares().values.mean(0) + 0.01) / (post.draws.prevalence.mean(0) + 0.01)
        weight = (
            weight * (problem.strata.population / (np.bincount(stratum, weight, len(odds)) + 1e-300))[stratum]
        )
    log_ratio = evidence.log_ratio(evidence.scores(evidence.read(table, frame)))
    p = reweight(np.median(corrector.slope) * log_ratio + np.log(odds)[stratum], np.ones(problem.n_classes))
    if "labels" in columns:
        codes, values = pd.factorize(frame[columns["labels"]])
        weight = weight * np.array([not label_key(value) for value in values] + [True])[codes]
    pair = None if isinstance(goal, str) else find_strata(problem, read_pair(goal, "goal"))
    clusters = (
        read_clusters(table, frame, columns["cluster"]) if "cluster" in columns and pair is not None else None
    )
    return _rows(
        table, *_pick(n, doubt(p), _order(p), weight, stratum, goal, pair, clusters, generator(seed))
    )


def appeal_of(deviation: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """A row's relative chance: Neyman's allocation, with a part at random. Their mean is 1."""
    typical = np.average(deviation, weights=weights)
    return AT_RANDOM + (1 - AT_RANDOM) * (deviation + 1e-300) / (typical + 1e-300)


def _order(p: np.ndarray) -> np.ndarray:
    return p[:, 1] if p.shape[1] == 2 else p.argmax(1) + p.max(1) / 2


def _pick(
    n: Any,
    deviation: np.ndarray,
    key: np.ndarray,
    weight: np.ndarray | float,
    stratum: np.ndarray,
    goal: Any,
    pair: np.ndarray | None,
    cluster: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of n rows and their chances. A row of weight 0 is never picked."""
    if isinstance(goal, str) and goal not in ("total", "strata"):
        raise InputError(f"goal={quote(goal)} must be 'total', 'strata', or the two strata of a difference.")
    rows = np.flatnonzero((weight * np.ones(len(key)) > 0) & (pair is None or np.isin(stratum, pair)))
    if not (isinstance(n, int | np.integer) and 1 <= n <= len(rows)):
        raise InputError(f"n={n!r} must be a whole number from 1 to {len(rows):,}, the rows left to label.")
    appeal, stratum = appeal_of(deviation[rows]) * np.broadcast_to(weight, len(key))[rows], stratum[rows]
    if pair is not None or goal == "strata":  # each then counts alike, whatever its size
        appeal /= np.bincount(stratum, appeal)[stratum]
    if pair is not None and cluster is not None and n > 1:
        # The same cases in both, so that what they share cancels out of the difference.
        cases = pd.DataFrame({"cluster": cluster[rows], "stratum": stratum})
        case = (
            cases.assign(turn=cases.groupby(["cluster", "stratum"]).cumcount())
            .groupby(["cluster", "turn"])
            .ngroup()
        )
        both = np.flatnonzero(np.bincount(case)[case] == 2)
        if len(both) > 0.9 * len(rows) and len(both) >= n:
            one, other = both[np.argsort(case[both], kind="stable")].reshape(-1, 2).T
            gap = (key[rows[one]] - key[rows[other]]) * np.where(stratum[one] == pair[0], 1, -1)
            picked, chance = _systematic(
                -(-int(n) // 2), np.hypot(appeal[one], appeal[other]), gap, 0 * one, rng
            )
            return rows[np.append(one[picked], other[picked])][:n], np.tile(chance, 2)[:n]
    picked, chance = _systematic(int(n), appeal, key[rows], stratum, rng)
    return rows[picked], chance


def _systematic(
    n: int, appeal: np.ndarray, key: np.ndarray, stratum: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Exactly n, evenly along each stratum's `key`, with chances in proportion to `appeal` and at most 1."""
    chance = appeal * n / appeal.sum()
    while chance.max() > 1 + 1e-9:
        sure = chance >= 1
        chance = np.where(sure, 1, appeal * (n - sure.sum()) / (appeal[~sure].sum() + 1e-300))
    order = rng.permutation(len(key))
    order = order[np.argsort(stratum[order] + (key[order] - key.min()) / (2 * np.ptp(key) + 1e-300))]
    picked = order[chance[order].cumsum()[:-1].searchsorted(np.arange(n) + rng.uniform(1e-6, 1 - 1e-6))]
    return picked, np.minimum(chance[picked], 1)


def _rows(table: Table, picked: np.ndarray, chance: np.ndarray) -> pd.DataFrame:
    """In the table's own order, so that whoever labels them cannot tell their scores from it."""
    own = [name for name in table.columns if not str(name).startswith("\0")]
    rows = table.unjudged()[own].iloc[np.sort(picked)]
    rows = rows if table.indexed else rows.set_axis(np.sort(picked))
    return rows.assign(chance=chance[picked.argsort()])

"""What a posterior says about rows: probabilities, their intervals and the best action."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import row_interval
from bayesshift.decisions.rows import MANY_ROWS
from bayesshift.decisions.rule import Rule, bayes, price
from bayesshift.decisions.shares import find_strata, need_strata, strata_of
from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.formulas.costs import best_action, expected_loss, has_values
from bayesshift.io.names import find_columns, has_columns
from bayesshift.io.output import check_writable, write_table
from bayesshift.io.progress import track
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding, open_table
from bayesshift.problem.target import columns_of, read_strata

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

type Level = tuple[float, str]  # an interval's probability and kind


def open_rows(
    post: "Posterior", X: Any, by: Any, encoding: str | None, ids: Sequence = ()
) -> tuple[Table, Any]:
    """The table, and the column that names each row's stratum, if it has one."""
    strata = strata_of(post.problem) if by is None else need_strata(post.problem)
    names = columns_of(strata.crossed or strata.column) if strata and by is None else []
    table, columns = attach(X, [*ids, *names], encoding=encoding, by=by)
    check_encoding(encoding, table)
    if names and has_columns(table, names):
        columns = attach(table, by=names)[1]
    return table, columns.get("by")


def predict(post: "Posterior", table: Table, by: Any, level: Level | None = None) -> np.ndarray:
    """Mean probabilities (n, K), or at a `level` their intervals (n, K, 2)."""
    parts = (_corrected(post, table, chunk, by, level, None) for chunk in _chunks(post, table, by))
    return np.concatenate([ends if level else p for p, ends, _ in parts])


def decisions(
    post: "Posterior", table: Table, by: Any, rule: Rule, level: Level | None = None, ids: Sequence = ()
) -> Iterator[tuple[pd.DataFrame, np.ndarray, np.ndarray, pd.DataFrame]]:
    """Each chunk, with its mean probabilities, their intervals at any `level`, and its actions."""
    bar, places = (-np.inf, 0) if rule.limited is None else _share_out(post, table, by, rule)
    by_class = rule.actions == [str(name) for name in post.classes]  # then an action equals its label
    for chunk in _chunks(post, table, by, rule, ids):
        costs, rows = rule.table(table, chunk), np.arange(len(chunk))
        p, ends, chance = _corrected(post, table, chunk, by, level, costs)
        loss, action = bayes(p, costs)
        if rule.limited is not None:
            gain, fallback = rule.gain(loss)
            tied = _rounded(gain) == bar  # places left over go to the first of these
            keeps = (_rounded(gain) > bar) | (tied & (tied.cumsum() <= places))
            places -= tied.sum()
            action = np.where((action == rule.limited) & ~keeps, fallback, action)
        columns = {
            "action": pd.Categorical.from_codes(action, post.classes if by_class else rule.actions),
            "expected_loss": loss[rows, action],
            "chance_best": chance[rows, action],
        }
        yield chunk, p, ends, pd.DataFrame(columns, chunk.index)


def write_rows(
    post: "Posterior", table: Table, by: Any, rule: Rule | None, level: Level, ids: list, path: str | Path
) -> None:
    check_writable(path, post.inputs.paths + table.paths)
    _refuse_data(post.evidence, path)
    ids = find_columns(table, ids)
    names = [f"{kind}_{name}" for name in post.classes for kind in ("p", "lower", "upper")]
    chunks = _chunks(post, table, by, None, ids)
    plain = ((chunk, *_corrected(post, table, chunk, by, level, None)[:2]) for chunk in chunks)
    answers: Iterator[Any] = plain if rule is None else decisions(post, table, by, rule, level, ids)

    def frames() -> Iterator[pd.DataFrame]:
        done = 0
        for chunk, p, ends, *actions in track(answers, "Writing rows"):
            first = chunk[ids] if ids else pd.DataFrame({"row": table.row_numbers(done, len(p))})
            numbers = pd.DataFrame(np.concatenate([p[..., None], ends], 2).reshape(len(p), -1), columns=names)
            done += len(p)
            yield pd.concat([part.reset_index(drop=True) for part in (first, numbers, *actions)], axis=1)

    write_table(frames(), path)


def _chunks(
    post: "Posterior", table: Table, by: Any, rule: Rule | None = None, ids: Sequence = ()
) -> Iterator[pd.DataFrame]:
    columns = [*post.evidence.columns(table), *ids, *(rule.columns(table) if rule else [])]
    columns += columns_of(by)
    empty = True
    # Costs that came as one value a row pair with the whole table.
    for chunk in [table.frame(columns)] if rule and has_values(rule.costs) else table.chunks(columns):
        if len(chunk):
            empty = False
            yield chunk
    if empty:
        raise InputError(f"{table.name} has no rows; give at least one.")


def _corrected(
    post: "Posterior", table: Table, chunk: pd.DataFrame, by: Any, level: Level | None, costs: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probabilities (n, K), any intervals (n, K, 2), and the chance (n, A) that each action is best."""
    strata = None if by is None else find_strata(post.problem, read_strata(table, chunk, by))
    k, scores = len(post.classes), post.evidence.scores(post.evidence.read(table, chunk))

    def summarise(p: np.ndarray, own: np.ndarray | None = costs) -> np.ndarray:
        parts = [p.mean(0)]
        if level:
            parts.append(row_interval(p, *level).reshape(-1, 2 * k))
        if own is not None:
            best = best_action(p, own)
            parts += [(best == action).mean(0)[:, None] for action in range(own.shape[-1])]
        return np.hstack(parts)

    def under(stratum: int | None, rows: np.ndarray | slice) -> np.ndarray:
        corrector, some = post._corrector(stratum), scores[rows]
        by_row, single = costs is not None and costs.ndim == 3, scores.shape[1] == 1
        own = costs[rows] if by_row else costs
        quick = k == 2 and len(some) > MANY_ROWS and (by_row or not single)
        quick &= level is None or level[1] == "eti"
        if quick and (sampler := corrector.tabulated(some) if single else post._odds_sampler):
            return corrector.two_classes(sampler, some, level[0] if level else None, own)
        if by_row:
            return corrector.map(some, lambda p, block: summarise(p, own[block]))
        return corrector.reduce(some, summarise)

    if strata is None:
        result = under(None, slice(None))
    else:
        groups = pd.Series(strata).groupby(strata).indices
        result = np.concatenate([under(stratum, rows) for stratum, rows in groups.items()])
        result = result[np.concatenate(list(groups.values())).argsort()]
    p, ends, chance = np.split(result, [k, 3 * k if level else k], axis=1)
    return p, ends.reshape(len(p), -1, 2), chance


def _share_out(post: "Posterior", table: Table, by: Any, rule: Rule) -> tuple[float, int]:
    """A first pass: the gain that a row must beat for a place, and the places left for ties with it."""
    top = np.empty(0)
    for chunk in _chunks(post, table, by, rule):
        costs = rule.table(table, chunk)
        gain = rule.gain(expected_loss(_corrected(post, table, chunk, by, None, costs)[0], costs))[0]
        top = -np.sort(-np.append(top, _rounded(gain)))[: rule.capacity + 1]
    bar = price(top, np.ones(len(top)), rule.capacity)[0]
    return bar, rule.capacity - int(np.count_nonzero(top > bar))


def _rounded(gain: np.ndarray) -> np.ndarray:
    """Equal rows must tie, though their gains may differ in the last bits."""
    return gain.astype(np.float32)


def _refuse_data(evidence: Evidence, path: str | Path) -> None:
    """Paths are never saved, and a frame has none; so a source or a target is known by its columns."""
    try:
        there = open_table(path)
        columns = evidence.columns(there)
        if any(str(name).startswith("lower_") for name in there.columns):
            return  # an earlier answer may be replaced
        if len(columns) == len(there.columns):  # these may match by their number alone
            evidence.read(there, next(there.chunks()))
    except InputError:
        return
    raise InputError(
        f"Will not write {path}: it holds the columns that this model reads, so it may be one of the "
        "inputs. Choose another name, or delete the file first."
    )

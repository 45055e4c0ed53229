"""What a posterior says about rows: probabilities, their intervals and the best action."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import CI_PROB, check_interval, row_interval
from bayesshift.decisions.odds import Odds
from bayesshift.decisions.policies import Choice, price
from bayesshift.decisions.pricing import Pricing
from bayesshift.decisions.rows import Corrector
from bayesshift.errors import InputError
from bayesshift.evidence.base import RowSampler
from bayesshift.formulas.costs import best_action
from bayesshift.io.names import find_column, find_columns, has_columns
from bayesshift.io.output import check_writable, write_table
from bayesshift.io.progress import track
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding, open_table
from bayesshift.posterior.base import PrevalencePosterior
from bayesshift.problem.target import read_strata


@dataclass(frozen=True)
class Request:
    """Rows, and what is wanted of each beside its mean probabilities."""

    table: Table
    strata: Any  # the column that names each row's stratum, or None
    ends: tuple[float, str] | None = None
    pricing: Pricing | None = None
    keep: tuple = ()  # further columns to read


@dataclass(frozen=True)
class Answer:
    chunk: pd.DataFrame
    p: np.ndarray  # (n, K)
    ends: np.ndarray  # (n, K, 2), if asked for
    chance: np.ndarray  # (n, A): that each action is the best, if there are costs
    choice: Choice | None


class RowPosterior(PrevalencePosterior):
    def predict_proba(self, X: Any, *, by: Any = None, encoding: str | None = None) -> np.ndarray:
        """Each row's corrected probabilities (n, K), averaged over the posterior.

        With strata, a row takes its own stratum's prevalence if `by` gives it, or if X has the column
        that `adapt` used; otherwise it takes the total's.
        """
        return np.concatenate([answer.p for answer in self._answers(self._request(X, by, encoding))])

    def predict_interval(
        self,
        X: Any,
        *,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        by: Any = None,
        encoding: str | None = None,
    ) -> np.ndarray:
        """The lower and upper ends (n, K, 2) of each probability's credible interval."""
        check_interval(ci_prob, ci_kind)
        return np.concatenate(
            [answer.ends for answer in self._answers(self._request(X, by, encoding, ends=(ci_prob, ci_kind)))]
        )

    def decide(
        self,
        X: Any,
        costs: Any,
        *,
        capacity: Any = None,
        positive: Any = None,
        by: Any = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Each row's `action`, its `expected_loss`, and `chance_best`, the chance that no action beats it.

        `capacity` limits acting to that many rows, those where it saves most; with more than two actions
        give {action: rows}.
        """
        request = self._request(
            X, by, encoding, pricing=Pricing.of(costs, self.classes, self._class_index(positive), capacity)
        )
        decide = self._decider(request)
        return pd.concat([decide(answer) for answer in self._answers(request)])

    def write(
        self,
        X: Any,
        path: str | Path,
        *,
        costs: Any = None,
        ids: Any = (),
        capacity: Any = None,
        positive: Any = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        encoding: str | None = None,
    ) -> None:
        """Stream each row's `ids` (or number), probabilities, intervals and action to a table file."""
        check_interval(ci_prob, ci_kind)
        if costs is None and (capacity is not None or positive is not None):
            raise InputError("capacity= and positive= are about actions; give costs=, or leave them out.")
        ids = [ids] if isinstance(ids, str) else list(ids)
        pricing = (
            None if costs is None else Pricing.of(costs, self.classes, self._class_index(positive), capacity)
        )
        request = self._request(X, None, encoding, ends=(ci_prob, ci_kind), pricing=pricing, keep=tuple(ids))
        inputs = self.inputs.paths + request.table.paths
        check_writable(path, inputs)
        self._refuse_data(path)
        ids, decide = find_columns(request.table, ids), pricing and self._decider(request)

        def chunks() -> Iterator[pd.DataFrame]:
            done = 0
            for answer in track(self._answers(request), "Writing rows"):
                n, numbers = len(answer.p), np.concatenate([answer.p[..., None], answer.ends], 2)
                names = [f"{kind}_{name}" for name in self.classes for kind in ("p", "lower", "upper")]
                parts = [
                    answer.chunk[ids] if ids else pd.DataFrame({"row": request.table.row_numbers(done, n)})
                ]
                parts += [
                    pd.DataFrame(numbers.reshape(n, -1), columns=names),
                    *([decide(answer)] if decide else []),
                ]
                done += n
                yield pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

        write_table(chunks(), path)

    def _refuse_data(self, path: str | Path) -> None:
        """Paths are never saved, and a frame has none; so a source or a target is known by its columns."""
        try:
            there = open_table(path)
            columns = self.evidence.columns(there)
            if any(str(name).startswith("lower_") for name in there.columns):
                return  # an earlier answer may be replaced
            if len(columns) == len(there.columns):  # these may match by their number alone
                self.evidence.read(there, next(there.chunks()))
        except InputError:
            return
        raise InputError(
            f"Will not write {path}: it holds the columns that this model reads, so it may be one of the "
            "inputs. Choose another name, or delete the file first."
        )

    @cached_property
    def _sampler(self) -> RowSampler:
        return self.evidence.row_sampler(self.draws)

    @cached_property
    def _odds(self) -> Odds:
        return Odds.of(self.problem, self.draws)

    def _corrector(self, stratum: int | None = None) -> Corrector:
        odds, slope, some = self._odds.odds, self._odds.slope, self.draws.for_rows
        if stratum is not None and self.problem.periods:
            odds, slope = (
                self.draws.stored[name].values[:, stratum] for name in ("_period_odds", "_period_slope")
            )
        elif stratum is not None:
            odds = odds / (self.draws.prevalence + 1e-300) * self._shares(False, False).values[:, stratum]
        return Corrector(self._sampler, odds[some], slope[some])

    def _request(self, X: Any, by: Any, encoding: str | None, **wanted: Any) -> Request:
        strata = self._strata if by is None else self._need_strata()
        column = strata.column if strata and by is None else None
        table, columns = attach(
            X, [*wanted.get("keep", ()), *([column] if column else [])], encoding=encoding, by=by
        )
        check_encoding(encoding, table)
        if column and has_columns(table, [column]):
            columns["by"] = find_column(table, column)
        return Request(table, columns.get("by"), **wanted)

    def _answers(self, request: Request) -> Iterator[Answer]:
        table, pricing, by = request.table, request.pricing, request.strata
        columns = [*self.evidence.columns(table), *request.keep, *(pricing.columns(table) if pricing else [])]
        columns += [] if by is None else [by]
        empty = True
        for chunk in [table.frame(columns)] if pricing and pricing.has_values else table.chunks(columns):
            if len(chunk):
                empty = False
                strata = None if by is None else self._stratum_codes(read_strata(table, chunk, by))
                yield self._answer(request, chunk, strata)
        if empty:
            raise InputError(f"{table.name} has no rows; give at least one.")

    def _answer(self, request: Request, chunk: pd.DataFrame, strata: np.ndarray | None) -> Answer:
        k, scores = len(self.classes), self.evidence.scores(self.evidence.read(request.table, chunk))
        costs = request.pricing.table(request.table, chunk) if request.pricing else None

        def summarise(p: np.ndarray, table: np.ndarray | None = costs) -> np.ndarray:
            parts = [p.mean(0)]
            if request.ends:
                parts.append(row_interval(p, *request.ends).reshape(-1, 2 * k))
            if table is not None:
                best = best_action(p, table)
                parts += [(best == action).mean(0)[:, None] for action in range(table.shape[-1])]
            return np.hstack(parts)

        def under(stratum: int | None, rows: np.ndarray | slice) -> np.ndarray:
            corrector = self._corrector(stratum)
            if costs is None or costs.ndim == 2:
                return corrector.reduce(scores[rows], summarise)
            own = costs[rows]
            return np.concatenate(
                list(corrector.map(scores[rows], lambda p, block: summarise(p, own[block])))
            )

        if strata is None:
            result = under(None, slice(None))
        else:
            groups = pd.Series(strata).groupby(strata).indices
            result = np.concatenate([under(stratum, rows) for stratum, rows in groups.items()])
            result = result[np.concatenate(list(groups.values())).argsort()]
        p, ends, chance = np.split(result, [k, 3 * k if request.ends else k], axis=1)
        return Answer(
            chunk, p, ends.reshape(len(p), -1, 2), chance, None if costs is None else Choice.bayes(p, costs)
        )

    def _decider(self, request: Request) -> Callable[[Answer], pd.DataFrame]:
        """A function that decides each chunk in turn. A first pass shares out any capacity."""
        pricing = request.pricing
        assert pricing is not None
        capacity, bar, places = pricing.capacity, -np.inf, 0
        by_class = pricing.actions == [str(name) for name in self.classes]  # then an action equals its label
        if capacity is not None:
            top = np.empty(0)
            for answer in self._answers(Request(request.table, request.strata, None, pricing)):
                assert answer.choice is not None
                top = -np.sort(-np.append(top, _rounded(capacity.gain(answer.choice.loss)[0])))[
                    : capacity.rows + 1
                ]
            bar = price(top, np.ones(len(top)), capacity.rows)[0]
            places = capacity.rows - int(np.count_nonzero(top > bar))

        def decide(answer: Answer) -> pd.DataFrame:
            nonlocal places
            assert answer.choice is not None
            action, loss, rows = answer.choice.action, answer.choice.loss, np.arange(len(answer.p))
            if capacity is not None:
                gain, fallback = capacity.gain(loss)
                tied = _rounded(gain) == bar  # places left over go to the first of these
                keeps = (_rounded(gain) > bar) | (tied & (tied.cumsum() <= places))
                places -= tied.sum()
                action = np.where((action == capacity.action) & ~keeps, fallback, action)
            columns = {"expected_loss": loss[rows, action], "chance_best": answer.chance[rows, action]}
            named = pd.Categorical.from_codes(action, self.classes if by_class else pricing.actions)
            return pd.DataFrame({"action": named} | columns, answer.chunk.index)

        return decide


def _rounded(gain: np.ndarray) -> np.ndarray:
    """Equal rows must tie, though their gains may differ in the last bits."""
    return gain.astype(np.float32)

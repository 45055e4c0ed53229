"""What the draws say about the prevalence: of the population or the batch, by stratum or in total."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesshift.decisions.intervals import share_interval
from bayesshift.errors import InputError
from bayesshift.io.names import label_key, listing, name_key, quote
from bayesshift.io.roles import by_columns
from bayesshift.problem.census import cell_values
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.prior import by_class
from bayesshift.problem.problem import Problem, Strata
from bayesshift.problem.sums import in_order, stratum_codes
from bayesshift.problem.target import CROSS


def strata_of(problem: Problem) -> Strata | None:
    return problem.strata or problem.periods


def need_strata(problem: Problem) -> Strata:
    if (strata := strata_of(problem)) is None:
        raise InputError("This posterior has no strata; estimate it with by= first.")
    return strata


def need_rows(problem: Problem) -> None:
    if problem.summary is None:
        raise InputError(
            "This needs the target's rows, but the prevalence was stated; adapt to rows instead."
        )


def find_strata(problem: Problem, values: Any) -> np.ndarray:
    """The position of each of these names among the strata."""
    names = need_strata(problem).names
    codes = stratum_codes(values, names)
    if (codes < 0).any():
        raise InputError(
            f"There is no stratum {quote(values[codes.argmin()])}; the strata are {listing(names)}."
        )
    return codes


def read_pair(given: Any, name: str) -> np.ndarray:
    if not (
        isinstance(given, tuple | list) and len(given) == 2 and label_key(given[0]) != label_key(given[1])
    ):
        raise InputError(f"{name}={quote(given)} must name two strata, such as ('north', 'south').")
    return np.array(given, dtype=object)


def read_grades(given: Any, classes: np.ndarray) -> np.ndarray:
    grades = (
        pd.to_numeric(classes, errors="coerce") * 1.0 if given is None else by_class(given, classes, "grades")
    )
    if not np.isfinite(grades).all():
        raise InputError(f"The classes {listing(classes)} are no numbers; give each one's as grades=.")
    return grades


def shares(problem: Problem, draws: Draws, *, batch: bool = False, total: bool = False) -> Variable:
    """Draws (S, K); or (S, T, K) if there are strata and their `total` is not wanted."""
    if batch:
        need_rows(problem)
    if (strata := strata_of(problem)) and not (total and problem.strata):
        each = draws.stored["stratum_batch_prevalence" if batch else "stratum_prevalence"]
        return Variable(_over_periods(each.values, strata), ("class",)) if total else each
    return Variable(draws.batch if batch and draws.batch is not None else draws.prevalence, ("class",))


def margin(problem: Problem, draws: Draws, by: Any) -> tuple[Problem, Draws]:
    """With the cells added up over every column but those in `by`, for `summary` and `shares` alone."""
    strata, wanted = need_strata(problem), [name_key(name) for name in by_columns(by)]
    if not wanted or not {*wanted} <= {*(keys := [*map(name_key, strata.crossed)])}:
        raise InputError(
            f"by={quote(by)} must be among the columns that were crossed, [{listing(strata.crossed)}]."
        )
    columns = cell_values(strata.names)
    written = np.array(
        [*map(CROSS.join, zip(*(np.take(*columns[keys.index(key)]) for key in wanted), strict=True))]
    )
    names = in_order(pd.unique(written), False)
    member = csr_array((np.ones(len(written)), (stratum_codes(written, names), np.arange(len(written)))))

    def mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Over the first axis, which is that of the cells."""
        sums = member * (weight + 1e-100) @ values.reshape(len(values), -1)
        return (sums / (member @ (weight + 1e-100))[:, None]).reshape(-1, *values.shape[1:])

    assert strata.weight is not None
    weights, rows = (
        {"stratum_prevalence": strata.population, "stratum_batch_prevalence": strata.weight},
        member @ strata.rows,
    )
    stored = {
        name: Variable(
            mean(draws.stored[name].values.swapaxes(0, 1), own).swapaxes(0, 1),
            ("stratum", "class"),
            {"stratum": names},
        )
        for name, own in weights.items()
    }
    naive = np.where(rows[:, None] > 0, mean(np.nan_to_num(strata.naive), strata.weight), np.nan)
    return replace(problem, strata=replace(strata, names=names, rows=rows, naive=naive)), replace(
        draws, stored=stored
    )


def summary(
    problem: Problem, draws: Draws, ci_prob: float, ci_kind: str, *, batch: bool, total: bool
) -> pd.DataFrame:
    strata = need_strata(problem) if total else strata_of(problem)
    values = shares(problem, draws, batch=batch, total=total).values
    ends = share_interval(values, ci_prob, ci_kind)
    columns = {"mean": values.mean(0), "sd": values.std(0), "lower": ends[..., 0], "upper": ends[..., 1]}
    columns["source"] = np.broadcast_to(problem.source.prevalence, values.shape[1:])
    if strata:
        columns["naive"] = strata.population @ strata.naive if total else strata.naive
        if total and problem.summary and not strata.rows.all():  # cells with no rows have no count to weigh
            columns["naive"] = problem.summary.naive
    elif problem.summary:
        columns["naive"] = problem.summary.naive
    index = pd.Index(problem.source.classes, name="class")
    if strata and not total:
        index = pd.MultiIndex.from_product([strata.names, index], names=["stratum", "class"])
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)


def _over_periods(each: np.ndarray, periods: Strata) -> np.ndarray:
    """The total (S, K). Estimated periods were drawn apart but may all err one way, so they are taken to."""
    assert periods.counted is not None
    together = np.take_along_axis(np.sort(each, 0), each[:, [-1]].argsort(0).argsort(0), 0)
    total = periods.population @ np.where(periods.counted[:, None], each, together)
    return total / total.sum(1, keepdims=True)

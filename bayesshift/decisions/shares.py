"""What the draws say about the prevalence: of the population or the batch, by stratum or in total."""

from typing import Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import share_interval
from bayesshift.errors import InputError
from bayesshift.io.names import label_key, listing, quote
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.prior import by_class
from bayesshift.problem.problem import Problem, Strata
from bayesshift.problem.sums import stratum_codes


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

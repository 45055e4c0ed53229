"""Checking the arguments of `adapt`. One that would have no effect is an error."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.problem.draws import ROW_DRAWS
from bayesshift.problem.prepare import Options
from bayesshift.problem.selection import MODES
from bayesshift.sampling.diagnostics import DRAWS
from bayesshift.sampling.routes import check_sampler, draw_count

if TYPE_CHECKING:
    from bayesshift.models.base import Model


def read_options(
    model: "Model",
    method: str,
    drift: Any,
    audit: str | None,
    ordered: Any,
    population: Any,
    given: dict[str, Any],
    sampler: str | None = None,
) -> Options:
    if method not in model.methods:
        raise InputError(
            f"{type(model).__name__} has no method={method!r}; choose from {list(model.methods)}."
        )
    if drift is not None and not (
        isinstance(drift, int | float | np.number) and not isinstance(drift, bool) and 0 <= drift <= 10
    ):
        raise InputError(
            f"drift={drift!r} must be from 0 to 10 standard deviations; leave it out to learn it."
        )
    check_sampler(sampler)
    if audit not in (None, *MODES):
        raise InputError(f"audit={audit!r} is unknown; choose from {list(MODES)}.")
    if audit is not None and given.get("labels") is None:
        raise InputError("audit= says how the audited rows were picked; give their classes as labels=.")
    if given.get("chance") is not None and (given.get("labels") is None or audit == "class"):
        raise InputError("chance= is that of picking each audited row; give labels=, and no audit='class'.")
    if given.get("by") is None and (ordered is not False or population is not None):
        raise InputError("ordered= and population= describe strata; name those with by=.")
    if method != "moments":
        unused = {
            "drift": drift or None,
            "labels": given.get("labels"),
            "by": given.get("by"),
            "cluster": None if given.get("cluster") is False else given.get("cluster"),
            "features": given.get("features"),
            "sampler": sampler if method == "em" else None,
        }
        unused["weights"] = given.get("weights") if method == "joint" else None
        if extra := [name for name, value in unused.items() if value is not None]:
            raise InputError(f"method={method!r} does not take {extra[0]}=; use the default, 'moments'.")
        drift = 0
    return Options(model.prior, drift, audit, ordered, population, sampler=sampler)


def draws_for(draws: int | None, method: str) -> int:
    return draw_count((ROW_DRAWS if method == "em" else DRAWS) if draws is None else draws)

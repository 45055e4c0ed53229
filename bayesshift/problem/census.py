"""A census table: the size of each cell of a population, sampled or not."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.features import is_attached
from bayesshift.io.names import find_columns, listing, stratum_keys
from bayesshift.io.tables import open_table
from bayesshift.problem.problem import Problem
from bayesshift.problem.sums import stratum_codes
from bayesshift.problem.target import CROSS, columns_of, read_strata, read_weights


def read_census(given: Any, by: Any, sampled: np.ndarray) -> pd.Series:
    """Sizes by cell. The sample's cells keep their own spelling."""
    columns = columns_of(by)
    if not isinstance(given, Mapping | pd.Series | str | PathLike) and (
        (isinstance(by, str) and is_attached(by)) or not hasattr(given, "columns")
    ):
        raise InputError(
            "population= must map each stratum's name to its size, such as {'north': 52000}; or be a table "
            "with the columns that by= names."
        )
    if isinstance(given, Mapping | pd.Series):
        given = pd.Series(given)
        if given.index.nlevels != len(columns):
            raise InputError(
                f"population= must be a table, or have as keys the values of {listing(columns)}."
            )
        given = given.rename_axis([None] * len(columns)).reset_index().set_axis([*columns, "\0size"], axis=1)
    table = open_table(given, text=columns)
    columns = find_columns(table, columns)
    if len(others := [name for name in table.columns if name not in columns]) != 1:
        raise InputError(
            f"population= has the columns {listing(table.columns)}; give it {listing(columns)} and sizes."
        )
    frame = table.frame()
    names = read_strata(table, frame, (*columns,) if columns[1:] else columns[0])
    if (lacking := stratum_codes(sampled, pd.unique(stratum_keys(names))) < 0).any():
        raise InputError(
            f"population= lacks {listing(sampled[lacking], 4)}; give a size for every sampled cell."
        )
    if (twice := pd.Index(stratum_keys(names)).duplicated()).any():
        raise InputError(f"population= has {listing(names[twice], 4)} twice; give each cell one row.")
    if not (sizes := read_weights(table, frame, others[0])).sum() > 0:
        raise InputError("The sizes in population= are all 0; give each cell's number of people.")
    place = stratum_codes(names, sampled)
    return pd.Series(sizes, np.where(place < 0, names.astype(object), sampled.astype(object)[place]))


def need_all_sampled(problem: Problem) -> None:
    if (strata := problem.strata) and not strata.rows.all():
        raise InputError(
            f"population= names {listing(strata.names[strata.rows == 0], 4)}, with no sample; with pools, "
            "rates by stratum or latent classes, give just the sampled strata."
        )


def cell_values(names: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each crossed column, its values as first written, and each cell's position (T,) among them."""
    found = []
    for written in np.array([name.split(CROSS) for name in names]).T:
        codes = pd.factorize(stratum_keys(written))[0]
        found.append((written[np.unique(codes, return_index=True)[1]], codes))
    return found

"""An error matrix from a sample that was stratified by result, as in checking a map or a screen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.names import listing, stratum_keys
from bayesshift.io.tables import open_table
from bayesshift.models.confusion import ConfusionModel
from bayesshift.models.options import draws_for
from bayesshift.posterior.core import Posterior
from bayesshift.problem.prepare import Options, prepare
from bayesshift.problem.prior import Prior
from bayesshift.problem.target import Batch, ScoredReader
from bayesshift.sampling.routes import generator

MOST_REVIEWED = 5_000_000


def from_audit(
    counts: Any, sizes: Any, *, positive: Any = None, draws: int | None = None, seed: int = 0
) -> Posterior:
    """The prevalence, and the results' error rates, from a review of some rows of each result.

    Parameters
    ----------
    counts : frame or array of shape (J, K)
        The reviewed rows. Its rows are the results, and its columns the true classes.
    sizes : dict, Series or list of J numbers
        All rows with each result, the reviewed ones among them.
    positive : class, optional
    draws, seed : int

    Examples
    --------
    >>> post = from_audit([[120, 2], [30, 70]], [9_000, 1_000])
    >>> post.summary(batch=True).loc[1, ["naive", "mean"]].round(2).tolist()
    [0.1, 0.09]
    """
    from bayesshift.inference.model import draw

    n, rng = draws_for(draws, "moments"), generator(seed)
    table, totals = _read(counts, sizes)
    values = table.to_numpy(int)
    result, truth = (part.repeat(values[values > 0]) for part in np.nonzero(values))
    reviewed = pd.DataFrame({"result": table.index[result]})
    weights, classes = (totals / np.maximum(values.sum(1), 1))[result], table.columns.to_numpy()[truth]
    model = ConfusionModel().fit(
        reviewed, classes, positive=positive, weights=weights, confirm=["result", *pd.unique(classes)]
    )
    fit, names = model.fit_, pd.DataFrame({"result": table.index})
    evidence = replace(model._evidence, folds=None)  # each result is then one band
    ratios = evidence.held_out(evidence.read(open_table(names, text=["result"]), names))
    source, rest = replace(fit.source, log_ratio=ratios[result]), totals - values.sum(1)
    own = replace(Batch.of(ratios[result], np.ones(len(result))), label=source.labels.y)
    others = Batch.of(ratios, np.ones(len(rest))).scaled(rest)[np.flatnonzero(rest)]
    reader = ScoredReader(open_table([]), evidence, source.classes, batch=others)
    problem = prepare(source, fit.probe, reader, Options(Prior(), audit="score", own_rows=own))
    model.fit_ = replace(fit, evidence=evidence, source=source)
    return model._posterior(problem, draw(problem, n, rng), "moments")


def _read(counts: Any, sizes: Any) -> tuple[pd.DataFrame, np.ndarray]:
    try:
        table = pd.DataFrame(counts).astype(float)
        totals = pd.Series(sizes).astype(float)
    except (TypeError, ValueError):
        raise InputError(
            "counts must be a table of numbers, and sizes one number for each of its rows."
        ) from None
    if isinstance(sizes, Mapping | pd.Series):
        totals = totals.set_axis(stratum_keys(totals.index))
        totals = totals[~totals.index.duplicated(keep=False)].reindex(stratum_keys(table.index))
    if len(sizes) != len(table) or totals.isna().any():
        raise InputError(
            f"sizes must give the rows with each of the results {listing(table.index)}, and no other."
        )
    values, totals = table.to_numpy(), totals.to_numpy()
    if not ((values >= 0) & (values % 1 == 0)).all() or not 0 < values.sum() <= MOST_REVIEWED:
        raise InputError(f"counts must be whole numbers of reviewed rows, up to {MOST_REVIEWED:,} in all.")
    if (over := ~(np.isfinite(totals) & (totals >= values.sum(1)))).any():
        raise InputError(
            f"The result {listing(table.index[over], 1)} has more reviewed rows than its size; give "
            "sizes as numbers of rows, not shares or areas, and results down the side of counts."
        )
    if (unseen := (totals > 0) & ~values.any(1)).any():
        raise InputError(
            f"No row with the result {listing(table.index[unseen], 1)} was reviewed; review some."
        )
    if not values.any(0).all():
        raise InputError(
            f"No reviewed row is truly {listing(table.columns[~values.any(0)], 1)}; review more, or drop it."
        )
    return table[totals > 0], totals[totals > 0]

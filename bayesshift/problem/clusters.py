"""Rows that share a prompt, a patient or a village say less than as many separate rows would."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit


def design_effect(
    values: np.ndarray,
    weight: np.ndarray,
    square: np.ndarray,
    cluster: np.ndarray | None,
    stratum: np.ndarray,
) -> np.ndarray:
    """How many rows it takes, in each stratum, to say as much of the mean of `values` (n, F) as one would.

    Rows may be a sample that stands for more: `weight` and `square` add up their weights and squared weights.
    The correlation within a cluster is pooled over strata. Few clusters widen the answer as Student's t does.
    """
    count = stratum.max(initial=0) + 1
    if cluster is None or not len(cluster):
        return np.ones(count)
    cell = pd.factorize(pd.factorize(cluster)[0] * count + stratum)[0]
    home = stratum[np.unique(cell, return_index=True)[1]]
    pairs = np.bincount(home, np.bincount(cell, weight) ** 2, count) - np.bincount(stratum, weight**2, count)
    if len(home) == len(cell) or not pairs.sum() > 0:
        return np.ones(count)
    gaps = centred(values, weight, stratum)
    each = np.vecdot(gaps, gaps)
    together = (totals(gaps * weight[:, None], cell) ** 2).sum() - weight**2 @ each
    crowding = np.maximum(pairs, 0) / (np.bincount(stratum, square, count) + 1e-300)
    df = len(home) - len(np.unique(home))
    if df < 1 or not square @ each > 1e-24 * square.sum():  # nothing shows how alike they are
        return 1 + crowding
    pooled = (1 + together / (square @ each)) * len(home) / df
    correlation = np.clip((pooled - 1) * square.sum() / pairs.sum(), 0, 1)
    return (1 + correlation * crowding) * (stdtrit(max(df, 3), 0.975) / ndtri(0.975)) ** 2


def centred(values: np.ndarray, weight: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Values (n, F) less their stratum's weighted mean."""
    means = totals(values * weight[:, None], stratum) / (np.bincount(stratum, weight)[:, None] + 1e-300)
    return values - means[stratum]


def totals(values: np.ndarray, code: np.ndarray, count: int = 0) -> np.ndarray:
    """The sums (C, F) of values (n, F) under each code."""
    shape = max(count, code.max(initial=-1) + 1), len(code)
    return csr_array((np.ones(len(code)), (code, np.arange(len(code)))), shape) @ values

"""Rows that share a prompt, a patient or a village say less than as many separate rows would."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

MOST_PAIRED = 200  # strata; between more, shared clusters are left out of account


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


def covariance(errors: np.ndarray, cluster: np.ndarray | None, stratum: np.ndarray) -> np.ndarray | None:
    """Between strata (F, T, T), of the sums of the rows' `errors` (n, F); None if they share no cluster."""
    if cluster is None or not 1 < (count := stratum.max() + 1) <= MOST_PAIRED:
        return None
    code = pd.factorize(cluster)[0]
    if len(np.unique(code * count + stratum)) == code.max() + 1:
        return None
    sums = (csr_array((own, (code, stratum))) for own in errors.T)
    return np.array([(own.T @ own).toarray() for own in sums])


def shared_part(between: np.ndarray | None) -> np.ndarray | None:
    """The part (T, F) of each stratum's sampling variance that it has in common with every other."""
    if between is None:
        return None
    sd = np.sqrt(between.diagonal(axis1=1, axis2=2)) + 1e-150
    return np.clip((between / sd[:, None] / sd[..., None]).min(2), 0, 0.9).T


def correlated(draws: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Shares (S, T, K) with the same margins, reordered to have these sampling covariances (K, T, T) too."""
    result, k = draws.copy(), draws.shape[2]
    for j in range(int(k == 2), k):
        own, sd = draws[..., j], draws[..., j].std(0) + 1e-150
        scores = ndtri((own.argsort(0).argsort(0) + 0.5) / len(own))
        # A posterior that is surer than its own sample would make it has that much less to share.
        scale = 1 / np.maximum(sd, np.sqrt(between[j].diagonal()))
        now = np.corrcoef(scores.T)
        wanted = np.clip(now + between[j] * np.outer(scale, scale), -0.95, 0.95)
        np.fill_diagonal(wanted, 1)
        scores = scores @ _power(now, -0.5) @ _power(wanted, 0.5)
        result[..., j] = np.take_along_axis(np.sort(own, 0), scores.argsort(0).argsort(0), 0)
    if k == 2:
        result[..., 0] = 1 - result[..., 1]
    return result / result.sum(2, keepdims=True)


def _power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, 0.02) ** power @ axes.T


def centred(values: np.ndarray, weight: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Values (n, F) less their stratum's weighted mean."""
    means = totals(values * weight[:, None], stratum) / (np.bincount(stratum, weight)[:, None] + 1e-300)
    return values - means[stratum]


def totals(values: np.ndarray, code: np.ndarray, count: int = 0) -> np.ndarray:
    """The sums (C, F) of values (n, F) under each code."""
    shape = max(count, code.max(initial=-1) + 1), len(code)
    return csr_array((np.ones(len(code)), (code, np.arange(len(code)))), shape) @ values

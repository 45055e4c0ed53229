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
    if cluster is None or not len(cluster):
        return np.ones(stratum.max(initial=0) + 1)
    crowding = pairs(weight, cluster, stratum) / (np.bincount(stratum, square) + 1e-300)
    if not crowding.any():
        return 1 + crowding
    rho = correlation(centred(values, weight, stratum), weight, square, cluster, stratum)
    return (1 + rho * crowding) * widening(cluster, stratum)


def pairs(terms: np.ndarray, cluster: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """In each stratum, the sum of the products of `terms` (n,) or (n, F) over pairs in one cluster."""
    cell, terms = _cells(cluster, stratum), terms.reshape(len(terms), -1)
    each = np.vecdot(terms, totals(terms, cell)[cell] - terms) * (np.bincount(cell) > 1)[cell]
    return np.bincount(stratum, each)


def correlation(
    gaps: np.ndarray, weight: np.ndarray, square: np.ndarray, cluster: np.ndarray, stratum: np.ndarray
) -> float:
    """Of `gaps` (n, F) from their stratum's mean, within a cluster; 1 where nothing shows it."""
    spread, crowd = square @ np.vecdot(gaps, gaps), pairs(weight, cluster, stratum).sum()
    count, df = _counts(cluster, stratum)
    if df < 1 or not (crowd > 0 and spread > 1e-24 * square.sum()):
        return 1.0
    effect = (1 + pairs(gaps * weight[:, None], cluster, stratum).sum() / spread) * count / df
    return float(np.clip((effect - 1) * square.sum() / crowd, 0, 1))


def widening(cluster: np.ndarray, stratum: np.ndarray) -> float:
    """The factor on a variance that was estimated from so few clusters."""
    return float(stdtrit(max(_counts(cluster, stratum)[1], 3), 0.975) / ndtri(0.975)) ** 2


def _cells(cluster: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.factorize(cluster)[0] * (stratum.max() + 1) + stratum)[0]


def _counts(cluster: np.ndarray, stratum: np.ndarray) -> tuple[int, int]:
    """The clusters, once for each stratum that they are in, and their degrees of freedom."""
    count = int(_cells(cluster, stratum).max()) + 1
    return count, count - int(np.count_nonzero(np.bincount(stratum)))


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

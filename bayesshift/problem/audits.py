"""A target with some labelled rows, counted by stratum and by band of the score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesshift.formulas.correction import reweight
from bayesshift.io.records import record
from bayesshift.problem.clusters import centred, correlation, covariance, pairs, totals, widening
from bayesshift.problem.source import kish
from bayesshift.problem.target import Batch

BANDS, STRATUM_BANDS = 8, 4
MOST_RESULTS = 24  # evidence with no more outcomes has a band for each
KEPT_ROWS = 4_000  # of those with no label


@record
class Audits:
    """T strata that have labels, or else the whole target, each in B bands. Masses sum to 1 in a stratum."""

    strata: np.ndarray  # (T,): their positions among all strata
    counts: np.ndarray  # (T, B, K): effective labelled rows
    known: np.ndarray  # (T, B, K): their mass
    rest: np.ndarray  # (T, B): the mass of the other rows
    rest_rows: np.ndarray  # (T, B): their effective number
    log_ratio: np.ndarray  # (3, T, B, K): of all rows, of the labelled ones, and of the rest
    size: np.ndarray  # (T,): effective rows, as a sample of the population
    effect: float  # how many labels it takes to say as much as one of a row by itself
    # Rows that stand for the target: every labelled one, and some others from each cell.
    row_log_ratio: np.ndarray  # (m, K)
    row_label: np.ndarray  # (m,): or -1
    row_cell: np.ndarray  # (m,): t · B + b; in a stratum with no labels, T · B + its position
    row_mass: np.ndarray  # (m,)
    between: np.ndarray | None = None  # (2, K, T, T): if strata share clusters, of populations and of batches

    @classmethod
    def of(cls, rows: Batch, pilot: np.ndarray) -> "Audits":
        """`rows.stratum` holds positions, and `pilot` (K,) is a rough prevalence with no 0."""
        k, labelled, count = len(pilot), rows.label >= 0, rows.stratum.max() + 1
        strata = np.unique(rows.stratum[labelled & (rows.weight > 0)])
        p = reweight(rows.log_ratio, pilot)
        band, bands = score_bands(p, rows.weight, BANDS if count == 1 else STRATUM_BANDS)
        place, shape = np.full(count, -1), (len(strata), bands)
        place[strata], n = np.arange(len(strata)), len(strata) * bands
        cell = np.where(place[rows.stratum] < 0, n + rows.stratum, place[rows.stratum] * bands + band)
        mass = rows.weight / (np.bincount(rows.stratum, rows.weight) + 1e-300)[rows.stratum]

        def by_cell(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return totals(values * weights[:, None], cell, n)[:n].reshape(*shape, -1)

        # A band's labelled rows stand for it, by their chances of being picked if those are known.
        truth, stands = np.eye(k)[rows.label], _over_chance(rows, cell) * mass * labelled
        counts = by_cell(truth, stands)
        counts *= (kish(stands, cell, n + count)[:n].reshape(shape) / (counts.sum(2) + 1e-300))[..., None]
        means = [by_cell(p, weights) for weights in (mass, stands, mass * ~labelled)]
        means = [own + 1e-9 * means[0] + 1e-30 * pilot for own in means]
        log_ratio = np.log([own / own.sum(2, keepdims=True) / pilot + 1e-4 for own in means])

        own, others = place[rows.stratum] >= 0, rows.weight * ~labelled
        effect, whole, between = _clustered(
            replace(rows, stratum=place[rows.stratum])[own], p[own], stands[own]
        )
        size = np.bincount(rows.stratum, rows.weight) ** 2 / (np.bincount(rows.stratum, rows.square) + 1e-300)
        rest_rows = np.bincount(cell, others, n) ** 2 / (
            np.bincount(cell, rows.square * ~labelled, n) + 1e-300
        )
        kept, kept_mass = _some_of_each(cell, labelled, mass, p)
        return cls(
            strata=strata,
            counts=counts / effect[:, None, None],
            known=by_cell(truth, mass * labelled),
            rest=np.bincount(cell, mass * ~labelled, n)[:n].reshape(shape),
            rest_rows=rest_rows[:n].reshape(shape) / effect[:, None],
            log_ratio=log_ratio - log_ratio.mean(3, keepdims=True),
            size=size[strata] / whole,
            effect=float(effect.mean()),
            row_log_ratio=rows.log_ratio[kept],
            row_label=rows.label[kept],
            row_cell=cell[kept],
            row_mass=kept_mass,
            between=between,
        )

    @classmethod
    def unscored(cls, counts: np.ndarray, rows: np.ndarray) -> "Audits":
        """Counts (T, K) of labelled cases that have no score, beside this many rows (T,) that have."""
        strata = np.flatnonzero(counts.any(1))
        counts, rows, none = counts[strata, None], rows[strata, None], np.zeros(0, int)
        size = rows + counts.sum(2)
        cells = counts / size[..., None], rows / size, rows, np.zeros((3, *counts.shape))
        return cls(
            strata, counts, *cells, size[:, 0], 1.0, np.zeros((0, counts.shape[2])), none, none, 1.0 * none
        )

    @property
    def mass(self) -> np.ndarray:
        """(T, B)."""
        return self.known.sum(2) + self.rest

    @property
    def unforetold(self) -> np.ndarray:
        """(T, B): each class's part of one imagined row a stratum, for errors that nothing foretold."""
        return self.mass / self.counts.shape[2]

    @property
    def are_results(self) -> bool:
        """Whether each band is one outcome of the evidence."""
        return bool(np.ptp(self.log_ratio, axis=0).max() < 1e-6)

    def rough(self) -> np.ndarray:
        """Shares (T, K) from each band's labels, or where those are few from its scores."""
        overall = self.counts.sum(1, keepdims=True) + 0.5
        chance = self.counts + reweight(self.log_ratio[2], overall / overall.sum(2, keepdims=True))
        return (self.known + self.rest[..., None] * chance / chance.sum(2, keepdims=True)).sum(1)


def doubt(p: np.ndarray) -> np.ndarray:
    """The deviation (n,) of a row's class about its probabilities (n, K)."""
    return np.sqrt(np.maximum(1 - np.vecdot(p, p), 0))


def score_bands(p: np.ndarray, weight: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """Each row's band, and their number. They are narrowest where the class is most in doubt."""
    k, appeal = p.shape[1], weight * (1 + doubt(p) / (np.average(doubt(p), weights=weight) + 1e-300))

    if (outcomes := pd.factorize((p @ np.sqrt(np.arange(k))).round(12), sort=True))[0].max() < MOST_RESULTS:
        return outcomes[0], max(len(outcomes[1]), count)

    def cut(key: np.ndarray, appeal: np.ndarray, count: int) -> np.ndarray:
        levels, level = np.unique(key.round(12), return_inverse=True)
        if len(levels) <= count:
            return level
        mass = np.bincount(level, appeal) + 1e-300
        return np.minimum((mass.cumsum() - mass / 2) / mass.sum() * count, count - 1).astype(int)[level]

    if k == 2:
        return cut(p[:, 1], appeal, count), count
    each, band = max(round(count / k), 1), p.argmax(1)
    within = np.zeros(len(p), int)
    for own in (band == j for j in range(k * (each > 1))):
        within[own] = cut(p[own].max(1), appeal[own], each)
    return band * each + within, k * each


def _clustered(
    rows: Batch, p: np.ndarray, stands: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """As a survey's regression estimator has them: the design effects (T,) of the labels as a sample of the
    rows, and of the rows as one of their population; and `Audits.between`.
    """
    stratum, cluster, seen = rows.stratum, rows.cluster, stands > 0
    if cluster is None:
        return np.ones(stratum.max() + 1), np.ones(stratum.max() + 1), None
    total = np.bincount(stratum, rows.weight)[stratum]
    mass, square, stands = (
        rows.weight / total,
        rows.square / total**2,
        stands / np.bincount(stratum, stands)[stratum],
    )
    truth, fitted = (centred(own, stands, stratum) for own in (np.eye(p.shape[1])[rows.label], p))
    slope = totals(stands[:, None] * truth * fitted, stratum) / (
        totals(stands[:, None] * fitted**2, stratum) + 1e-9
    )
    slope = np.clip(slope, 0, 1.5)[stratum]
    miss = truth - slope * fitted
    error = miss * stands[:, None] + slope * centred(p, mass, stratum) * mass[:, None]

    # What a cluster's rows share cancels out wherever it has its fair part of the labels.
    lever = np.where(seen, (stands - mass) ** 2, square)
    alike = correlation(miss[seen], stands[seen], stands[seen] ** 2, cluster[seen], stratum[seen])
    uneven = np.maximum(pairs(stands - mass, cluster, stratum), 0)
    crowding, factor = uneven / (np.bincount(stratum, lever) + 1e-12), widening(cluster[seen], stratum[seen])
    effect = (1 + alike * crowding) * (1 + (factor - 1) * np.minimum(crowding, 1))

    unsure, spread = (np.bincount(stratum, stands * np.vecdot(own, own)) for own in (miss, truth))
    crowd = pairs(mass, cluster, stratum)
    shared = (pairs(error, cluster, stratum) - alike * unsure * uneven).sum()
    count = len(np.unique(cluster))
    rho = (
        np.clip(shared / (spread @ crowd) * count / max(count - 1, 1), 0, 1) if spread @ crowd > 1e-20 else 1
    )
    whole = (1 + rho * crowd / np.bincount(stratum, square)) * (
        widening(cluster, stratum) if crowd.any() else 1
    )

    rest = np.sqrt(np.maximum(1 - np.bincount(stratum, mass * seen), 0))[stratum]
    both = [covariance(own, cluster, stratum) for own in (error, miss * (stands * rest)[:, None])]
    return effect, whole, None if both[0] is None else np.array(both)


def _over_chance(rows: Batch, cell: np.ndarray) -> np.ndarray:
    """One over each row's chance of a label; where that is not given, as for its cell's other rows."""
    if rows.chance is None:
        return np.ones(len(rows))
    given = np.isfinite(rows.chance) & (rows.label >= 0)
    inverse = np.divide(1, rows.chance, out=np.zeros(len(rows)), where=given)
    usual = (np.bincount(cell, inverse) + 1e-9) / (np.bincount(cell, given) + 1e-9)
    return np.where(given, inverse, usual[cell])


def _some_of_each(
    cell: np.ndarray, labelled: np.ndarray, mass: np.ndarray, p: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The labelled rows, and others evenly along each cell's scores; with the mass that each stands for."""
    others = np.flatnonzero(~labelled)
    others = others[np.lexsort((p[others, -1], cell[others]))]
    own, sizes = cell[others], np.bincount(cell[others])
    step = -(-sizes // max(KEPT_ROWS // max(int(np.count_nonzero(sizes)), 1), 10))[own]
    rank = np.arange(len(own)) - (sizes.cumsum() - sizes)[own]
    starts = np.flatnonzero(rank % step == 0)
    middles = (starts + np.append(starts[1:], len(own))[: len(starts)]) // 2
    each = np.add.reduceat(mass[others], starts) if len(starts) else np.zeros(0)
    return np.append(np.flatnonzero(labelled), others[middles]), np.append(mass[labelled], each)

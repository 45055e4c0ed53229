"""Two plain classifiers that add up a term for each column. They learn from fewer labels than trees need."""

import numpy as np

from bayesshift.formulas.gaussian import Statistics
from bayesshift.io.records import record
from bayesshift.problem.source import Labels

KNOTS = 33
CLIP = 3.0  # standard deviations
RIDGE = 5.0  # times the terms' total variance within a class, in rows
MOST_TERMS = 1_000
MOST_CELLS = 10_000_000  # rows times terms; beyond it, rows are sampled
LEAST_ROWS = 3  # in a bucket; fewer teach little, and would put a person's class in a saved model


@record
class Curves:
    """Log ratios that are a sum of broken lines, one for each feature in standard units."""

    knots: np.ndarray  # (d, B)
    heights: np.ndarray  # (d, B, K)

    @classmethod
    def by_fold(cls, rows: np.ndarray, labels: Labels, fold: np.ndarray) -> list["Curves | None"]:
        """Without each fold, a ridge discriminant on ranks, their distances from the middle, and values."""
        k, most = len(labels.classes), MOST_CELLS // (3 * rows.shape[1] * len(labels.classes))
        kept = np.concatenate([own[:: -(-len(own) // max(most, 100))] for own in labels.members])
        columns = rows[kept].T.clip(-CLIP, CLIP, order="C")
        knots, shapes = zip(*map(_shapes, columns), strict=True)
        if (ends := np.cumsum([*map(len, shapes)]))[-1] > MOST_TERMS:
            return [None] * (fold.max() + 1)
        terms = np.array(
            [
                np.interp(x, at, shape)
                for x, at, own in zip(columns, knots, shapes, strict=True)
                for shape in own
            ]
        ).T.copy()
        terms -= (centre := terms.mean(0))

        def fit(weights: np.ndarray) -> "Curves":
            seen = Statistics.of(terms, labels.y[kept], k, weights, shared=True)
            within = seen.scatter[0] / (n := seen.counts.sum())
            ridge = (RIDGE * np.trace(within) + 1e-3) / n
            slopes = np.linalg.solve(within + ridge * np.eye(len(within)), seen.means.T)
            offset = ((centre + seen.means / 2) * slopes.T).sum(1)
            heights = [own.T @ part for own, part in zip(shapes, np.split(slopes, ends[:-1]), strict=True)]
            return cls(np.array(knots), np.array(heights) - offset / len(heights))

        return [fit(labels.weights[kept] * (fold[kept] != i)) for i in range(fold.max() + 1)]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((len(rows), self.heights.shape[2]))
        for x, knots, heights in zip(rows.T, self.knots, self.heights, strict=True):
            place = np.interp(x, knots, np.arange(len(knots)))
            left, rise = place.astype(int), np.diff(heights, axis=0, append=0)
            total += heights.take(left, 0) + (place - left)[:, None] * rise.take(left, 0)
        return total


def _shapes(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A feature's knots (B,), and its terms at them (1 or 3, B), each with a range of about 1."""
    values = np.sort(column)
    knots = values[np.linspace(0, len(values) - 1, KNOTS).astype(int)]
    rank = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values)) - 0.5
    if np.count_nonzero(np.diff(values)) < 2:
        return knots, 2 * rank[None]
    return knots, np.stack([rank, 2 * np.abs(rank), knots / (2 * CLIP)])


@record
class Tallies:
    """Naive Bayes on the buckets of text columns that have too many categories for a flag each."""

    log_ratios: np.ndarray  # (buckets, K)

    @classmethod
    def fit(cls, buckets: np.ndarray, size: int, labels: Labels, keep: np.ndarray) -> "Tallies":
        """From the rows to `keep` of `buckets` (n, L), numbered below `size` and apart by column."""
        k, y, weights = len(labels.classes), labels.y[keep], labels.weights[keep]
        share, log_ratios = np.bincount(y, weights, k) / weights.sum() + 1e-12, np.zeros((size, k))
        for column in buckets[keep].T:
            codes, place, rows = np.unique(column, return_inverse=True, return_counts=True)
            seen = np.bincount(place * k + y, weights, len(codes) * k).reshape(-1, k)[rows >= LEAST_ROWS]
            expected = seen.sum(1, keepdims=True) * share + 1e-12
            # Each ratio has a Gamma prior of mean 1, whose variance is what chance does not explain.
            excess = ((seen - expected) ** 2 / expected).sum() - max(len(seen) - 1, 0) * (k - 1)
            variance = max(excess, 0) / max((expected * (1 - share)).sum(), 1)
            log_ratios[codes[rows >= LEAST_ROWS]] = np.log1p(variance * seen) - np.log1p(variance * expected)
        return cls(log_ratios)

    def __call__(self, buckets: np.ndarray) -> np.ndarray:
        return np.sum([self.log_ratios[column] for column in buckets.T], axis=0)

"""The source's groups or periods, as a record of how the prevalence and the scores have moved."""

import numpy as np

from bayesshift.io.records import record
from bayesshift.problem.source import Source, kish

LEAST_ROWS = 10  # a smaller group says nothing of its prevalence
MOST_GROUPS = 60  # the latest or the largest
TREND = 0.7  # the weight of each period in the trend, over that of the next
TRUST = 6  # the number of groups that it takes to half believe that classes differ in how much they vary


def relative(variance: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The variances of independent log shares that give shares (..., K) about this variance."""
    return variance / (share**2 * (1 - share))


def centred(logs: np.ndarray) -> np.ndarray:
    return logs - logs.mean(-1, keepdims=True)


@record
class History:
    """G groups, in the order in which each is forecast from those before it."""

    counts: np.ndarray  # (G, K): effective rows
    mean: np.ndarray  # (G, K): of the rows' probabilities
    times: np.ndarray | None  # (G + 1,): in periods, with the target's last; None for groups

    @classmethod
    def of(cls, source: Source, p: np.ndarray, now: float | None) -> "History | None":
        """`now` is the target's time; by default, the period after the last."""
        labels, k = source.labels, p.shape[1]
        if labels.groups is None:
            return None
        count = labels.groups.max() + 1
        mass = np.bincount(labels.groups * k + labels.y, labels.weights, count * k).reshape(count, k)
        total, size = mass.sum(1, keepdims=True) + 1e-300, kish(labels.weights, labels.groups, count)
        mean = (
            np.column_stack([np.bincount(labels.groups, labels.weights * own, count) for own in p.T]) / total
        )
        if (calendar := source.calendar) is None:
            order, times = np.lexsort((mean[:, 0], -size)), None
            order = order[size[order] >= LEAST_ROWS][:MOST_GROUPS]
        else:
            past = calendar.times[:count]
            now = past[-1] + 1 if now is None else now
            order = np.argsort(np.abs(past - now))
            order = np.sort(order[size[order] >= LEAST_ROWS][:MOST_GROUPS])
            times = np.append(past[order], now)
        return cls((mass / total * size[:, None])[order], mean[order], times) if len(order) > 1 else None

    def smoothed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows (G, 1), shares and mean probabilities (G, K), with half a row of the rarest class added."""
        size, share = self.counts.sum(1, keepdims=True), self.counts.sum(0) + 0.5
        share /= share.sum()
        added = np.minimum(0.5 / share.min(), size)
        return (
            size,
            (self.counts + added * share) / (size + added),
            (size * self.mean + added * share) / (size + added),
        )

    def weights(self) -> np.ndarray:
        """(G + 1, 3, G): in the mean, the trend and the last value before each group, and the target."""
        count = len(self.counts)
        before = np.tri(count + 1, count, -1)[1:]
        if self.times is None:
            weights = (before / (1 / self.counts.sum(1) + 0.004))[:, None]
        else:
            apart = np.where(before, np.abs(self.times[1:, None] - self.times[:-1]), np.inf)
            apart -= apart.min(1, keepdims=True)
            weights = np.stack([before, TREND**apart, apart == 0], 1)
        return weights / weights.sum(2, keepdims=True)

    def arrays(
        self, class_mean: np.ndarray, class_variance: np.ndarray, spread: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What `parts.history` needs. The first group is only forecast from."""
        (size, share, mean), weights = self.smoothed(), self.weights()
        log_share, log_mixed = centred(np.log(share)), centred(np.log(share @ class_mean))
        misfit, covariate = centred(np.log(mean)) - log_mixed, log_share - log_mixed

        def by_class(series: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
            squares = ((series[1:] - weights[:-1].mean(1) @ series) ** 2 / unit).mean(0) + 1e-12
            return (
                (len(size) * squares / squares.mean() + TRUST) / (len(size) + TRUST)
                if len(squares) > 2
                else np.ones(2)
            )

        arrays = {
            "history_share": share[1:],
            "history_probability": mean[1:],
            "history_log_mixed": log_mixed[1:],
            "history_share_noise": 1 / (size * share)[1:],
            "history_probability_noise": (relative(share @ class_variance, mean) / size)[1:],
            "history_log_share": weights @ log_share,
            "history_misfit": weights @ misfit,
            "history_covariate": weights @ covariate,
            "history_doubt": 1 + (weights[:, 0] ** 2).sum(1) / (1 if self.times is None else 2),
            "spread_by_class": by_class(log_share, 1),
            "drift_by_class": spread * by_class(misfit - covariate / 2, spread),
        }
        if self.times is not None:
            gaps = np.append(np.diff(self.times[:-1]), np.abs(self.times[:-1] - self.times[-1]).min())
            arrays["history_gap"] = np.maximum(gaps, 1)
        return arrays

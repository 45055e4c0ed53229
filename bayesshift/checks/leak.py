"""Columns that give a class away in the source, because they were filled in after the label was known.

Such a column is a fine marker until the target is seen: only there is it empty, or at odds with the rest.
"""

import numpy as np

from bayesshift.errors import InputError
from bayesshift.evidence.features import Features
from bayesshift.io.names import listing, quote
from bayesshift.io.records import record
from bayesshift.problem.source import Labels, Source
from bayesshift.problem.target import Batch

ROWS = 4_000
CUTS = 16
LEAST_ROWS = 20  # of the target
SURE = 0.8  # a marker this good leaves the other columns no say
ALONE = 0.05  # a sign is one class's alone if no other shows it more often than this
TOLERATED = 0.15  # of the prevalence: how far the other columns may differ from a marker that never varies
MOST_CORRELATED = 300  # with more columns, the second opinion takes them as independent


@record
class Markers:
    """M signs that all but name the class `k`, and a second opinion on it from the other columns."""

    k: int
    names: tuple  # each sign's column
    place: np.ndarray  # (M,): its position among the encoded features
    side: np.ndarray  # (M,): a row shows it if side · value > cut
    cut: np.ndarray  # (M,)
    rates: np.ndarray  # (K, M): how often each class does
    direction: np.ndarray  # (d,): the other columns point to the class if values @ direction > bar
    bar: float
    second: np.ndarray  # (K,): how often they do so in each class
    size: np.ndarray  # (K,): the rows behind those rates

    @classmethod
    def find(cls, labels: Labels, features: Features, values: np.ndarray) -> tuple["Markers", ...]:
        each = max(ROWS // len(labels.classes), 40)
        members = [np.random.default_rng(0).permutation(rows)[:each] for rows in labels.members]
        if min(map(len, members)) < 4 or not values.shape[1]:
            return ()
        values, sizes = values[np.concatenate(members)], np.array([len(rows) for rows in members])
        y, starts = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes
        levels = np.sort(values, 0)[np.linspace(0, len(y) - 1, CUTS + 1).astype(int)]
        sides, cuts = np.repeat([1, -1], len(levels)), np.vstack([levels, -levels])
        shown = (side * values > cut for side, cut in zip(sides, cuts, strict=True))
        rates = np.stack([np.add.reduceat(rows, starts, dtype=np.float32) for rows in shown], 1)
        rates /= sizes[:, None, None]
        runner_up, origins, found = np.partition(rates, -2, axis=0)[-2], features.origins, []
        for k, own in enumerate(rates):
            lead = own - runner_up
            clear = lead > 3 * np.sqrt(0.25 / sizes[k] + runner_up / sizes.min())
            lead *= clear & ((lead >= 0.5) | ((lead >= 0.3) & (runner_up <= 0.01)))
            if (place := np.flatnonzero(lead.any(0))).size:
                best, others = lead.argmax(0)[place], ~np.isin(origins, origins[place])
                names = tuple(features.names[j] for j in origins[place])
                signs = place, sides[best], cuts[best, place], rates[:, best, place]
                found.append(cls(k, names, *signs, *_second_opinion(values, others, y, k)))
        return tuple(
            sorted(found, key=lambda markers: labels.counts[markers.k])
        )  # a message names the rarest

    def confront(self, source: Source, target: Batch, confirmed: np.ndarray) -> None:
        """Refuse the markers that the target belies, but for those `confirmed` (M,)."""
        if len(target) < LEAST_ROWS:
            return
        weights, marks = target.weight / target.weight.sum(), target.features[:, self.place]
        rest = np.delete(self.rates, self.k, 0).mean(0)
        share = np.clip((weights @ (self.side * marks > self.cut) - rest) / (self.rates[self.k] - rest), 0, 1)
        pointed = weights @ (target.features @ self.direction > self.bar)
        error = np.sqrt(0.25 * weights @ weights + 0.125 / self.size.min())
        (low, high), (far_low, far_high) = (self._range(pointed, n * error) for n in (1.5, 3))
        same = (marks == np.median(marks, 0)).mean(0)
        lead, rival = (
            rates[self.k] - np.delete(rates, self.k, 0).max(0) for rates in (self.rates, self.second)
        )
        # Real columns drift or go unrecorded too. A leak is better than all the others, or one class's alone.
        unconfirmed = (same == 1) & (lead > rival) & (np.maximum(high - share, share - low) > TOLERATED)
        outvoted = (self.rates[self.k] - lead <= ALONE) & ((same >= 0.98) | (lead >= SURE))
        outvoted &= np.maximum(far_low - share, share - far_high) > 0.05
        if (leaky := (unconfirmed | outvoted) & ~confirmed).any():
            names = list(dict.fromkeys(name for name, flag in zip(self.names, leaky, strict=True) if flag))
            there = "never varies" if (unconfirmed & leaky).any() else "contradicts the other columns"
            raise InputError(
                f"The column {listing(names)} gives away the class {quote(source.classes[self.k])} in the "
                f"source, but in the target it {there}, as if it is filled in after the outcome. Drop it "
                f"with exclude={names!r}; if it is known beforehand, say confirm={names!r}."
            )

    def _range(self, pointed: float, error: float) -> tuple[float, float]:
        """The prevalences of the class that the other columns allow, whatever the mix of the rest."""
        own, others = self.second[self.k], np.delete(self.second, self.k)
        if own <= others.max():
            return 0, 1
        low = (pointed - error - others.max()) / (own - others.max())
        high = (pointed + error - others.min()) / (own - others.min())
        return min(max(low, 0), 1), min(max(high, 0), 1)


def _second_opinion(
    values: np.ndarray, columns: np.ndarray, y: np.ndarray, k: int
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """A linear discriminant of class k on those columns: fitted to half the rows, and rated on the rest."""
    scale, own, direction = values.std(0), y[::2] == k, np.zeros(values.shape[1])
    columns = columns & (scale > 0) & np.isfinite(scale)
    z = (values[::2, columns] - values[:, columns].mean(0)) / scale[columns]
    slope = z[own].mean(0) - z[~own].mean(0)
    if len(slope) <= MOST_CORRELATED:
        slope = np.linalg.solve(z.T @ z / len(z) + (0.05 + len(slope) / len(z)) * np.eye(len(slope)), slope)
    direction[columns] = slope / scale[columns]
    score = values @ direction
    bar = float(np.median(score[::2][own]) + np.median(score[::2][~own])) / 2
    size = np.bincount(y[1::2])
    return direction, bar, np.bincount(y[1::2], score[1::2] > bar) / size, size

"""Whether labelled target rows were picked by their score, and weights that undo it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesshift.formulas.correction import reweight
from bayesshift.problem.moments import TargetMoments
from bayesshift.problem.source import kish
from bayesshift.problem.target import Batch

MODES = ("random", "score", "class")
LEAST_AUDITS = 4  # fewer cannot stand for a band
PLAIN = 14.0  # the deviance at which a difference in audit rates is plain, allowing for the search


@dataclass(frozen=True)
class Selection:
    """Bands of the score within which rows had the same chance of an audit."""

    tree: Any
    rate: np.ndarray  # the share audited, by band

    @classmethod
    def find(cls, rows: Batch) -> "Selection | None":
        """None if the audited rows look like the rest. `rows.stratum` holds codes."""
        from sklearn.tree import DecisionTreeClassifier

        audited = rows.label >= 0
        n_audited = np.bincount(rows.stratum, rows.rows * audited)
        n_others = np.bincount(rows.stratum, rows.rows * ~audited)
        if not (n_audited * n_others).any():
            return None
        # Strata may be audited at different rates; only differences within them count.
        balance = n_audited / np.maximum(n_others, 1) * n_others[n_audited > 0].sum() / n_audited.sum()
        weight = rows.rows * np.where(audited, 1, balance[rows.stratum])
        gain = PLAIN / (2 * np.log(2) * weight.sum())
        tree = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=12, min_impurity_decrease=gain, random_state=0
        ).fit(_scores(rows.log_ratio), audited, sample_weight=weight)
        if tree.get_n_leaves() == 1:
            return None
        band = tree.apply(_scores(rows.log_ratio))
        return cls(tree, np.bincount(band, rows.rows * audited) / np.maximum(np.bincount(band, rows.rows), 1))

    def band(self, log_ratio: np.ndarray) -> np.ndarray:
        return self.tree.apply(_scores(log_ratio))

    def weights(self, rows: Batch) -> np.ndarray:
        """Weights that make the audited rows stand for their stratum; 0 if one of its bands has too few."""
        audited, shape = rows.label >= 0, (rows.stratum.max() + 1, len(self.rate))
        cell = rows.stratum * shape[1] + self.band(rows.log_ratio)
        total, seen = (
            np.bincount(cell, rows.weight * w, shape[0] * shape[1]).reshape(shape) for w in (1, audited)
        )
        count = np.bincount(cell, audited, total.size).reshape(shape)
        covered = (total * ((count < LEAST_AUDITS) & (seen < total / 2))).sum(1) <= 0.005 * total.sum(1)
        factor = np.divide(total, seen, out=np.zeros(shape), where=seen > 0) * covered[:, None]
        return (rows.weight * factor.ravel()[cell])[audited]


def _scores(log_ratio: np.ndarray) -> np.ndarray:
    if log_ratio.shape[1] == 2:
        return log_ratio[:, 1:] - log_ratio[:, :1]
    p = reweight(log_ratio, np.ones(log_ratio.shape[1]))
    return np.column_stack([p, p.max(1)])


def audited_moments(
    target: TargetMoments, audits: Batch, h: np.ndarray, weights: np.ndarray, *, counted: bool
) -> TargetMoments:
    """Add the audits' class means of h, and if they are `counted`, their class counts."""
    shape = target.audit_counts.shape
    cell = audits.stratum * shape[1] + audits.label
    mass = np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
    total = np.stack([np.bincount(cell, weights * column, mass.size) for column in h.T], -1)
    share = mass / np.maximum(mass.sum(1, keepdims=True), 1e-300)
    return replace(
        target,
        audit_counts=share * kish(weights, audits.stratum, shape[0])[:, None] * counted,
        audit_mean=total.reshape(*shape, -1) / np.maximum(mass, 1e-300)[..., None],
        audit_size=kish(weights, cell, mass.size).reshape(shape),
    )

"""Several columns of scores: one for each class, or one from each of several judges of two classes."""

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.boosting import blend_weights
from bayesshift.evidence.sample import Sample
from bayesshift.io.names import in_class_order, listing
from bayesshift.io.tables import numbers
from bayesshift.problem.source import Labels


def are_judges(sample: Sample) -> bool:
    """Two columns are one for each class if they add up to a constant, or one falls as the other rises."""
    labels, names = sample.labels, sample.frame.columns.tolist()
    if labels is None or len(labels.classes) > 2 or len(names) < 2:
        return False
    if len(names) > 2:
        return True
    values = filled_in(sample, names, True)[0]
    if np.ptp(values.sum(1)) <= 0.05 * np.ptp(values):
        return False
    gaps, scales = np.diff(labels.moments(values)[0], axis=0)[0], values.std(0)
    named = (
        sample.table.named and len({(*in_class_order(n, labels.classes),) for n in (names, names[::-1])}) == 1
    )
    alike = np.abs(gaps).max() < 3 * np.abs(gaps).min() and scales.max() < 2 * scales.min()
    return bool(gaps[0] * gaps[1] > 0 or not (named or alike))


def filled_in(sample: Sample, names: list, lenient: bool) -> tuple[np.ndarray, np.ndarray | None, int]:
    """The scores (n, m); if `lenient`, a blank is its column's mean. Also those, and the rows filled."""
    values = numbers(sample.table, sample.frame, names, allow_missing=lenient)
    if not lenient:
        return values, None, 0
    if (blank := np.isnan(values)).all(0).any():
        raise InputError(f"The column {listing([names[blank.all(0).argmax()]])} is all blank; leave it out.")
    fill = np.nanmean(values, 0)
    return np.where(blank, fill, values), fill, int(blank.any(1).sum())


def are_graders(frame: pd.DataFrame, classes: np.ndarray, *, results: bool) -> bool:
    """Whether these columns are judges whom only a model of features can combine.

    They are if their results have too many combinations to count, or if they grade ordered classes.
    """
    if results:
        return frame.shape[1] > 1 and len(frame.drop_duplicates()) > min(max(len(frame) / 5, 20), 200)
    values = frame.select_dtypes("number").to_numpy(float)
    if len(classes) < 3 or classes.dtype.kind not in "iuf" or values.shape != frame.shape:
        return False
    return len(classes) != frame.shape[1] or bool(np.nanmax(values) > 1 and not np.nanmax(values % 1))


def judge_weights(scores: np.ndarray, labels: Labels) -> np.ndarray:
    """Weights (m,) for the judges' scores (n, m), whatever the scale and the direction of each."""
    means, covariances = labels.moments(scores)
    # Each judge's own linear discriminant, which is on the scale of log odds.
    slopes = (means[1] - means[0]) / (covariances.mean(0).diagonal() + 0.01 * scores.var(0) + 1e-300)
    odds = (scores - means.mean(0)) * slopes
    return slopes * blend_weights(np.stack([0 * odds.T, odds.T], -1), labels)


def refuse_swapped(values: np.ndarray, names: list, labels: Labels) -> None:
    """Each column should be high in its own class. Columns in another order would garble every row."""
    from scipy.optimize import linear_sum_assignment

    standard = (values - values.mean(0)) / (values.std(0) + 1e-300)
    means = np.array([labels.within[rows] @ standard[rows] for rows in labels.members])
    best = linear_sum_assignment(means, maximize=True)[1]
    moved = np.flatnonzero(best != np.arange(len(best)))
    gain = means[moved, best[moved]] - means[moved, moved]
    if (gain > np.maximum(0.5, 6 / np.sqrt(labels.size[moved]))).sum() >= 2:
        raise InputError(
            f"The score columns {listing(names)} do not follow the classes {listing(labels.classes)}; name "
            "them after their classes, or give them in that order, which seems to be "
            f"{listing([names[j] for j in best])}."
        )

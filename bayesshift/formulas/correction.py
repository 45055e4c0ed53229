"""Move class probabilities from one prevalence to another.

Under prior shift P(x | class) is the same in source and target, so
p_k ∝ q_k · π_k(target) / π_k(source).
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from bayesshift.errors import InputError
from bayesshift.io.names import in_class_order

# Probabilities that were rounded for a file sum to 1 only this closely.
_SUM_TOLERANCE = 0.02


def correct(q: ArrayLike, *, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Correct probabilities that are calibrated at the source prevalence to the target prevalence.

    Parameters
    ----------
    q : array_like, shape (..., K), or (n,) or a number with two classes
        Class probabilities. Shapes alone decide how it is read. With two or more axes, the last
        holds the classes. A vector is one row if `source` lists as many classes as the vector has
        entries. Any other vector, or a number, holds probabilities of the positive (second) class.
    source, target : array_like, shape (..., K), or a number with two classes
        Prevalences, as shares or counts. A number is the positive class's share. Leading axes
        broadcast against those of `q`: draws of shape (D, 1, K) and n rows give (D, n, K).

    Returns
    -------
    ndarray
        Probabilities in the form of `q`. A class whose target prevalence is 0 gets 0. A row that
        rules out every class present in the target gets the target prevalence.

    Examples
    --------
    >>> correct([0.5, 0.9], source=0.5, target=0.1).round(2)
    array([0.1, 0.5])
    >>> correct([0.2, 0.3, 0.5], source=[0.2, 0.3, 0.5], target=[0.6, 0.4, 0.0]).round(2)
    array([0.6, 0.4, 0. ])
    """
    source, target = by_column(source, q), by_column(target, q)
    q = as_numbers(q, "q")
    one_row = q.ndim == 1 and as_numbers(source, "source").shape[-1:] == q.shape
    positive_only = q.ndim < 2 and not one_row
    q = as_probabilities(q, "q", positive_only=positive_only)
    source, target = _shift(source, target, q.shape)
    with np.errstate(divide="ignore"):
        p = reweight(np.log(q) - np.log(source), target)
    return p[..., 1][()] if positive_only else p


def correct_log_scores(log_scores: ArrayLike, *, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Correct log probabilities or logits (..., K), and return log probabilities (..., K).

    This keeps probabilities that are too small for a float. `source` and `target` are as in `correct`.
    """
    source, target = by_column(source, log_scores), by_column(target, log_scores)
    scores = as_numbers(log_scores, "log_scores")
    if scores.ndim == 0 or np.isnan(scores).any():
        raise InputError("log_scores must have one column a class and no NaN; fill or drop those rows.")
    source, target = _shift(source, target, scores.shape)
    return _log_posterior(scores - np.log(source), target)


def correct_odds(odds: ArrayLike, *, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Two classes: corrected odds = odds · odds(target prevalence) / odds(source prevalence).

    `odds` has any shape; `source` and `target` are numbers or pairs (..., 2).
    """
    odds = as_numbers(odds, "odds")
    if not (odds >= 0).all():
        raise InputError(f"odds holds {odds.min():g}, but odds are at least 0; give p / (1 - p).")
    shift = intercept_adjustment(source=source, target=target)
    if shift.shape[-1] != 2:
        raise InputError(f"Odds need 2 classes, not {shift.shape[-1]}; use correct() for more.")
    log_factor = shift[..., 1] - shift[..., 0]
    with np.errstate(all="ignore"):
        return np.exp(np.where(np.isinf(log_factor), log_factor, np.log(odds) + log_factor))


def intercept_adjustment(*, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """What to add to each class's intercept in a softmax model: log(target / source), shape (..., K).

    For a two-class logistic model, add the second entry less the first.
    """
    source, target = _shift(by_column(source), by_column(target), as_prevalence(source, "source").shape)
    with np.errstate(divide="ignore"):
        return np.log(target) - np.log(source)


def reweight(log_ratio: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """softmax(log_ratio + log prevalence) over the last axis, with no checks of its input.

    Parameters
    ----------
    log_ratio : ndarray, shape (..., K)
        Log likelihood of each class, up to a constant in each row. It may be infinite.
    prevalence : ndarray, shape (..., K)
        Broadcast against `log_ratio`. A prevalence of 0 gives exactly 0.
    """
    log_ratio, prevalence = np.asarray(log_ratio, dtype=float), np.asarray(prevalence, dtype=float)
    # Exponentiate before broadcasting over draws, and redo in logs only the rows that leave the safe range.
    with np.errstate(all="ignore"):
        ratio = np.exp(log_ratio)
        if ratio.shape[-1] == 2:  # NumPy's inner loop is slow on an axis this short
            joint = [ratio[..., k] * prevalence[..., k] for k in range(2)]
            total = joint[0] + joint[1]
            p = np.empty((*total.shape, 2))
            for k in range(2):
                np.divide(joint[k], total, out=p[..., k])
        else:
            p = ratio * prevalence
            total = p @ np.ones(p.shape[-1])
            p /= total[..., None]
    unsafe = ~((total > 1e-7) & (total < 1e300))
    if unsafe.any():
        log_ratio, prevalence = np.broadcast_arrays(log_ratio, prevalence)
        p[unsafe] = np.exp(_log_posterior(log_ratio[unsafe], prevalence[unsafe]))
    return p


def _log_posterior(log_ratio: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """The logarithm of `reweight`. Classes that tie at an infinite ratio share by their prevalence."""
    log_ratio = np.where(prevalence > 0, log_ratio, -np.inf)
    top = log_ratio.max(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return log_softmax(np.where(log_ratio == top, 0.0, log_ratio - top) + np.log(prevalence), axis=-1)


def by_column(shares: Any, q: Any = None) -> Any:
    """A Series by class, such as `value_counts` gives, in the order of the columns of `q`; else sorted."""
    if not isinstance(shares, pd.Series):
        return shares
    shares = shares.sort_index()
    if isinstance(q, pd.DataFrame):  # its columns may be named for the classes, in any order
        columns = in_class_order(q.columns.tolist(), shares.index)
        return shares.iloc[[columns.index(name) for name in q]] if len(columns) == len(shares) else shares
    return shares


def as_numbers(values: object, name: str) -> np.ndarray:
    """`values` as an array of floats, or an error that names the argument."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or a rectangular array of numbers ({error}).") from None


def as_probabilities(q: np.ndarray, name: str, *, positive_only: bool) -> np.ndarray:
    """Checked rows of class probabilities (..., K), from such rows or from the positive class's column."""
    if q.size and not (q.min() >= 0 and q.max() <= 1):
        bad = q[~((q >= 0) & (q <= 1))][0]
        raise InputError(
            f"{name} holds {bad:g}, but probabilities lie in [0, 1]; "
            "drop missing values, and turn logits or percentages into probabilities."
        )
    if positive_only:
        return np.stack([1 - q, q], axis=-1)
    sums = q @ np.ones(q.shape[-1])
    worst = max(sums.min(initial=1), sums.max(initial=1), key=lambda total: abs(total - 1))
    if abs(worst - 1) > _SUM_TOLERANCE:
        raise InputError(
            f"A row of {name} sums to {worst:g}, not 1; give one column a class, "
            "or a vector of positive-class probabilities with source as one number."
        )
    return q


def as_prevalence(values: ArrayLike, name: str) -> np.ndarray:
    """Checked shares (..., K), from shares, counts or the positive class's share."""
    shares = as_numbers(values, name)
    if shares.ndim == 0:
        if not 0 <= shares <= 1:
            raise InputError(f"{name}={shares:g} is not a prevalence; give a share between 0 and 1.")
        return np.array([1 - shares, shares])
    if shares.shape[-1] < 2:
        raise InputError(f"{name} has shape {shares.shape}; give one share a class along the last axis.")
    valid = np.isfinite(shares) & (shares >= 0)
    if not valid.all():
        raise InputError(f"{name} holds {shares[~valid][0]:g}; give shares or counts of at least 0.")
    total = shares.sum(axis=-1)
    wrong = (shares.max(axis=-1) < 1) & (np.abs(total - 1) > _SUM_TOLERANCE)
    if wrong.any():
        raise InputError(f"{name} sums to {total[wrong][0]:g}; give shares that sum to 1, or counts.")
    return shares / total[..., None]


def as_source(values: ArrayLike) -> np.ndarray:
    """A checked source prevalence (..., K), in which every class is present."""
    source = as_prevalence(values, "source")
    if not source.all():
        raise InputError(
            f"The source prevalence of class {np.argwhere(source == 0)[0, -1]} is 0, so the scores say "
            "nothing about that class; drop it, or give the share that it had in training."
        )
    return source


def check_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which the named shapes (..., K) broadcast, if they agree on the number of classes."""
    listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    if len({shape[-1] for shape in shapes.values()}) > 1:
        raise InputError(f"The number of classes differs ({listed}); put one entry a class on the last axis.")
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise InputError(f"Shapes do not broadcast ({listed}); give draws as (draws, 1, classes).") from None


def _shift(source: ArrayLike, target: ArrayLike, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    source, target = as_source(source), as_prevalence(target, "target")
    check_shapes(scores=shape, source=source.shape, target=target.shape)
    return source, target

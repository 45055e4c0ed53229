"""Decision boundaries between two Gaussian classes, and the rates at which a linear rule acts.

The second class is the positive one, and a rule acts where its probability is at least `threshold`.
Leading axes are draws, and broadcast.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, ndtr

from bayesshift.formulas.correction import as_prevalence


def linear_rule(
    means: ArrayLike, covariance: ArrayLike, prevalence: ArrayLike, threshold: ArrayLike = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """The best rule for classes that share a covariance: act where slope·x + intercept ≥ 0.

    Parameters
    ----------
    means : array_like, shape (..., 2, d)
    covariance : array_like, shape (..., d, d)
        Positive definite.
    prevalence : array_like, shape (..., 2), or the positive class's share
    threshold : array_like, shape (...)

    Returns
    -------
    slope : ndarray, shape (..., d)
    intercept : ndarray, shape (...)
        Only this depends on the prevalence and the costs.
    """
    negative, positive = np.moveaxis(np.asarray(means, dtype=float), -2, 0)
    slope = np.linalg.solve(np.asarray(covariance, dtype=float), (positive - negative)[..., None])[..., 0]
    return slope, _tilt(prevalence, threshold) - np.vecdot(slope, (positive + negative) / 2)


def shared_variance_boundary(
    means: ArrayLike, variance: ArrayLike, prevalence: ArrayLike, threshold: ArrayLike = 0.5
) -> np.ndarray:
    """The boundary (...) on one feature, given `means` (..., 2) and one `variance` (...).

    The rule acts on the positive mean's side. The boundary is infinite if it always or never acts.

    Examples
    --------
    >>> print(shared_variance_boundary([0, 2], 1, prevalence=0.9).round(4))
    -0.0986
    """
    negative, positive = np.moveaxis(np.asarray(means, dtype=float), -1, 0)
    tilt = np.multiply(variance, _tilt(prevalence, threshold))
    with np.errstate(divide="ignore", invalid="ignore"):
        return (negative + positive) / 2 - np.where(tilt == 0, 0.0, tilt / (positive - negative))


def unequal_variance_boundaries(
    means: ArrayLike, variances: ArrayLike, prevalence: ArrayLike, threshold: ArrayLike = 0.5
) -> np.ndarray:
    """The lower and upper boundary (..., 2) on one feature, given `means` and `variances` (..., 2).

    The narrower class wins between them and the wider outside. Both are NaN if one class wins
    everywhere; one is infinite if the variances are equal.
    """
    m0, m1 = np.moveaxis(np.asarray(means, dtype=float), -1, 0)
    v0, v1 = np.moveaxis(np.asarray(variances, dtype=float), -1, 0)
    # In u = x − m0, the log odds beyond the threshold are (a·u² + 2b·u + c) / 2.
    a, b = 1 / v0 - 1 / v1, (m1 - m0) / v1
    c = 2 * _tilt(prevalence, threshold) + np.log(v0 / v1) - b * (m1 - m0)
    with np.errstate(divide="ignore", invalid="ignore"):
        # This form of the roots stays accurate as the variances approach each other.
        far = -(b + np.copysign(np.sqrt(b**2 - a * c), b))
        return np.sort(np.stack([m0 + far / a, m0 + c / far], axis=-1), axis=-1)


def linear_rule_rate(
    slope: ArrayLike, intercept: ArrayLike, mean: ArrayLike, covariance: ArrayLike
) -> np.ndarray:
    """P(slope·x + intercept ≥ 0) for x ~ N(mean, covariance), of shape (...).

    This is the false positive rate under the negative class, and the sensitivity under the positive.
    `slope` and `mean` are (..., d), `intercept` is (...) and `covariance`, which may be singular,
    is (..., d, d).
    """
    slope = np.asarray(slope, dtype=float)
    centre = np.vecdot(slope, np.asarray(mean)) + np.asarray(intercept)
    variance = np.vecdot(slope, np.matvec(np.asarray(covariance), slope))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(variance > 0, ndtr(centre / np.sqrt(variance)), centre >= 0)[()]


def _tilt(prevalence: ArrayLike, threshold: ArrayLike) -> np.ndarray:
    """The log odds of the prevalence less those of the threshold. A tie at 0 or 1 goes to acting."""
    shares = as_prevalence(prevalence, "prevalence")
    with np.errstate(divide="ignore", invalid="ignore"):
        tilt = np.log(shares[..., 1]) - np.log(shares[..., 0]) - logit(threshold)
    return np.where(np.isnan(tilt), np.inf, tilt)

"""Class means and covariances as users write them, for `Prior` and for `GaussianModel.from_params`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.formulas.gaussian import Array, Units
from bayesshift.io.names import listing, match_class, name_key
from bayesshift.problem.prior import Prior


def read_prior(
    prior: Prior, classes: np.ndarray, names: tuple, units: Units, *, shared: bool
) -> dict[str, Any]:
    """Return the Gaussian fields that `prior` sets, in standard units, as keywords of `ClassPrior.of`."""
    kept, scale = units.kept, units.scale[units.kept]
    given: dict[str, Any] = {}
    if prior.mean is not None:
        given["mean"] = units.standard(read_means(prior.mean, classes, names, "The prior's mean"))
        if prior.mean_sd is None:
            raise InputError(
                "The prior has a mean but no mean_sd; say how far the class means may be from it."
            )
    if prior.mean_sd is not None:
        sd = read_means(prior.mean_sd, classes, names, "The prior's mean_sd")
        if sd.min() <= 0:
            raise InputError(f"The prior's mean_sd has the value {sd.min():g}; give numbers above 0.")
        given["mean_sd"] = np.clip(sd[:, kept] / scale, 1e-8, 1e8)
    if prior.covariance is not None:
        covariance = read_covariances(prior.covariance, classes, names, "The prior's covariance")
        if shared and len(covariance) > 1:
            raise InputError(
                "The prior has a covariance for each class, but the model shares one; give one, or use "
                'covariance="per_class".'
            )
        given["covariance"] = covariance[:, kept[:, None], kept] / scale / scale[:, None]
    if prior.covariance_df is not None:
        rows = _numbers(prior.covariance_df, "The prior's covariance_df")
        if rows.ndim or rows <= 0:
            raise InputError(
                f"The prior's covariance_df is {prior.covariance_df!r}; give one number above 0: the rows "
                "that the prior's covariance is worth."
            )
        given["worth"] = float(rows)
    return given


def read_means(given: Any, classes: np.ndarray, names: tuple, what: str) -> Array:
    """Return (K, D) from a number, a value for each feature, a row for each class, or a dict by class.

    With one feature, a flat list has a value for each class. Frames and series align by name.
    """
    shape = len(classes), len(names)
    if isinstance(given, pd.DataFrame):
        given = dict(given.iterrows())
    elif isinstance(given, pd.Series) and len(names) == 1 and len(given) > 1:
        given = given.to_dict()
    flat_by_class = isinstance(given, Mapping) or len(names) == 1
    if isinstance(given, Mapping):
        given = [_by_feature(value, names, what) for value in _by_class(given, classes, what)]
    values = _numbers(_by_feature(given, names, what), what)
    if values.shape == shape[:1] and flat_by_class:
        values = values[:, None]
    if values.shape not in ((), shape[1:], shape, (shape[0], 1)):
        raise InputError(
            f"{what} has shape {values.shape}; give one number, one for each of the {shape[1]} feature(s), "
            f"or a row for each class: shape {shape}."
        )
    return np.broadcast_to(values, shape)


def read_covariances(given: Any, classes: np.ndarray, names: tuple, what: str) -> Array:
    """Return (1 or K, D, D) from a variance, one for each feature, a matrix, or any of these for each class.

    Those for each class come as a dict, or an array (K, D, D); with one feature, a flat list will do.
    """
    d = len(names)
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and d == 1 < len(given)):
        parts = _by_class(given, classes, what)
    else:
        shape = _numbers(given, what).shape
        per_class = shape[:1] == (len(classes),) and (len(shape) == 3 or d == 1)
        parts = list(given) if per_class else [given]
    return np.stack([_covariance(part, names, what) for part in parts])


def _covariance(given: Any, names: tuple, what: str) -> Array:
    d = len(names)
    if isinstance(given, pd.DataFrame):
        given = _by_feature(_by_feature(given, names, what).T, names, what)
    values = _numbers(_by_feature(given, names, what), what)
    if values.shape not in ((), (d,), (d, d)):
        raise InputError(
            f"{what} has shape {values.shape}; give one variance, one for each of the {d} feature(s), a "
            f"matrix of shape {(d, d)}, or a dict of these by class."
        )
    matrix = values if values.ndim == 2 else np.diag(np.broadcast_to(values, d))
    if np.all(np.diag(matrix) > 0):
        sd = np.sqrt(np.diag(matrix))
        correlation = matrix / sd / sd[:, None]
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-12:
            return matrix
    raise InputError(
        f"{what} is not symmetric and positive definite; give variances above 0, and correlations strictly "
        "between -1 and 1."
    )


def _by_class(given: Mapping, classes: np.ndarray, what: str) -> list:
    placed = {match_class(key, classes): value for key, value in given.items()}
    if len(placed) != len(classes):
        raise InputError(f"{what} names {listing(list(given))}; name each of {listing(classes)}.")
    return [placed[k] for k in range(len(classes))]


def _by_feature(given: Any, names: tuple, what: str) -> Any:
    """Put the rows of a series or frame in the features' order, unless the features have no names."""
    if not isinstance(given, pd.Series | pd.DataFrame) or names == tuple(range(len(names))):
        return given
    place = {name_key(name): j for j, name in enumerate(given.index)}
    if missing := [name for name in names if name_key(name) not in place]:
        raise InputError(f"{what} has no value for {listing(missing)}; give one for each feature.")
    return given.iloc[[place[name_key(name)] for name in names]]


def _numbers(given: Any, what: str) -> Array:
    try:
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not np.isfinite(values).all():
        raise InputError(f"{what} is not a number or an even array of them; give finite numbers only.")
    return values

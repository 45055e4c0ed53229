"""Class means and covariances as users write them, for `Prior` and for `GaussianModel.from_params`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma

from bayesshift.errors import InputError
from bayesshift.formulas.gaussian import Array, Units
from bayesshift.io.names import listing, match_class, name_key

DRAWS = 20_000  # of a distribution, from which its moments are taken
LEAST_WORTH = 0.5  # rows; a vaguer prior on a variance has no mean
HEAVIEST = 5.0  # a deviation this many times the interquartile range is that of a few wild draws


def plain_fields(prior: Any) -> dict[str, Any]:
    """Plain values for the Gaussian fields of a `Prior` that hold PyMC or PreliZ distributions."""
    plain: dict[str, Any] = {}
    for centre, spread, read in (
        ("mean", "mean_sd", _normal),
        ("covariance", "covariance_df", _inverse_gamma),
    ):
        if found := _each(getattr(prior, centre), centre, read):
            if getattr(prior, spread) is not None:
                raise InputError(
                    f"The prior's {centre} is a distribution, which has its own spread; leave out {spread}."
                )
            plain[centre], plain[spread] = found
    if isinstance(worth := plain.get("covariance_df"), dict | list):  # one serves all, so the most cautious
        plain["covariance_df"] = min(worth.values() if isinstance(worth, dict) else worth)
    if found := _each(prior.mean_sd, "mean_sd", _positive_moments):
        plain["mean_sd"] = found[1]
    if found := _each(prior.covariance_df, "covariance_df", _positive_moments):
        plain["covariance_df"] = found[0]
    return plain


def _each(given: Any, name: str, read: Callable[[Any, str], tuple[Any, Any]]) -> tuple[Any, Any] | None:
    """What `read` makes of a distribution, or of each in a dict or list; None where there is none."""
    if hasattr(given, "owner") or hasattr(given, "to_pymc"):
        first, second = read(given, name)
        return np.asarray(first).tolist(), np.asarray(second).tolist()
    parts = given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else ()
    pairs = [pair for part in parts if (pair := _each(part, name, read))]
    if not pairs:
        return None
    if len(pairs) < len(given):
        raise InputError(f"The prior's {name} mixes numbers and distributions; give all as one or the other.")
    first, second = map(list, zip(*pairs, strict=True))
    if isinstance(given, Mapping):
        return dict(zip(given, first, strict=True)), dict(zip(given, second, strict=True))
    return first, second


def _drawn(given: Any, name: str) -> tuple[str, list[Array], Array]:
    """Draws (DRAWS, ...) of a distribution, after its family and parameters if those are conjugate ones."""
    from bayesshift.sampling.backend import pm

    draw = partial(pm.draw, mode="FAST_COMPILE", random_seed=0)
    try:
        with pm.Model(model=None):  # PreliZ would add a variable to any model that the user has open
            variable = given.to_pymc("prior") if hasattr(given, "to_pymc") else given
        node = variable.owner
        if pm.pytensorf.rvs_in_graph(node.inputs):  # its parameters must be drawn afresh each time
            return "", [], draw(variable, DRAWS).astype(float)
        draws = draw(pm.distributions.shape_utils.change_dist_size(variable, DRAWS, expand=True))
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        raise InputError(
            f"The prior's {name} cannot be drawn from; give a proper distribution, such as "
            "pm.Normal.dist(0, 2)."
        ) from error
    if (family := getattr(node.op, "name", "")) not in ("normal", "invgamma"):
        return "", [], draws.astype(float)
    parameters = draw(list(node.op.dist_params(node)))
    return family, [np.broadcast_to(part.astype(float), draws.shape[1:]) for part in parameters], draws


def _normal(given: Any, name: str) -> tuple[Array, Array]:
    """The mean and the deviation of each element."""
    family, parameters, draws = _drawn(given, name)
    if family == "normal":
        return parameters[0], parameters[1]
    if (draws.std(0) > HEAVIEST * np.ptp(np.quantile(draws, [0.25, 0.75], axis=0), axis=0)).any():
        raise InputError(
            f"The prior's {name} has tails too heavy for a variance; give one with lighter tails."
        )
    return draws.mean(0), draws.std(0)


def _positive_moments(given: Any, name: str) -> tuple[Array, Array]:
    """The mean and the root mean square, which is the spread of a normal whose deviation is uncertain."""
    _refuse_negative(_drawn(given, name)[2], name)
    mean, sd = _normal(given, name)
    return mean, np.hypot(mean, sd)


def _inverse_gamma(given: Any, name: str) -> tuple[Array, float]:
    """The expected variances or covariance, and the rows w that they are worth.

    Under the model's prior a variance is InverseGamma(1 + w / 2, w / 2 · its mean). Others are matched
    by the moments of their logs, which exist however heavy the tail.
    """
    family, parameters, draws = _drawn(given, name)
    matrix = draws.ndim > 2 and draws.shape[-1] == draws.shape[-2] and np.allclose(draws, draws.mT)
    variances = draws.diagonal(0, -2, -1) if matrix else draws
    _refuse_negative(variances, name)
    if family == "invgamma":
        shape, scale = parameters
        level, least = np.log(scale) - digamma(shape), shape.min()
    else:
        shapes = np.geomspace(1e9, 1, 2_000)
        logs = np.log(variances + 1e-300)
        level, least = logs.mean(0), np.interp(logs.var(0).max(), polygamma(1, shapes), shapes)
    worth = max(2 * (least - 1), LEAST_WORTH)
    expected = np.exp(level + digamma(1 + worth / 2)) / (worth / 2)
    if not matrix:
        return expected, worth
    factor = np.sqrt(expected / variances.mean(0))
    return draws.mean(0) * factor[..., None] * factor[..., None, :], worth


def _refuse_negative(draws: Array, name: str) -> None:
    if draws.min() < 0:
        raise InputError(f"The prior's {name} can be below 0; give a distribution on positive numbers.")


def read_prior(
    prior: Any, classes: np.ndarray, names: tuple, units: Units, *, shared: bool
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

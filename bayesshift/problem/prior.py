"""A description of the priors, kept apart from the code that builds models."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.gaussian_input import plain_fields
from bayesshift.io.names import match_class
from bayesshift.io.records import record
from bayesshift.problem.belief import Belief, is_distribution

GAUSSIAN_FIELDS = ("mean", "mean_sd", "covariance", "covariance_df")


@record
class Prior:
    """Priors, in the data's own units. Whatever is left out is weak and follows the data's scale.

    Parameters
    ----------
    mean, mean_sd : number or array, optional
        Centre and spread of the normal prior on the class means (`GaussianModel` only).
    covariance : number or array, optional
        The expected covariance within a class (`GaussianModel` only).
    covariance_df : number, optional
        How many rows that expectation is worth. These four fields also take PyMC or PreliZ distributions.
    source_prevalence, target_prevalence : number, list, dict or distribution, optional
        Dirichlet concentrations, which read as counts of rows already seen: ``{0: 18, 1: 2}`` says
        "about 10%, as sure as 20 rows make me". One number serves for every class. A PyMC or PreliZ
        distribution is a Dirichlet, or with two classes any distribution of the positive one's prevalence.
    """

    mean: Any = None
    mean_sd: Any = None
    covariance: Any = None
    covariance_df: Any = None
    source_prevalence: Any = None
    target_prevalence: Any = None

    def __post_init__(self) -> None:
        for name, value in plain_fields(self).items():
            object.__setattr__(self, name, value)
        for name in ("source_prevalence", "target_prevalence"):
            if is_distribution(given := getattr(self, name)):
                object.__setattr__(self, name, Belief.of(given, name))
            elif isinstance(given, dict) and [*given] == [f.name for f in fields(Belief)]:  # as a file has it
                object.__setattr__(self, name, Belief(**given))

    def __repr__(self) -> str:
        given = ((f.name, getattr(self, f.name)) for f in fields(self))
        return f"Prior({', '.join(f'{name}={value!r}' for name, value in given if value is not None)})"

    def concentration(self, name: str, classes: np.ndarray, positive: int | None = 1) -> np.ndarray | None:
        """The Dirichlet concentration (K,) in the field `name`, or None where the default applies."""
        given = getattr(self, name)
        if given is None:
            return None
        if isinstance(given, Belief):
            if len(given.alpha) != len(classes) or (given.single and positive is None):
                raise InputError(
                    f"The prior {name} must be a Dirichlet over the classes {classes.tolist()}; or with two "
                    "classes and positive=, any distribution of that one's prevalence."
                )
            return given.alpha[::-1] if given.single and positive == 0 else given.alpha
        if isinstance(given, int | float | np.number):
            alpha = np.full(len(classes), float(given))
        else:
            alpha = by_class(given, classes, name)
            if np.isclose(alpha.sum(), 1):
                raise InputError(
                    f"The prior {name}={given!r} sums to 1, but it is read as counts; multiply it by the "
                    "number of rows that your belief is worth, or give a known value as "
                    "adapt(prevalence=...)."
                )
        if not np.all(np.isfinite(alpha) & (alpha > 0)):
            raise InputError(f"The prior {name}={given!r} must be counts above 0, such as [18, 2].")
        return alpha


def by_class(given: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """One number a class (K,), from a list in class order or a mapping by class name."""
    if isinstance(given, Mapping | pd.Series):
        named = {match_class(key, classes): value for key, value in given.items()}
        values: Any = [named[k] for k in sorted(named)]
    else:
        values = given
    try:
        return np.asarray(values, dtype=float).reshape(len(classes))
    except (TypeError, ValueError):
        raise InputError(
            f"{name}={given!r} needs one number for each of the classes {classes.tolist()}; "
            "give a list in that order or a dict."
        ) from None


def read_prevalence(given: Any, classes: np.ndarray, name: str = "prevalence") -> np.ndarray:
    """A prevalence (K,) that the user states."""
    values = by_class(given, classes, name)
    if not (np.all(values >= 0) and abs(values.sum() - 1) <= 1e-3 * len(classes)):
        raise InputError(f"{name}={given!r} must be proportions that sum to 1, such as [0.1, 0.9].")
    return values / values.sum()

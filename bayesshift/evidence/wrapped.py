"""Users' scikit-learn classifiers, however wrapped: what each wants to be given, and fitting it to that."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.io.names import tidy

# Settings that name the user's columns, or count them.
BY_COLUMN = ("steps", "transformers", "categorical_features", "monotonic_cst", "interaction_cst")


def nested(thing: Any) -> Iterator[Any]:
    """`thing` and all that it holds: steps, members, splitters, and the candidates of a search."""
    yield thing
    if is_frozen(thing) or isinstance(thing, type):
        return
    held = thing.get_params(deep=False) if hasattr(thing, "get_params") else thing
    for part in held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ():
        yield from nested(part)


def is_frozen(thing: Any) -> bool:
    """Whether it was fitted beforehand, so that cloning and fitting leave it as it is."""
    return type(thing).__name__ == "FrozenEstimator"


def wants_own_columns(estimator: Any) -> bool:
    """Only scikit-learn's plain classifiers are known to want numbers, and not to mind their names."""
    for part in nested(estimator):
        if hasattr(part, "get_params") and not isinstance(part, type):
            settings = [getattr(part, name, None) for name in BY_COLUMN]
            by_column = any(value is not None and not isinstance(value, str) for value in settings)
            if by_column or is_frozen(part) or not type(part).__module__.startswith("sklearn."):
                return True
    return False


def named_columns(estimator: Any) -> set[str]:
    """Every word among its settings, and so any column that it asks for by name."""
    return {part for part in nested(estimator) if isinstance(part, str)}


def fitted(
    estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> Any:
    """A seeded clone, fitted with the weights and groups wherever it takes them."""
    from sklearn import config_context
    from sklearn.base import clone

    own = clone(estimator)
    for part in nested(own):  # a rerun must give the same answer
        if not is_frozen(part) and not isinstance(part, type) and getattr(part, "random_state", 0) is None:
            part.random_state = 0
    options = {} if weights is None else dict.fromkeys(weight_names(own), weights / weights.mean())
    if groups is not None and "Group" in type(getattr(own, "cv", None)).__name__:
        options["groups"] = groups
    with config_context(enable_metadata_routing=False):  # the names above are those of plain forwarding
        return own.fit(X, y, **options)


def weight_names(estimator: Any) -> list[str]:
    """The keywords by which `fit` takes weights, for itself and for the classifier inside it."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return [f"{name}__{inner}" for inner in weight_names(last)]
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # a search passes everything on
        return weight_names(estimator.estimator)
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        return list({"sample_weight", *weight_names(estimator.estimator)})
    members = [member for _, member in getattr(estimator, "estimators", ()) if member != "drop"]
    members += [estimator.estimator] if getattr(estimator, "estimator", None) is not None else []
    # A committee hands its weights to every member, and fails if one does not take them.
    passes_on = all(weight_names(member) == ["sample_weight"] for member in members)
    takes = has_fit_parameter(estimator, "sample_weight") or hasattr(estimator, "estimators")
    return ["sample_weight"] * (takes and passes_on)


def failure(estimator: Any, doing: str, error: Exception) -> InputError:
    cause = tidy(
        str(error).strip().splitlines()[-1 if "Traceback" in str(error) else 0] if str(error) else ""
    )
    return InputError(
        f"The {type(estimator).__name__} could not {doing} ({type(error).__name__}: "
        f"{cause[:200].rstrip('.')}); mend it or the columns, or give its held-out scores to ScoreModel."
    )

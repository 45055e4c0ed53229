"""The model behind `adapt`, put together from its parts."""

from collections.abc import Mapping
from typing import Any

from bayesshift.parts import classes, prevalence, shift
from bayesshift.parts.held import Held, open_model
from bayesshift.parts.history import Forecaster
from bayesshift.sampling.backend import pm, pt


def moments_model(arrays: Mapping[str, Any], names: list | None = None) -> Any:
    """The target has had a prior shift or a real one. `arrays` are those of `inference.arrays`."""
    data, audited = Held(arrays), "audit_size" in arrays
    with open_model({"class": names or range(len(arrays["source_evidence"]))}) as model:
        forecaster = Forecaster.of(data) if "history_share" in data else None
        real = data["chance_real"] if "chance_real" in arrays else 0
        if "chance_near" not in data:
            share = prevalence.anywhere(data)
        else:
            # The chances of being near under a prior shift, and under a real one.
            near_if_prior, near_if_real = data["chance_near"][0], data["chance_near"][1]
            chance = pm.Deterministic("forecast_chance", (1 - real) * near_if_prior + real * near_if_real)
            share, near = prevalence.near_or_anywhere(data, chance, forecaster)
            real *= near * near_if_real / chance + (1 - near) * (1 - near_if_real) / (1 - chance)
        if "audit_counts" in data:  # a multinomial, written so that weighted rows may count as fractions
            pm.Potential("audited_classes", (data["audit_counts"] * pt.log(share)).sum())
        if "target_mean" not in data:
            return model
        if "stated_drift" in data:
            centre, covariance = classes.mixture(data, share, data["stated_drift"], audited=audited)
            pm.MvNormal("target_evidence", centre, covariance, observed=data["target_mean"])
            return model
        covariate, drift = shift.parameters(data)
        prior_shift = classes.log_density(data, share, 0, audited=audited)
        real_shift = shift.log_density(data, share, covariate, drift, forecaster, audited=audited)
        if "classes_drift" in data:
            chance, moved = data["classes_drift"][0], drift * data["classes_drift"][1]
            drifted = classes.log_density(data, share, moved, audited=audited)
            real_shift = _either("chance_of_class_drift", chance, drifted, real_shift)
        pm.Potential("target_evidence", _either("chance_of_real_shift", real, real_shift, prior_shift))
    return model


def _either(name: str, chance: Any, first: Any, second: Any) -> Any:
    """The log density of a mixture of two. The variable `name` is the first's chance, given the data."""
    first, second = first + pt.log(chance), second + pt.log1p(-pt.minimum(chance, 1))
    pm.Deterministic(name, pt.sigmoid(first - second))
    return pt.logaddexp(first, second)

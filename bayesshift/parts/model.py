"""The model behind `adapt`, put together from its parts."""

from collections.abc import Mapping
from typing import Any

from bayesshift.parts import (
    audits,
    classes,
    counts,
    latent,
    pools,
    prevalence,
    regression,
    results,
    shift,
    strata,
    studies,
)
from bayesshift.parts.held import Held, open_model
from bayesshift.parts.history import Forecaster
from bayesshift.sampling.backend import pm, pt

DIMS = {"class": "source_doubt", "result": "target_results", "audited_stratum": "audit_contrast"}
ALONE = {"cell_studies": studies, "cell_pools": pools, "cell_results": latent}  # parts that are a whole model


def build(arrays: Mapping[str, Any], coords: Mapping[str, Any] | None = None) -> Any:
    """Which of the `arrays` are present decides which parts the model has."""
    sizes = {dim: len(arrays[name]) for dim, name in DIMS.items() if name in arrays}
    sizes |= {"class": arrays["target_prior"].shape[1]} if "target_prior" in arrays else {}
    with open_model({dim: (coords or {}).get(dim, range(size)) for dim, size in sizes.items()}) as model:
        data = Held(arrays)
        for name, part in ALONE.items():
            if name in data:
                part.observe(data)
                return model
        if "source_counts" in data:
            source = pm.Dirichlet("source_prevalence", data["source_prior"], dims="class")
            counts.multinomial("source_classes", source, data["source_counts"])
        if "target_prior" in data:
            share = results.observe(data) if "target_results" in data else _moments(data)
        if "row_ratios" in data:  # a few rows: their exact mixture, averaged over draws of the classes
            each = pt.log((data["row_ratios"] * share).sum(-1)).sum(-1)
            pm.Potential("target_rows", pt.logsumexp(each, 0))
        if "audit_counts" in data:
            counts.multinomial("audited_classes", share, data["audit_counts"])
        if "audited_counts" in data:
            audits.observe(data, share)
        if "stratum_counts" in data:
            (regression if "column_values" in data else strata).observe(data)
    return model


def _moments(data: Held) -> Any:
    """The prevalence, in a target that has had a prior shift or a real one."""
    forecaster = Forecaster.of(data) if "history_share" in data else None
    real = data["chance_real"] if "chance_real" in data.data else 0
    if "chance_near" not in data:
        share = prevalence.anywhere(data)
    else:
        # The chances of being near under a prior shift, and under a real one.
        near_if_prior, near_if_real = data["chance_near"][0], data["chance_near"][1]
        chance = pm.Deterministic("forecast_chance", (1 - real) * near_if_prior + real * near_if_real)
        share, near = prevalence.near_or_anywhere(data, chance, forecaster)
        real *= near * near_if_real / chance + (1 - near) * (1 - near_if_real) / (1 - chance)
    if "stated_drift" in data:
        centre, covariance = classes.mixture(data, share, data["stated_drift"])
        pm.MvNormal("target_evidence", centre, covariance, observed=data["target_mean"])
    elif "target_mean" in data:
        covariate, drift = shift.parameters(data)
        prior_shift = classes.log_density(data, share, 0)
        real_shift = shift.log_density(data, share, covariate, drift, forecaster)
        if "classes_drift" in data:
            chance, moved = data["classes_drift"][0], drift * data["classes_drift"][1]
            drifted = classes.log_density(data, share, moved)
            real_shift = _either("chance_of_class_drift", chance, drifted, real_shift)
        pm.Potential("target_evidence", _either("chance_of_real_shift", real, real_shift, prior_shift))
    return share


def _either(name: str, chance: Any, first: Any, second: Any) -> Any:
    """The log density of a mixture of two. The variable `name` is the first's chance, given the data."""
    first, second = first + pt.log(chance), second + pt.log1p(-pt.minimum(chance, 1))
    pm.Deterministic(name, pt.sigmoid(first - second))
    return pt.logaddexp(first, second)

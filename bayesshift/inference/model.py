"""The moments model in full, in PyMC. `inference.routes` draws from it without compiling."""

from typing import Any

import numpy as np

from bayesshift.inference.backend import pm, pt
from bayesshift.inference.drift import GROUP_PRIOR, SURPRISE, Drift, GroupMoments
from bayesshift.inference.problem import Problem

MOST_ROWS = 1e8  # stands in for a class distribution that is known exactly


def moments_model(problem: Problem) -> Any:
    """Priors on both prevalences, the class means of h and their drift; h̄ is normal about their mixture."""
    classes, target = problem.classes, problem.target
    k, d = classes.mean.shape
    with pm.Model(coords={"class": problem.source.classes.tolist(), "evidence": np.arange(d)}) as model:
        prevalence = prevalences(problem)
        dims, size = ("class", "evidence"), np.minimum(classes.size, MOST_ROWS)
        # h is centred and whitened, so this prior is flat over all that it can be.
        mean = pm.Normal("source_evidence_mean", 0, 30 * np.sqrt(k), dims=dims, initval=classes.mean)
        root = np.linalg.cholesky(classes.covariance)
        pm.MvNormal(
            "source_evidence",
            mean,
            chol=root / np.sqrt(size)[:, None, None],
            observed=classes.mean,
            dims=dims,
        )
        if not problem.drift.is_none:
            scale = pm.Deterministic("drift", _drift(problem.drift))
            mean = mean + scale * (root * pm.Normal("drift_direction", dims=dims)[:, None, :]).sum(-1)
        mean = pm.Deterministic("evidence_mean", mean, dims=dims)
        if target is None:
            return model

        if target.audit_counts.any():
            pm.Potential("audit_counts", (target.audit_counts[0] * pt.log(prevalence)).sum())
        if (seen := np.flatnonzero(target.audit_size[0])).size:
            chol = root[seen] / np.sqrt(target.audit_size[0, seen])[:, None, None]
            pm.MvNormal("audit_evidence", mean[seen], chol=chol, observed=target.audit_mean[0, seen])
        mixture = prevalence @ mean
        gaps = mean - mixture
        spread = pt.tensordot(prevalence, classes.covariance, 1) + (gaps.T * prevalence) @ gaps
        covariance = spread / max(target.size[0], 1e-6) + classes.common
        pm.MvNormal("target_evidence", mixture, cov=covariance, observed=target.mean[0], dims="evidence")
    return model


def prevalences(problem: Problem) -> Any:
    """Add both prevalences to the model in context, and return the target's."""
    source, k = problem.source, problem.n_classes
    if source.known_prevalence is None:
        share = pm.Dirichlet("source_prevalence", problem.source_alpha, dims="class")
        # A multinomial, written so that weighted rows may count as fractions.
        pm.Potential("source_counts", (source.labels.counts * pt.log(share)).sum())
    alpha = problem.concentrations()[0]
    if problem.learns_concentration:
        alpha = pt.exp(pm.Uniform("log_concentration", -np.log(k), 0)) * np.ones(k)
    return pm.Dirichlet("target_prevalence", alpha, dims="class")


def _drift(drift: Drift) -> Any:
    if drift.seen is None:
        return pt.as_tensor(drift.scales[0])
    # The misfit's posterior is tabulated, and enters through its quantile function.
    weights = drift.seen[0] + 1e-12
    levels = np.append(0, weights.cumsum()) / weights.sum()
    edges = np.concatenate(
        [[0, 0], np.sqrt(drift.scales[1:] * np.append(drift.scales[2:], drift.scales[-1]))]
    )
    quantile = pm.Uniform("misfit_quantile")
    scale = (pt.clip((quantile - levels[:-1]) / np.diff(levels), 0, 1) * np.diff(edges)).sum()
    if drift.groups is None:
        return scale * pm.LogNormal("misfit_surprise", 0, SURPRISE)
    return pt.maximum(scale, _groups(drift.groups))


def _groups(groups: GroupMoments) -> Any:
    """Each group moves each class by an effect of its own and by one that all its classes share."""
    n_groups, k, d = groups.mean.shape
    scale, shared = pm.HalfNormal("group_drift", GROUP_PRIOR), pm.Uniform("group_drift_shared")
    centre = pm.Normal("group_centre", 0, 30, shape=(k, d))
    effect = scale * pt.sqrt(shared) * pm.Normal("group_effect", shape=(n_groups, 1, d))
    group, label = np.nonzero(groups.size)
    sigma = pt.sqrt(scale**2 * (1 - shared) + 1 / groups.size[group, label])[:, None]
    pm.Normal("group_evidence", (centre + effect)[group, label], sigma, observed=groups.mean[group, label])
    return groups.carried(scale, shared)

"""PyMC models of Gaussian classes: the priors with the source likelihood, and the joint model.

The sampled variables are whitened by the source fit, so that the posterior is nearly round whatever the
features' scales and correlations. ``class_mean`` and ``class_covariance`` are in the data's own units.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesshift.formulas.gaussian import Array, ClassPosterior, Units, invert_lower


def class_data(fit: ClassPosterior, units: Units) -> dict[str, Array]:
    """Return the arrays that `add_classes` needs.

    In standard units a class mean is ``center + white_mean @ mean_axes``, and a precision is L Lᵀ with
    L = ``precision_axes @ factor``. The axes are those along which both the source fit is round and the
    prior is independent, so the priors are exactly the Normal and the Wishart, in scalar form.
    """
    prior, statistics = fit.prior, fit.statistics
    center, whiten = fit.center.means[0], fit.center.roots[0]
    _, mean_sd, turn = np.linalg.svd(prior.mean_sd[:, :, None] * whiten)
    factor_turn, inverse_scale, _ = np.linalg.svd(whiten.mT @ np.linalg.cholesky(prior.scatter))
    axes = whiten @ factor_turn
    below = np.tril_indices(center.shape[1], -1)[0]
    return {
        "center": center,
        "mean_axes": turn @ invert_lower(whiten),
        "mean_prior_center": np.matvec(turn, np.vecmat(prior.mean - center, whiten)),
        "mean_prior_sd": mean_sd,
        "precision_axes": axes,
        "precision_log_det": np.linalg.slogdet(axes)[1],
        "precision_prior_shape": (prior.df - np.arange(center.shape[1])) / 2,
        "precision_prior_rate": inverse_scale**2 / 2,
        "precision_prior_sd": 1 / inverse_scale[:, below],
        "source_rows": statistics.counts,
        "source_mean": statistics.means,
        "source_scatter": statistics.scatter,
        "feature_center": units.center,
        "feature_scale": np.diag(units.scale)[units.kept],
    }


def add_classes(data: Mapping[str, Array]) -> tuple[Any, Any, Any]:
    """Add the priors on class means and precisions, and the source likelihood, to the current model.

    The model must have the dimensions ``class``, ``feature`` and ``feature_bis``. Returns the means (K, d)
    and precisions (G, d, d) in standard units, and half of each precision's log determinant (G,).
    """
    from bayesshift.parts.held import Held
    from bayesshift.sampling.backend import pm, pt

    held = Held(data)
    white_mean = pm.Normal("white_mean", held["mean_prior_center"], held["mean_prior_sd"])
    means = held["center"] + _times(white_mean, held["mean_axes"])

    # Bartlett's decomposition of the Wishart.
    n_covariances, d, _ = data["precision_axes"].shape
    squares = pm.Gamma("white_diagonal", held["precision_prior_shape"], held["precision_prior_rate"])
    factor = pt.sqrt(squares)[:, :, None] * np.eye(d)
    if d > 1:
        lower = pm.Normal("white_lower", 0, held["precision_prior_sd"])
        place = np.zeros((d, d), int)
        place[np.tril_indices(d, -1)] = np.arange(d * (d - 1) // 2)
        factor += lower[:, place.ravel()].reshape((n_covariances, d, d)) * np.tri(d, k=-1)
    root = held["precision_axes"] @ factor
    precision = root @ root.mT
    half_log_det = held["precision_log_det"] + pt.log(squares).sum(axis=-1) / 2

    # The source rows enter through their sufficient statistics.
    gap = means - held["source_mean"]
    pm.Potential(
        "source_features",
        (held["source_rows"] * (half_log_det - (_times(gap, precision) * gap).sum(axis=-1) / 2)).sum()
        - (precision * held["source_scatter"]).sum() / 2,
    )

    covariance = held["feature_scale"].T @ pt.linalg.inv(precision) @ held["feature_scale"]
    pm.Deterministic(
        "class_mean", held["feature_center"] + means @ held["feature_scale"], dims=("class", "feature")
    )
    if n_covariances == 1:
        pm.Deterministic("class_covariance", covariance[0], dims=("feature", "feature_bis"))
    else:
        pm.Deterministic("class_covariance", covariance, dims=("class", "feature", "feature_bis"))
    return means, precision, half_log_det


def target_data(rows: Array) -> dict[str, Array]:
    """Return the arrays that `joint_model` needs of unlabelled rows (n, d)."""
    return {
        "target_rows": np.ascontiguousarray(rows.T),
        "target_total": rows.sum(axis=0),
        "target_squares": rows.T @ rows,
    }


def joint_model(data: Mapping[str, Array], coords: Mapping[str, Any]) -> Any:
    """Return the joint model: labelled source rows, and target rows from the mixture of the classes.

    `data` holds `class_data`, `target_data`, and the Dirichlet concentrations ``source_prior`` and
    ``target_prior`` with the ``source_counts``, all (K,).
    """
    from bayesshift.parts.held import Held
    from bayesshift.sampling.backend import pm, pt

    with pm.Model(coords=coords) as model:
        held = Held(data)
        means, precision, half_log_det = add_classes(data)
        source = pm.Dirichlet("source_prevalence", held["source_prior"], dims="class")
        pm.Potential("source_classes", (held["source_counts"] * pt.log(source)).sum())
        prevalence = pm.Dirichlet("target_prevalence", held["target_prior"], dims="class")

        # log π_k N(x | k) = intercept_k + slope_k · x − x · precision_k x / 2
        slope = _times(means, precision)
        intercept = pt.log(prevalence) + half_log_det - (slope * means).sum(axis=-1) / 2

        # The first class's term needs only sums. Rows are visited just for the others' odds against it.
        rows = pm.Data("target_rows", data["target_rows"])
        first = (
            rows.shape[1] * intercept[0]
            + (slope[0] * held["target_total"]).sum()
            - (precision[0] * held["target_squares"]).sum() / 2
        )
        odds = (intercept[1:] - intercept[0])[:, None] + (slope[1:] - slope[0]) @ rows
        if len(data["precision_axes"]) > 1:
            bend = (precision[1:] - precision[0]).reshape((-1, means.shape[1])) @ rows
            odds -= (bend.reshape((-1, *rows.shape)) * rows).sum(axis=1) / 2
        others = odds[0] if len(data["center"]) == 2 else pt.logsumexp(odds, axis=0)
        pm.Potential("target_features", first + pt.softplus(others).sum())
    return model


def known_model(data: Mapping[str, Array], coords: Mapping[str, Any]) -> Any:
    """Return the joint model for known classes, from ``target_prior`` and ``target_ratios`` (n, K)."""
    from bayesshift.parts.held import Held
    from bayesshift.sampling.backend import pm, pt

    with pm.Model(coords=coords) as model:
        prevalence = pm.Dirichlet("target_prevalence", Held(data)["target_prior"], dims="class")
        pm.Potential(
            "target_features", pt.log(pm.Data("target_ratios", data["target_ratios"]) @ prevalence).sum()
        )
    return model


def joint_start(data: Mapping[str, Array], pilot: Array, rng: np.random.Generator) -> dict[str, Array]:
    """A starting point as far from the source fit as that fit is uncertain, so that labels never switch."""
    counts, (n_covariances, d, _) = np.maximum(data["source_rows"], 1), data["precision_axes"].shape
    near = np.log([data["source_counts"] + 1, pilot]) + rng.normal(0, 0.3, (2, len(counts)))
    source, target = (near - near.mean(axis=1, keepdims=True))[:, :-1]
    spread = (counts.sum() + 4 * d) ** -0.5
    return {
        "white_mean": rng.standard_normal((len(counts), d)) / np.sqrt(counts + d)[:, None],
        "white_diagonal_log__": rng.normal(0, spread, (n_covariances, d)),
        "white_lower": rng.normal(0, spread, (n_covariances, d * (d - 1) // 2)),
        "source_prevalence_simplex__": source,
        "target_prevalence_simplex__": target,
    }


def _times(vectors: Any, matrices: Any) -> Any:
    """Each class's vector (K, d) times its matrix (G, d, d)."""
    return (vectors[:, :, None] * matrices).sum(axis=1)

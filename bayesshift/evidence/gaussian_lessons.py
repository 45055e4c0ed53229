"""What a Gaussian model learns from labelled rows, or is told."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesshift.checks.class_prior import class_prior
from bayesshift.checks.gaussian_form import Form
from bayesshift.errors import MAX_CLASSES, MAX_FEATURES, InputError
from bayesshift.evidence.calibration import Calibration, as_scores
from bayesshift.evidence.features import Features
from bayesshift.evidence.gaussian import (
    BLOCK,
    HELD,
    ExactGaussians,
    FittedGaussians,
    even_rows,
)
from bayesshift.evidence.gaussian_input import read_covariances, read_means, read_prior
from bayesshift.evidence.labels import positive_class
from bayesshift.evidence.lesson import Lesson, Training
from bayesshift.formulas.gaussian import (
    Array,
    ClassPosterior,
    ClassPrior,
    Discriminant,
    Gaussians,
    Statistics,
    Units,
)
from bayesshift.io.names import read_labels
from bayesshift.io.progress import track
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior, read_prevalence
from bayesshift.problem.source import Labels, Source


def learn(training: Training, prior: Prior, *, shared: bool) -> Lesson:
    """Fit the classes to all rows, and score each row with classes fitted to the other folds."""
    labels = training.labels
    if labels is None:
        raise InputError("GaussianModel needs labels; give y, or known classes to GaussianModel.from_params.")
    n_classes, positive = len(labels.classes), positive_class(training.positive, labels.classes)
    features = Features.fit(training.table, training.frame, lenient=False)
    if not shared and n_classes * len(features.names) ** 2 > HELD:
        raise InputError(
            f"{n_classes} covariances of {len(features.names):,} features are over {HELD:,} numbers; use "
            'covariance="shared", or fewer features.'
        )
    try:
        values = features.read(training.table, training.frame)
    except InputError as error:
        raise InputError(
            f"{error} GaussianModel takes only numbers; bs.estimate and ClassifierModel also take text "
            "and blanks."
        ) from None
    units = Units.of(values)
    rows, given = (
        units.standard(values),
        read_prior(prior, labels.classes, features.names, units, shared=shared),
    )

    def fit(keep: Any) -> ClassPosterior:
        statistics = Statistics.of(rows[keep], labels.y[keep], n_classes, labels.weights[keep], shared=shared)
        return ClassPosterior(statistics, ClassPrior.of(statistics, **given))

    (fold, by_value), plain, folds = labels.folds(values), np.empty((len(rows), n_classes)), []
    try:
        posterior = fit(slice(None))
        classifier = posterior.classifier
        for number in track(range(fold.max() + 1), "Fitting", fold.max() + 1):
            folds.append(fit(fold != number).classifier)
            plain[fold == number] = folds[-1](rows[fold == number])
    except np.linalg.LinAlgError:
        raise InputError(
            "The prior's covariance is vanishingly small for these collinear features; give it in the data's "
            "own units, or leave it out."
        ) from None

    calibration = Calibration.fit(as_scores(plain), labels, logarithmic=True)
    log_ratio = calibration.log_ratio(as_scores(plain))
    form = Form.test(labels, plain, log_ratio, int(calibration.root.any(axis=0).sum()))
    coupling = _coupling(posterior, rows, labels, log_ratio)
    stated = any(getattr(prior, name) is not None for name in GAUSSIAN_FIELDS)
    belief = [class_prior(posterior, units, labels.classes, features.labels)] if stated else []
    evidence = FittedGaussians(
        features,
        units,
        classifier,
        posterior,
        tuple(folds),
        calibration,
        form,
        coupling,
        by_value,
        any(check.passed for check in belief),
    )
    return Lesson(evidence, Source(labels, log_ratio, positive), (form.check(), *belief), (features, values))


def _coupling(posterior: ClassPosterior, rows: Array, labels: Labels, log_ratio: Array) -> Array | None:
    """The correlation (K, P) of the parameters' errors with each class's mean probability of itself."""
    if len(labels.classes) * posterior.n_normals > BLOCK:
        return None
    p, coupling = softmax(log_ratio, axis=1), []
    for k, own in enumerate(labels.members):
        weights = labels.within[own]
        pulls = weights * (p[own, k] - weights @ p[own, k])
        # Weights enter twice: through the class mean of p, and through the parameters.
        coupling.append(
            posterior.influence(rows[own], k, pulls * weights * labels.size[k])
            / np.sqrt(pulls @ pulls + 1e-24)
        )
    return np.array(coupling)


def given_lesson(means: Any, covariance: Any, prevalence: Any, positive: Any) -> tuple[Lesson, bool]:
    """The lesson of known classes, and whether they share a covariance. Even draws stand in for rows."""
    classes, names, named = _layout(means, prevalence)
    centers = read_means(means, classes, names, "means")
    covariances = read_covariances(covariance, classes, names, "covariance")
    share = read_prevalence(prevalence, classes)
    if not share.all():
        raise InputError(f"prevalence={prevalence!r} has a 0; every class must occur in the source.")
    units = Units(centers.mean(axis=0), np.sqrt(np.diag(covariances.mean(axis=0))))
    center = Gaussians.of(centers[None], covariances[None], units)
    features = Features(names, named, {}, None, ())
    evidence = ExactGaussians(features, units, Discriminant(center, np.zeros(len(classes))))

    each = 2 ** int(np.clip(np.log2(4 * BLOCK / len(classes) / max(centers.shape)), 8, 14))
    rows, y = even_rows(center, each).reshape(-1, len(names)), np.repeat(np.arange(len(classes)), each)
    labels = Labels(classes, y, len(classes) * share[y], np.full(len(classes), np.inf))
    source = Source(labels, evidence.log_ratio(rows), positive_class(positive, classes), share)
    return Lesson(evidence, source, features=(features, units.original(rows))), len(covariances) == 1


def _layout(means: Any, prevalence: Any) -> tuple[np.ndarray, tuple, bool]:
    """The classes and the features' names that `means` implies, and whether those names are the user's."""
    try:
        table = (
            pd.DataFrame.from_dict(dict(means), orient="index")
            if isinstance(means, Mapping)
            else pd.DataFrame(means)
        )
    except (TypeError, ValueError):
        table = pd.DataFrame()
    if not (2 <= len(table) <= MAX_CLASSES and 1 <= table.shape[1] <= MAX_FEATURES):
        raise InputError(
            f"means must have a number or a row of up to {MAX_FEATURES:,} for each of 2 to {MAX_CLASSES} "
            "classes, such as [0, 2] or [[0, 0], [2, 1]]."
        )
    keys = prevalence.keys() if hasattr(prevalence, "keys") and not hasattr(means, "keys") else table.index
    named = isinstance(means, pd.DataFrame)
    return read_labels(list(keys))[0], tuple(table.columns if named else range(table.shape[1])), named

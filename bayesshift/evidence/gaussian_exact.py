"""Classes taken to be truly Gaussian, whose error rates follow in closed form."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from bayesshift.errors import MAX_CLASSES, MAX_FEATURES, InputError
from bayesshift.evidence.features import Features
from bayesshift.evidence.gaussian import (
    BLOCK,
    HELD,
    GaussianEvidence,
    even_rows,
    ordered,
)
from bayesshift.evidence.gaussian_input import read_covariances, read_means
from bayesshift.evidence.sample import positive_class
from bayesshift.formulas.gaussian import Array, Gaussians, Units
from bayesshift.io.names import read_labels
from bayesshift.io.records import record
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.prior import read_prevalence
from bayesshift.problem.source import Labels, Source


@record
class ExactGaussians(GaussianEvidence):
    """Classes taken to be truly Gaussian: given, or drawn by the joint model. Error rates need no rows."""

    kind = "exact_gaussian"

    @classmethod
    def stated(
        cls, means: Any, covariance: Any, prevalence: Any, positive: Any
    ) -> tuple[Self, Source, Array]:
        """Known classes, and the even draws (n, D) that stand in for source rows."""
        classes, names, named = _layout(means, prevalence)
        centers = read_means(means, classes, names, "means")
        covariances = read_covariances(covariance, classes, names, "covariance")
        share = read_prevalence(prevalence, classes)
        if not share.all():
            raise InputError(f"prevalence={prevalence!r} has a 0; every class must occur in the source.")
        units = Units(centers.mean(axis=0), np.sqrt(np.diag(covariances.mean(axis=0))))
        center = Gaussians.of(centers[None], covariances[None], units)
        features = Features(names, named, {}, None, ())
        evidence = cls(features, units, center)

        each = 2 ** int(np.clip(np.log2(4 * BLOCK / len(classes) / max(centers.shape)), 8, 14))
        rows, y = even_rows(center, each).reshape(-1, len(names)), np.repeat(np.arange(len(classes)), each)
        labels = Labels(classes, y, len(classes) * share[y], np.full(len(classes), np.inf))
        source = Source(labels, evidence.log_ratio(rows), positive_class(positive, classes), share)
        return evidence, source, units.original(rows)

    def own_draws(self, draws: Draws, count: int) -> Iterator[Gaussians]:
        yield self.classifier

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.parameters(draws)  # stated classes are as certain before as after

    def class_model(self, draws: Draws) -> tuple[Array, Array] | None:
        center = self.classifier
        n_classes, n_draws = center.means.shape[1], len(draws) if "class_mean" in draws.stored else 1
        most = min(HELD // (n_draws * n_classes), 2**18)
        if n_classes == 2 and center.roots.shape[1] == 1:
            log_ratio, chance = _slices(center, self.blocks(draws, len(draws)), most // 2)
        elif (each := 2 ** int(np.log2(max(most // n_classes, 1)))) >= 128:
            log_ratio, chance = _points(center, self.blocks(draws, len(draws)), each)
        else:
            return None
        return log_ratio, chance if n_draws == 1 else chance[np.argsort(ordered(draws))]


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


def _slices(center: Gaussians, blocks: Iterator[Gaussians], count: int) -> tuple[Array, Array]:
    """Thin slices along the linear score of two classes. Their chances are exact, as the score is normal."""
    slopes, intercepts = center.linear()
    slope, intercept = np.diff(slopes[0])[:, 0], np.diff(intercepts[0, 0])[0]
    gap = np.sqrt(max(slope @ np.diff(center.means[0], axis=0)[0], 1e-24))  # the score's deviation
    # Rules cut at moderate log odds, so slices are thinnest there.
    scale = min(gap, 2)
    reach = np.arcsinh((gap**2 / 2 + 6 * gap) / scale)
    edges = scale * np.sinh(np.linspace(-reach, reach, count + 1))
    middles = (edges[:-1] + edges[1:]) / 2
    edges[[0, -1]] = -np.inf, np.inf
    chances = []
    for block in blocks:
        sd = np.maximum(np.linalg.norm(block.covariance_roots() @ slope, axis=-1), 1e-12)
        chances.append(np.diff(ndtr((edges - (block.means @ slope + intercept)[..., None]) / sd[..., None])))
    return np.stack([np.zeros(count), middles], axis=1), np.concatenate(chances)


def _points(center: Gaussians, blocks: Iterator[Gaussians], each: int) -> tuple[Array, Array]:
    """Rows simulated from the central classes, weighted to stand for each draw's classes."""
    rows = even_rows(center, min(each, 2 ** int(np.log2(max(HELD // center.means.size, 128)))))
    rows = rows.reshape(-1, rows.shape[2])
    log_ratio = center.log_density(rows)[0]
    log_mixture = np.logaddexp.reduce(log_ratio, axis=1, keepdims=True)
    return log_ratio, np.concatenate(
        [softmax(block.log_density(rows) - log_mixture, axis=1).mT for block in blocks]
    )

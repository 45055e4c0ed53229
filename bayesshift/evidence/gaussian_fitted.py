"""Gaussian classes learnt from labelled rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bayesshift.checks.check import Check
from bayesshift.checks.class_prior import class_prior
from bayesshift.checks.gaussian_form import Form
from bayesshift.errors import InputError
from bayesshift.evidence.base import OddsSampler, RowSampler
from bayesshift.evidence.calibration import N_SHAPES, Calibration, as_scores
from bayesshift.evidence.features import Features
from bayesshift.evidence.gaussian import (
    BLOCK,
    FEWEST_DRAWS,
    HELD,
    GaussianEvidence,
    even_rows,
    linear,
    ordered,
    spans,
)
from bayesshift.evidence.gaussian_input import read_prior
from bayesshift.evidence.sample import Sample
from bayesshift.formulas.gaussian import (
    Array,
    ClassPosterior,
    ClassPrior,
    Gaussians,
    Statistics,
    Units,
)
from bayesshift.io.names import listing
from bayesshift.io.progress import track
from bayesshift.io.records import record
from bayesshift.problem.draws import Draws, Variable, coupled_normals
from bayesshift.problem.moments import ClassMoments, Statistic
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.source import Labels, Source, target_folds

PRIOR_DRAWS = 60
PER_CLASS_WORK = 2e10  # rows times classes times features squared
PER_CLASS_NUMBERS = 2e6
DROPPED_BITS = 12  # the 20 that are left hold a number to one part in 4,000


@record
class FittedGaussians(GaussianEvidence):
    """Classes learnt from the source. `form` says whether row probabilities need `calibration`."""

    kind = "gaussian"

    posterior: ClassPosterior
    folds: tuple[Gaussians, ...]
    calibration: Calibration
    form: Form
    coupling: Array | None  # (K, parameters); left out when they are so many that it no longer matters
    by_value: bool = False  # see `target_folds`
    trusted: bool = False  # whether the user has a prior on the classes, which the rows do not contradict

    @classmethod
    def fit(cls, sample: Sample, prior: Prior, *, shared: bool, lenient: bool = False) -> tuple[Self, Source]:
        """Fit the classes to all rows, and score each row with classes fitted to the other folds.

        Only if `lenient` may the columns hold text and blanks.
        """
        if (labels := sample.labels) is None:
            raise InputError(
                "GaussianModel needs labels; give y, or known classes to GaussianModel.from_params."
            )
        features, values = sample.encoded if lenient else _numbers(sample)
        n_classes, d = len(labels.classes), values.shape[1]
        if not d:
            raise InputError(
                f"The values of {listing(features.names)} name cases and not categories; give other features."
            )
        if not shared and n_classes * d**2 > HELD:
            raise InputError(
                f"{n_classes} covariances of {d:,} features are over {HELD:,} numbers; use "
                'covariance="shared", or fewer features.'
            )
        units, names = Units.of(values), (*range(d),) if features.levels or features.gaps else features.names
        rows, given = units.standard(values), read_prior(prior, labels.classes, names, units, shared=shared)

        def fit(keep: Any) -> ClassPosterior:
            statistics = Statistics.of(
                rows[keep], labels.y[keep], n_classes, labels.weights[keep], shared=shared
            )
            return ClassPosterior(statistics, ClassPrior.of(statistics, **given))

        (fold, by_value), plain, folds = labels.folds(values), np.empty((len(rows), n_classes)), []
        try:
            posterior = fit(slice(None))
            classifier = posterior.classifier
            for number in track(range(fold.max() + 1), "Fitting", fold.max() + 1, values.size):
                folds.append(fit(fold != number).classifier)
                plain[fold == number] = folds[-1](rows[fold == number])
        except np.linalg.LinAlgError:
            raise InputError(
                "The prior's covariance is vanishingly small for these collinear features; give it in the "
                "data's own units, or leave it out."
            ) from None

        calibration = Calibration.fit(as_scores(plain), labels, logarithmic=True)
        log_ratio = calibration.log_ratio(as_scores(plain))
        form = Form.test(labels, plain, log_ratio, int(calibration.root.any(axis=0).sum()))
        coupling = _coupling(posterior, rows, labels, log_ratio)
        trusted = bool(given and class_prior(posterior, units, labels.classes, features.labels).passed)
        evidence = cls(
            features, units, classifier, posterior, (*folds,), calibration, form, coupling, by_value, trusted
        )
        return evidence, sample.source(labels, log_ratio)

    def checks(self, classes: np.ndarray, prior: Prior) -> tuple[Check, ...]:
        if all(getattr(prior, name) is None for name in GAUSSIAN_FIELDS):
            return (self.form.check(),)
        return self.form.check(), class_prior(self.posterior, self.units, classes, self.features.labels)

    def log_ratio(self, scores: Array) -> Array:
        plain = self.classifier(scores)
        return self.calibration.log_ratio(as_scores(plain)) if self.form.rejected else plain

    def held_out(self, inputs: Array) -> Array:
        rows, plain = self.scores(inputs), np.empty((len(inputs), self.classifier.means.shape[1]))
        for classifier, own in zip(
            self.folds, target_folds(inputs, len(self.folds), self.by_value), strict=True
        ):
            plain[own] = classifier(rows[own])
        return self.calibration.log_ratio(as_scores(plain))

    def believed(self, statistic: Statistic, classes: ClassMoments) -> ClassMoments:
        """The Gaussians count only for the rows that the prior adds, so no labelled row counts twice."""
        if not self.trusted:
            return classes
        seen = self.posterior.statistics
        (mean, covariance, size), (_, _, plain) = (
            self._moments(posterior, statistic)
            for posterior in (self.posterior, ClassPosterior(seen, ClassPrior.of(seen)))
        )
        weight = np.maximum(1 - plain / size, 0)
        pull = weight[:, None] * (mean - classes.mean)
        covariance = classes.covariance + weight[:, None, None] * (covariance - classes.covariance)
        return replace(
            classes,
            mean=classes.mean + pull,
            covariance=covariance,
            size=classes.size / (1 - weight),
            common=classes.common * (1 - weight.mean()),
            pull=pull,
        )

    def _moments(self, posterior: ClassPosterior, statistic: Statistic) -> tuple[Array, Array, Array]:
        """Of h in Gaussian classes: its mean (K, D), its covariance, and the rows (K,) they are worth."""
        drawn = posterior.draw(
            np.random.default_rng(0).standard_normal((PRIOR_DRAWS, posterior.n_normals)),
            np.random.default_rng(1),
        )
        k, each = drawn.means.shape[1], 2 ** int(np.clip(np.log2(BLOCK / 20 / drawn.means[0].size), 6, 12))
        means, squares = [], np.zeros((k, k - 1, k - 1))
        for means_s, roots in zip(drawn.means, drawn.roots, strict=True):
            rows = even_rows(Gaussians(means_s[None], roots[None]), each).reshape(k * each, -1)
            h = statistic(self.held_out(self.units.original(rows))).reshape(k, each, -1)
            means.append(h.mean(1))
            squares += (h - means[-1][:, None]).mT @ (h - means[-1][:, None]) / each / PRIOR_DRAWS
        doubt = np.var(means, 0, ddof=1).sum(1) + 1e-300
        return np.mean(means, 0), squares, np.trace(squares, axis1=1, axis2=2) / doubt + 1e-9

    def own_draws(self, draws: Draws, count: int) -> Iterator[Gaussians]:
        size = self.classifier.roots.size + self.classifier.means.size
        done = 0
        for number, block in enumerate(
            spans(ordered(draws)[: max(HELD // max(size, 1), FEWEST_DRAWS)], size)
        ):
            if done >= count:
                return
            # A block depends on its own number alone, so every caller sees the same draws.
            rng = np.random.default_rng([draws.seed, 2, number])
            if self.coupling is None:
                normals = rng.standard_normal((len(block), self.posterior.n_normals))
            else:
                normals = coupled_normals(draws.deviation[block], self.coupling, rng)
            drawn = self.posterior.draw(normals, rng)
            yield Gaussians(drawn.means[: count - done], drawn.roots[: count - done])
            done += len(block)

    def prior_draws(self, draws: Draws) -> Iterator[Gaussians]:
        """Blocks of parameters from the prior. If they are fewer than the `draws`, they repeat."""
        size, rng = (
            self.classifier.roots.size + self.classifier.means.size,
            np.random.default_rng([draws.seed, 9]),
        )
        for block in spans(np.arange(len(draws))[: max(HELD // size, FEWEST_DRAWS)], size):
            yield self.posterior.prior.draw(len(block), rng)

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        return self.describe(self.prior_draws(draws), np.arange(len(draws)))

    def row_sampler(self, draws: Draws) -> RowSampler:
        plain = super().row_sampler(draws)
        if not self.form.rejected:
            return plain
        terms = self.calibration.draw(draws)[draws.for_rows]

        def sample(scores: Array) -> Array:
            drawn = plain(scores)
            mapped = self.calibration.log_ratio(as_scores(drawn.reshape(-1, drawn.shape[2])))
            central = as_scores(self.classifier(scores))  # at which the recalibration's own error is added
            error = self.calibration.log_ratio(central, terms) - self.calibration.log_ratio(central)
            return mapped.reshape(drawn.shape) + error

        return sample

    def odds_sampler(self, draws: Draws) -> OddsSampler | None:
        sampler = super().odds_sampler(draws)
        if sampler is None or not self.form.rejected:
            return sampler
        calibration, errors = (
            self.calibration,
            self.calibration.draw(draws)[draws.for_rows] - self.calibration.mean,
        )
        plain = sampler(np.ones(len(errors)), np.zeros(len(errors)))
        errors = np.vstack([np.diff(errors[:, -2:]).T, errors[:, :N_SHAPES].T])
        # The recalibration of every single-precision number, looked up by its leading bits.
        numbers = (np.arange(2 ** (32 - DROPPED_BITS), dtype=np.uint32) * 2 + 1 << DROPPED_BITS - 1).view(
            np.float32
        )
        table = np.diff(calibration.log_ratio(np.nan_to_num(numbers).astype(float)[:, None])).astype(
            np.float32
        )[:, 0]

        def shapes(scores: Array) -> list[Array]:
            return [calibration.shapes(as_scores(self.classifier(scores)))[..., 0]]

        def scaled(slope: Array, offset: Array) -> Callable[[Array], np.ndarray]:
            error = linear(shapes, errors * slope, offset)
            factor = slope.astype(np.float32)
            return lambda scores: (
                table.take(plain(scores).view(np.uint32) >> DROPPED_BITS) * factor + error(scores)
            )

        return scaled


def candidates(
    sample: Sample, prior: Prior, covariance: str | None = None
) -> dict[str, tuple[FittedGaussians, Source]]:
    """Classes fitted with this covariance; by default "shared", and "per_class" if it is affordable."""
    assert sample.labels is not None
    n, d = sample.encoded[1].shape
    affordable = len(sample.labels.classes) * d**2 <= min(PER_CLASS_NUMBERS, PER_CLASS_WORK / n)
    kinds = [covariance] if covariance else ["shared", "per_class"][: 1 + affordable]
    return {kind: FittedGaussians.fit(sample, prior, shared=kind == "shared", lenient=True) for kind in kinds}


def _numbers(sample: Sample) -> tuple[Features, Array]:
    features = Features.fit(sample.table, sample.frame, lenient=False)
    try:
        return features, features.read(sample.table, sample.frame)
    except InputError as error:
        raise InputError(
            f"{error} GaussianModel takes only numbers; bs.estimate and ClassifierModel also take text "
            "and blanks."
        ) from None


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

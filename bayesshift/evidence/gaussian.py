"""Log ratios from Gaussian classes: fitted to labelled rows, or given, or drawn by the joint model."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, softmax

from bayesshift.checks.gaussian_form import Form
from bayesshift.evidence.base import Evidence, RowSampler
from bayesshift.evidence.calibration import Calibration, as_scores
from bayesshift.evidence.features import Features
from bayesshift.formulas.gaussian import Array, ClassPosterior, ClassPrior, Discriminant, Gaussians, Units
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.problem.draws import Draws, Variable, coupled_normals
from bayesshift.problem.moments import ClassMoments, Statistic
from bayesshift.problem.source import target_folds

# Limits, in numbers of float64, on what is held or drawn.
BLOCK = 1_000_000
HELD = 20_000_000
PRIOR_DRAWS = 60
FEWEST_DRAWS = 100  # distinct draws of the parameters, however many features there are


@dataclass(frozen=True, eq=False)
class GaussianEvidence(Evidence):
    """What the two kinds share. Scores are the features in standard units."""

    features: Features
    units: Units
    classifier: Discriminant

    @abstractmethod
    def own_draws(self, draws: Draws, count: int) -> Iterator[Gaussians]:
        """Blocks of parameters for the first `count` of `ordered(draws)`. If fewer come, they repeat."""

    def columns(self, table: Table) -> list:
        return self.features.columns(table)

    def read(self, table: Table, chunk: pd.DataFrame) -> Array:
        return self.features.read(table, chunk)

    def scores(self, inputs: Array) -> Array:
        return self.units.standard(inputs)

    def log_ratio(self, scores: Array) -> Array:
        return self.classifier(scores)

    def blocks(self, draws: Draws, count: int) -> Iterator[Gaussians]:
        """As `own_draws`, unless the sampler drew the parameters itself."""
        if "class_covariance" not in draws.stored:
            yield from self.own_draws(draws, count)
            return
        means, covariances = draws.stored["class_mean"].values, draws.stored["class_covariance"].values
        covariances = covariances.reshape(len(means), -1, *covariances.shape[-2:])
        for block in spans(ordered(draws)[:count], covariances[0].size):
            yield Gaussians.of(means[block], covariances[block], self.units)

    def row_sampler(self, draws: Draws) -> RowSampler:
        count, roots = len(draws.prevalence[draws.for_rows]), self.classifier.gaussians.roots
        too_big = roots.shape[1] > 1 and FEWEST_DRAWS * roots.size > HELD
        held = None if too_big else [block.scorer() for block in self.blocks(draws, count)]

        def sample(scores: Array) -> Array:
            scorers = held or (block.scorer() for block in self.blocks(draws, count))
            distinct = np.concatenate([scorer(scores) for scorer in scorers])
            return distinct if len(distinct) in (1, count) else distinct[np.arange(count) % len(distinct)]

        return sample

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        if "class_covariance" in draws.stored:
            return {}
        return self.describe(self.blocks(draws, len(draws)), np.argsort(ordered(draws)))

    def describe(self, blocks: Iterator[Gaussians], places: np.ndarray) -> dict[str, Variable]:
        """The draws at `places` in the data's units: only variances if covariances are huge, then nothing."""
        _, n_covariances, _, _ = self.classifier.gaussians.roots.shape
        n_classes, names = len(self.classifier.offset), self.features.labels
        if len(places) * n_classes * len(names) > 2 * HELD:
            return {}
        to_data = np.diag(self.units.scale)[self.units.kept]
        full = len(places) * n_covariances * len(names) ** 2 <= HELD
        means, spreads = [], []
        for block in blocks:
            means.append(self.units.original(block.means))
            roots = block.covariance_roots()
            if full:
                spreads.append(to_data.T @ (roots.mT @ roots) @ to_data)
            else:
                spreads.append((roots**2).sum(axis=-2) @ to_data**2)
        places = places % sum(map(len, means))
        dims: tuple[str, ...] = ("class", "feature", "feature_bis") if full else ("class", "feature")
        coords = dict.fromkeys(dims[1:], names)
        spread = np.concatenate(spreads)[places]
        if n_covariances < n_classes:
            spread, dims = spread[:, 0], dims[1:]
        return {
            "class_mean": Variable(np.concatenate(means)[places], ("class", "feature"), {"feature": names}),
            "class_covariance" if full else "class_variance": Variable(spread, dims, coords),
        }


@record
class FittedGaussians(GaussianEvidence):
    """Classes learnt from the source. `form` says whether row probabilities need `calibration`."""

    posterior: ClassPosterior
    folds: tuple[Discriminant, ...]
    calibration: Calibration
    form: Form
    coupling: Array | None  # (K, parameters); left out when they are so many that it no longer matters
    by_value: bool = False  # see `target_folds`
    trusted: bool = False  # whether the user has a prior on the classes, which the rows do not contradict

    def log_ratio(self, scores: Array) -> Array:
        plain = self.classifier(scores)
        return self.calibration.log_ratio(as_scores(plain)) if self.form.rejected else plain

    def held_out(self, inputs: Array) -> Array:
        rows, plain = self.scores(inputs), np.empty((len(inputs), len(self.classifier.offset)))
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
        size = self.classifier.gaussians.roots.size + self.classifier.gaussians.means.size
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


@record
class ExactGaussians(GaussianEvidence):
    """Classes taken to be truly Gaussian: given, or drawn by the joint model. Error rates need no rows."""

    def own_draws(self, draws: Draws, count: int) -> Iterator[Gaussians]:
        yield self.classifier.gaussians

    def class_model(self, draws: Draws) -> tuple[Array, Array] | None:
        center = self.classifier.gaussians
        n_classes, n_draws = center.means.shape[1], len(draws) if "class_mean" in draws.stored else 1
        most = min(HELD // (n_draws * n_classes), 2**18)
        if n_classes == 2 and center.roots.shape[1] == 1:
            log_ratio, chance = _slices(center, self.blocks(draws, len(draws)), most // 2)
        elif (each := 2 ** int(np.log2(max(most // n_classes, 1)))) >= 128:
            log_ratio, chance = _points(center, self.blocks(draws, len(draws)), each)
        else:
            return None
        return log_ratio, chance if n_draws == 1 else chance[np.argsort(ordered(draws))]


def ordered(draws: Draws) -> np.ndarray:
    """The draws' positions, those for row probabilities first, so that these can be made without the rest."""
    later = np.ones(len(draws), bool)
    later[draws.for_rows] = False
    return np.argsort(later, kind="stable")


def spans(places: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut `places` into blocks that are small enough when each takes `size` numbers."""
    step = min(max(BLOCK // max(size, 1), 1), 1_000)
    return [places[first : first + step] for first in range(0, len(places), step)]


def even_rows(center: Gaussians, each: int) -> Array:
    """Quasi-random rows (K, each, d), most even along the directions that tell the classes apart."""
    from scipy.stats import qmc

    means, roots = center.means[0], center.roots[0]
    noise = ndtri(qmc.Sobol(means.shape[1], rng=0).random(each) + 2.0**-31)
    gaps = (means - means.mean(axis=0)) @ roots
    return means[:, None] + noise @ np.linalg.svd(gaps)[2] @ center.covariance_roots()[0]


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

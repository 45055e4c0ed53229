"""Log ratios from Gaussian classes, whether they are fitted or exact, and draws of their parameters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesshift.evidence.base import Evidence, OddsSampler, RowSampler
from bayesshift.evidence.features import Features
from bayesshift.formulas.gaussian import Array, Gaussians, Units
from bayesshift.io.tables import Table
from bayesshift.problem.draws import Draws, Variable

# Limits, in numbers of float64, on what is held or drawn.
BLOCK = 1_000_000
HELD = 20_000_000
FEWEST_DRAWS = 100  # distinct draws of the parameters, however many features there are
LARGEST_SUM = 2_000  # single precision rounds it by about 0.0001


@dataclass(frozen=True, eq=False)
class GaussianEvidence(Evidence):
    """What the two kinds share. Scores are the features in standard units."""

    threadsafe = True

    features: Features
    units: Units
    classifier: Gaussians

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
        count, roots = len(draws.prevalence[draws.for_rows]), self.classifier.roots
        too_big = roots.shape[1] > 1 and FEWEST_DRAWS * roots.size > HELD
        # Only once a row asks: with many features they take seconds, and a report never does.
        held = cache(lambda: [block.scorer() for block in self.blocks(draws, count)])

        def sample(scores: Array) -> Array:
            scorers = (block.scorer() for block in self.blocks(draws, count)) if too_big else held()
            distinct = np.concatenate([scorer(scores) for scorer in scorers])
            return distinct if len(distinct) in (1, count) else distinct[np.arange(count) % len(distinct)]

        return sample

    def odds_sampler(self, draws: Draws) -> OddsSampler | None:
        count, roots = len(draws.prevalence[draws.for_rows]), self.classifier.roots
        if roots.shape[1] > 1 and count * roots.size > HELD:
            return None
        weights = np.concatenate([block.polynomial() for block in self.blocks(draws, count)])
        if len(weights) == 1 and (draws.prevalence == draws.prevalence[0]).all():
            return None  # there is nothing to average over
        weights = weights[np.arange(count) % len(weights)].T
        pairs = np.triu_indices(roots.shape[-1] * (roots.shape[1] > 1))

        def terms(rows: Array) -> list[Array]:
            return [rows.T, rows.T[pairs[0]] * rows.T[pairs[1]]]

        return lambda slope, offset: linear(terms, weights * slope, offset)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        if "class_covariance" in draws.stored:
            return {}
        return self.describe(self.blocks(draws, len(draws)), np.argsort(ordered(draws)))

    def describe(self, blocks: Iterator[Gaussians], places: np.ndarray) -> dict[str, Variable]:
        """The draws at `places` in the data's units: only variances if covariances are huge, then nothing."""
        _, n_covariances, _, _ = self.classifier.roots.shape
        n_classes, names = self.classifier.means.shape[1], self.features.labels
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


def linear(
    terms: Callable[[Array], list[Array]], weights: Array, offset: Array
) -> Callable[[Array], np.ndarray]:
    """rows → (1, terms) @ weights + offset, in single precision unless large terms might cancel."""
    weights = np.vstack([weights[0] + offset, weights[1:]])
    single, reach = weights.clip(-1e30, 1e30).astype(np.float32, order="C"), np.abs(weights).max(1) + 1e-9

    def product(rows: Array) -> np.ndarray:
        values = np.concatenate([np.ones((1, len(rows))), *terms(rows)]).T
        if (np.abs(values) @ reach).max() < LARGEST_SUM:
            return values.astype(np.float32) @ single
        return (values @ weights).clip(-1e30, 1e30).astype(np.float32)

    return product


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

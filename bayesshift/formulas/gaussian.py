"""The posterior of Gaussian class means and covariances, in NumPy.

Everything here is in standard units (`Units`), so the features' own scales change nothing. There are
K classes, d features and G covariances: one if it is shared, K if each class has its own.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from scipy.special import digamma, gammainccinv, ndtr

from bayesshift.io.records import record

Array = NDArray[np.float64]

WEAK_MEAN_SD = 10.0  # in standard units: worth less than a hundredth of a row
_SWEEPS = 20
_WORK = 2**17  # numbers in a temporary array: small enough to stay in the cache


@record
class Units:
    """Each feature's centre and scale, both (D,). A scale of 0 marks a constant, which is left out."""

    center: Array
    scale: Array

    @classmethod
    def of(cls, rows: Array) -> "Units":
        """Take the units from rows (n, D)."""
        low, high = rows.min(axis=0), rows.max(axis=0)
        reach = np.maximum(np.abs(low), np.abs(high))
        varies = high / 2 - low / 2 > 1e-15 * reach  # anything less is rounding
        small = rows / np.where(varies, reach, np.inf)  # so that squares neither overflow nor vanish
        scale = small.std(axis=0) * reach
        if not varies.any():  # keep one, so that the model still runs and finds nothing
            scale[0] = reach[0] or 1
        return cls(np.where(varies, small.mean(axis=0) * reach, low), scale)

    @property
    def kept(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.scale)

    def standard(self, rows: Array) -> Array:
        """Turn (..., D) in the data's units into (..., d). The limit keeps squares of wild values finite."""
        kept = self.kept
        with np.errstate(over="ignore"):
            return np.clip((rows[..., kept] - self.center[kept]) / self.scale[kept], -1e100, 1e100)

    def original(self, standard: Array) -> Array:
        """Turn (..., d) back into (..., D)."""
        rows = np.zeros((*standard.shape[:-1], len(self.scale)))
        rows[..., self.kept] = standard
        return self.center + self.scale * rows


@record
class Gaussians:
    """S draws of the K class densities.

    Attributes
    ----------
    means : (S, K, d)
    roots : (S, G, d, d)
        Lower Cholesky factors of the precision matrices.
    offset : (K,), optional
        Where a single draw serves as a classifier, what is added to its log densities.
    """

    means: Array
    roots: Array
    offset: Array | float = 0.0

    @classmethod
    def of(cls, means: Array, covariances: Array, units: Units) -> "Gaussians":
        """From means (S, K, D) and covariances (S, G, D, D) in the data's units."""
        kept, scale = units.kept, units.scale[units.kept]
        return cls(
            units.standard(means),
            inverse_root(covariances[..., kept[:, None], kept] / scale / scale[:, None]),
        )

    def __len__(self) -> int:
        return len(self.means)

    def __call__(self, rows: Array) -> Array:
        """The first draw's log ratios (n, K) of rows (n, d)."""
        return self.scorer()(rows)[0] + self.offset

    @cached_property
    def _white_means(self) -> Array:
        return np.vecmat(self.means, self.roots)

    def log_density(self, rows: Array) -> Array:
        """Return log N(row | class) for rows (n, d), as (S, n, K)."""
        distances = np.empty((len(self), len(rows), self.means.shape[1]))
        step = max(_WORK // max(rows.size, 1), 1)
        for first in range(0, len(self), step):
            block = slice(first, first + step)
            for k in range(distances.shape[-1]):
                if k < self.roots.shape[1]:
                    white = rows @ self.roots[block, k]
                gap = white - self._white_means[block, k, None]
                distances[block, :, k] = np.einsum("snd,snd->sn", gap, gap)
        half_log_det = np.log(np.diagonal(self.roots, axis1=-2, axis2=-1)).sum(axis=-1)
        return half_log_det[:, None] - (distances + rows.shape[1] * np.log(2 * np.pi)) / 2

    def linear(self) -> tuple[Array, Array]:
        """With a shared covariance, the slopes (S, d, K) and intercepts (S, 1, K) of the log ratios."""
        return self.roots[:, 0] @ self._white_means.mT, -(self._white_means**2).sum(axis=-1)[:, None] / 2

    def polynomial(self) -> Array:
        """The second of two classes' log ratio (S, F), on 1, each xᵢ and, unless G = 1, each xᵢxⱼ (i ≤ j)."""
        d = self.means.shape[2]
        parts = [np.diff(self.log_density(np.zeros((1, d))))[:, 0]]
        parts.append(np.diff(np.matvec(self.roots, self._white_means), axis=1)[:, 0])
        if self.roots.shape[1] > 1:
            squares = np.diff(self.roots @ self.roots.mT, axis=1)[:, 0] * (np.eye(d) / 2 - 1)
            parts.append(squares[:, *np.triu_indices(d)])
        return np.hstack(parts)

    def scorer(self) -> Callable[[Array], Array]:
        """Return `log_density` up to a constant for each draw and row, holding no more than it needs."""
        if self.roots.shape[1] > 1:
            return self.log_density
        slopes, intercepts = self.linear()
        return lambda rows: rows @ slopes + intercepts

    def covariance_roots(self) -> Array:
        """Return (S, G, d, d) matrices C with covariance CᵀC, so that noise @ C has that covariance."""
        return invert_lower(self.roots)

    def simulate(self, classes: NDArray[np.intp], rng: np.random.Generator) -> Array:
        """Return rows (S, n, d) of the given classes, (S, n) or (n,)."""
        classes = np.broadcast_to(classes, (len(self), classes.shape[-1]))
        noise, roots = rng.standard_normal((*classes.shape, self.means.shape[2])), self.covariance_roots()
        rows = np.take_along_axis(self.means, classes[..., None], axis=1)
        for g in range(roots.shape[1]):
            rows += (classes % roots.shape[1] == g)[..., None] * (noise @ roots[:, g])
        return rows


@record
class Statistics:
    """All that labelled rows say: counts (K,), means (K, d) and scatter about those means (G, d, d)."""

    counts: Array
    means: Array
    scatter: Array

    @classmethod
    def of(
        cls, rows: Array, classes: NDArray[np.intp], n_classes: int, weights: Array | None, *, shared: bool
    ) -> "Statistics":
        """Summarise rows (n, d). With survey weights a class counts as its effective number of rows."""
        d = rows.shape[1]
        counts, means = np.zeros(n_classes), np.zeros((n_classes, d))
        scatter = np.zeros((1 if shared else n_classes, d, d))
        for k in range(n_classes):
            own = np.flatnonzero(classes == k)
            w = np.ones(len(own)) if weights is None else weights[own]
            if not w.any():
                continue
            w = w / w.max()
            w *= w.sum() / (w @ w)
            counts[k] = w.sum()
            means[k] = w @ rows[own] / counts[k]
            gaps = (rows[own] - means[k]) * np.sqrt(w)[:, None]
            scatter[0 if shared else k] += gaps.T @ gaps
        return cls(counts, means, scatter)

    def by_covariance(self, per_class: Array) -> Array:
        """Add up a (K,) quantity over the classes that share each covariance, giving (G,)."""
        return per_class.sum(keepdims=True) if len(self.scatter) == 1 else per_class


@record
class ClassPrior:
    """Means ~ Normal(mean, mean_sd), both (K, d); precisions ~ Wishart(df, scatter⁻¹), scatter (G, d, d)."""

    mean: Array
    mean_sd: Array
    df: float
    scatter: Array

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        mean: Array | None = None,
        mean_sd: Array | None = None,
        covariance: Array | None = None,
        worth: float | None = None,
    ) -> "ClassPrior":
        """Fill in what is not given. `covariance` (1 or G, d, d) is the prior mean, `worth` so many rows.

        By default a shared covariance leans to its own diagonal, by one row's worth when rows are plentiful
        and by 4d when they are scarce. A class's own covariance leans to the shared one by 2d rows' worth.
        """
        d = statistics.means.shape[1]
        pooled = statistics.scatter.sum(axis=0)
        n = np.maximum(statistics.counts - 1, 0).sum()
        rows = max(np.ceil(4 * d * d / max(n + d, 1)), 1)
        if covariance is None:
            # The extra row of total variance keeps a feature that is constant within classes finite.
            covariance = np.diag((np.diag(pooled) + 1 / (n + 1)) / (n + 1 / (n + 1)))
            if len(statistics.scatter) > 1:
                covariance = (rows * covariance + pooled) / (rows + n)
        if len(statistics.scatter) > 1:
            rows = max(2 * d, 1)
        worth = rows if worth is None else worth
        return cls(
            np.broadcast_to(0.0 if mean is None else mean, statistics.means.shape),
            np.broadcast_to(WEAK_MEAN_SD if mean_sd is None else mean_sd, statistics.means.shape),
            float(d + 1 + worth),
            np.broadcast_to(worth * covariance, statistics.scatter.shape),
        )

    def draw(self, size: int, rng: np.random.Generator) -> Gaussians:
        means = rng.normal(self.mean, self.mean_sd, (size, *self.mean.shape))
        df = np.full(len(self.scatter), self.df)
        normals = rng.standard_normal((size, len(df), _triangle(means.shape[-1])))
        return Gaussians(means, _wishart_roots(df, inverse_root(self.scatter), normals))


@record
class ClassPosterior:
    """The class means and precisions given labelled rows."""

    statistics: Statistics
    prior: ClassPrior

    @cached_property
    def conjugate(self) -> bool:
        """Whether the prior on the means is weak enough to count as flat, which makes draws exact."""
        sd, gap = self.prior.mean_sd, self.statistics.means - self.prior.mean
        return bool(np.all(sd >= WEAK_MEAN_SD) and np.all(np.abs(gap) <= 3 * sd))

    @cached_property
    def _fit(self) -> tuple[Array, Array, Array]:
        """The central means (K, d), and the precisions' Wishart df (G,) and scale roots (G, d, d)."""
        statistics, prior = self.statistics, self.prior
        df = prior.df + statistics.by_covariance(np.maximum(statistics.counts - 1, 0))
        means, scale = statistics.means, inverse_root(prior.scatter + statistics.scatter)
        for _ in range(0 if self.conjugate else _SWEEPS):
            still = np.zeros((1, *means.shape))
            means = self._means_given(np.sqrt(df)[:, None, None] * scale[None], still, still)[0]
            scale = self._scale_given(means)
        return means, df, scale

    @cached_property
    def center(self) -> Gaussians:
        """One draw that holds the posterior mean of the class means and of the precisions."""
        means, df, scale = self._fit
        return Gaussians(means[None], (np.sqrt(df)[:, None, None] * scale)[None])

    @cached_property
    def classifier(self) -> Gaussians:
        """The posterior mean of the log ratios, so that their draws are centred on it."""
        df, d = self._fit[1][:, None], self.prior.mean.shape[1]
        log_det = (digamma((df - np.arange(d)) / 2) - np.log(df / 2)).sum(axis=-1)
        precision = (self.center.roots[0] ** 2).sum(axis=-1)
        # Each mean's uncertainty adds to the expected distance: 1/n a feature, less if the prior is firm.
        spread = 1 / (
            self._counts[:, None] + (0 if self.conjugate else 1 / (precision * self.prior.mean_sd**2))
        )
        spread = np.broadcast_to(spread, self.prior.mean.shape).sum(axis=-1)
        return Gaussians(self.center.means, self.center.roots, (log_det - spread) / 2)

    @property
    def n_normals(self) -> int:
        """How many standard normals make one draw: one for each parameter."""
        scatter = self.statistics.scatter
        return self.statistics.means.size + len(scatter) * _triangle(scatter.shape[-1])

    def draw(self, normals: Array, rng: np.random.Generator) -> Gaussians:
        """Turn standard normals (S, `n_normals`) into draws.

        The draws are exact, or else the last of some Gibbs sweeps if the prior on the means is informative.
        """
        means, df, scale = self._fit
        for_means, for_roots = self._split(normals)
        if self.conjugate:
            roots = _wishart_roots(df, scale, for_roots)
            noise = np.vecmat(for_means / np.sqrt(self._counts)[:, None], invert_lower(roots))
            return Gaussians(means + noise, roots)
        df = self.prior.df + self.statistics.by_covariance(self.statistics.counts)
        for left in reversed(range(_SWEEPS)):
            for_means, for_roots = self._split(rng.standard_normal(normals.shape) if left else normals)
            roots = _wishart_roots(df, self._scale_given(means), for_roots)
            means = self._means_given(roots, for_means, rng.standard_normal(for_means.shape))
        return Gaussians(means, roots)

    def influence(self, rows: Array, k: int, pulls: Array) -> Array:
        """How far rows (n, d) of class k, weighted by `pulls` (n,), move the normals of `draw`."""
        total = np.zeros((1, self.n_normals))
        for_means, for_roots = self._split(total)
        g = k % for_roots.shape[1]
        white = (rows - self.center.means[0, k]) @ self.center.roots[0, g]
        for_means[0, k] = pulls @ white / np.sqrt(self._counts[k])
        identity = np.eye(rows.shape[1])
        squares = ((white.T * pulls) @ white - pulls.sum() * identity) / np.sqrt(
            self._fit[1][g] * (1 + identity)
        )
        for_roots[0, g] = -squares[np.tri(len(squares), dtype=bool)]
        return total[0]

    def _split(self, normals: Array) -> tuple[Array, Array]:
        means, scatter = self.statistics.means, self.statistics.scatter
        return (
            normals[:, : means.size].reshape(len(normals), *means.shape),
            normals[:, means.size :].reshape(len(normals), len(scatter), _triangle(means.shape[1])),
        )

    @property
    def _counts(self) -> Array:
        # A fold may lack a class, whose mean is then that of all rows, give or take one deviation.
        return np.maximum(self.statistics.counts, 1)

    def _means_given(self, roots: Array, data_noise: Array, prior_noise: Array) -> Array:
        """The means (S, K, d) given precision roots (S, G, d, d).

        Perturbing the data and the prior by standard normals (S, K, d) gives an exact draw; zeros, the mean.
        """
        counts, observed, sd = self.statistics.counts, self.statistics.means, self.prior.mean_sd
        pull = ((self.prior.mean - observed) / sd + prior_noise) / sd
        pull += np.sqrt(counts)[:, None] * np.matvec(roots, data_noise)
        precision = roots @ roots.mT
        for k, count in enumerate(counts):
            total = count * precision[:, k % roots.shape[1]] + np.diag(sd[k] ** -2.0)
            pull[:, k] = np.linalg.solve(total, pull[:, k, :, None])[..., 0]
        return observed + pull

    def _scale_given(self, means: Array) -> Array:
        """Roots (..., G, d, d) of the precisions' Wishart scale, given the means (..., K, d)."""
        gaps = (means - self.statistics.means) * np.sqrt(self.statistics.counts)[:, None]
        gaps = np.expand_dims(gaps, -3 if len(self.statistics.scatter) == 1 else -2)
        return inverse_root(self.prior.scatter + self.statistics.scatter + gaps.mT @ gaps)


def invert_lower(matrices: Array) -> Array:
    """Invert lower triangular matrices (..., d, d)."""
    if matrices.shape[-1] < 16:  # a loop in Python costs more than the structure saves
        return np.tril(np.linalg.inv(matrices))
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    return np.stack([lapack.dtrtri(matrix, lower=True)[0] for matrix in flat]).reshape(matrices.shape)


def inverse_root(matrices: Array) -> Array:
    """Return the lower Cholesky factor of the inverse of each of (..., d, d), without forming the inverse."""
    flipped = invert_lower(np.linalg.cholesky(matrices[..., ::-1, ::-1]))
    return np.ascontiguousarray(flipped.mT[..., ::-1, ::-1])


def _triangle(d: int) -> int:
    return d * (d + 1) // 2


def _wishart_roots(df: Array, scale: Array, normals: Array) -> Array:
    """Cholesky factors (S, G, d, d) of Wishart(df (G,), scale @ scaleᵀ), by Bartlett's decomposition."""
    d = scale.shape[-1]
    factor, steps = np.zeros((*normals.shape[:2], d, d)), np.arange(d)
    factor[..., np.tri(d, dtype=bool)] = normals
    chi_square = 2 * gammainccinv((df[:, None] - steps) / 2, ndtr(-factor[..., steps, steps]))
    factor[..., steps, steps] = np.sqrt(chi_square)
    if d < 100:
        return scale @ factor
    for s, g in np.ndindex(factor.shape[:2]):  # both are triangular, which halves the work
        factor[s, g] = blas.dtrmm(1.0, scale[g].T, factor[s, g].T, side=1, overwrite_b=True).T
    return factor

"""A distribution fitted to a cloud of points, from which the next are proposed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

FAR = 1e3  # normal scores beyond which nothing is proposed


@dataclass(frozen=True)
class Proposal:
    """Each coordinate has the cloud's own margin, and their normal scores are multivariate Student.

    The margins carry what is far from normal: a class that may be absent, or a narrow peak on a wide base.
    """

    scores: np.ndarray  # (M,)
    knots: np.ndarray  # (D, M): each coordinate's quantiles at those scores
    centre: np.ndarray  # (D,)
    root: np.ndarray  # (D, D)
    df: float

    @classmethod
    def fit(cls, points: np.ndarray, weights: np.ndarray, size: float) -> "Proposal":
        """`weights` sum to 1, and the points are worth `size` independent ones."""
        dim = points.shape[1]
        reach = float(np.clip(-ndtri(min(5 / size, 0.5)), 1, 3))
        scores = np.linspace(-reach, reach, int(np.clip(np.sqrt(size / dim**0.5), 4, 25)))
        knots = np.empty((dim, len(scores)))
        for j, order in enumerate(np.argsort(points.T, axis=1)):
            knots[j] = np.interp(ndtr(scores), weights[order].cumsum() - weights[order] / 2, points[order, j])
        steps = np.diff(knots)
        steps = np.maximum(steps, 0.01 * np.median(steps, axis=1, keepdims=True) + 1e-12)
        # A tail goes on as the wider of its last two stretches did.
        tails = np.maximum(steps[:, [0, -1]], steps[:, [1, -2]]) * (FAR - reach) / np.diff(scores)[0]
        knots = knots[:, :1] + np.hstack([-tails[:, :1], tails[:, :1], steps, tails[:, 1:]]).cumsum(1)
        margins = cls(np.hstack([-FAR, scores, FAR]), knots, np.zeros(dim), np.eye(dim), 6.0 + dim)
        normal = np.clip(margins.whiten(points)[0], -4, 4)
        centre = weights @ normal
        covariance = (normal - centre).T * weights @ (normal - centre)
        covariance += np.eye(dim) * min(0.5 * dim / size, 1) * 0.5 + 1e-9 * np.eye(dim)
        return cls(margins.scores, knots, centre, np.linalg.cholesky(covariance), margins.df)

    def whiten(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points as standard Student vectors (N, D), and their log density (N,)."""
        normal = np.column_stack(
            [np.interp(x, knots, self.scores) for x, knots in zip(points.T, self.knots, strict=True)]
        )
        white = (normal - self.centre) @ np.linalg.inv(self.root).T
        return white, self._log_density(white, self._place(normal))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Independent points (n, D), and their log density."""
        scale = np.sqrt(self.df / rng.chisquare(self.df, (n, 1)))
        return self._unwhiten(scale * rng.standard_normal((n, len(self.centre))))

    def step(
        self, white: np.ndarray, size: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move by a kernel that is reversible under this distribution. A `size` (N, 1) of 1 draws afresh."""
        spread = (self.df + np.vecdot(white, white)) / rng.chisquare(self.df + white.shape[1], len(white))
        noise = np.sqrt(spread)[:, None] * rng.standard_normal(white.shape)
        return self._unwhiten(np.sqrt(1 - size**2) * white + size * noise)

    def _unwhiten(self, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        normal = self.centre + white @ self.root.T
        points = np.column_stack(
            [np.interp(u, self.scores, knots) for u, knots in zip(normal.T, self.knots, strict=True)]
        )
        return points, self._log_density(white, self._place(normal))

    def _place(self, normal: np.ndarray) -> np.ndarray:
        """The stretch between knots in which each normal score lies."""
        inner = self.scores[1:-1]
        return np.clip((normal - inner[0]) / (inner[1] - inner[0]) + 1, 0, len(inner)).astype(int)

    def _log_density(self, white: np.ndarray, place: np.ndarray) -> np.ndarray:
        df, dim = self.df, white.shape[1]
        stretch = np.log(np.diff(self.knots) / np.diff(self.scores))[np.arange(dim), place] @ np.ones(dim)
        constant = gammaln((df + dim) / 2) - gammaln(df / 2) - dim / 2 * np.log(df * np.pi)
        student = constant - (df + dim) / 2 * np.log1p(np.vecdot(white, white) / df)
        return student - np.log(self.root.diagonal()).sum() - stretch

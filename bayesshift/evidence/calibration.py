"""Recalibration: from any classifier's scores to log likelihood ratios, with a few ridge-penalised terms."""

import numpy as np
from scipy.special import log_softmax, ndtri

from bayesshift.evidence.base import RowSampler
from bayesshift.evidence.mixing import Mixing
from bayesshift.formulas.correction import reweight
from bayesshift.io.records import record
from bayesshift.problem.draws import Draws, Variable, coupled_normals
from bayesshift.problem.source import Labels

FIT_CELLS = 400_000  # rows times classes: more do not sharpen a handful of parameters
LOG_LIMIT = 20.0
N_SHAPES = 3
GRID = 4_096


@record
class Shapes:
    """Three increasing functions of a score: its rank, itself and a squashed form. Any scale will do.

    Scores are (n, 1) log odds or margins for two classes, else (n, K) log probabilities or margins.
    """

    logarithmic: bool  # scores are logs of probabilities, so their origin and unit mean something
    knots: np.ndarray
    ranks: np.ndarray
    centre: float
    scale: float
    sign: float

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, logarithmic: bool) -> "Shapes":
        values = np.sort(_relative(scores, logarithmic), axis=None)
        knots = np.unique(values[np.linspace(0, len(values) - 1, 65).astype(int)])
        ranks = ndtri((values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values)))
        body = np.clip(values, *np.quantile(values, [0.02, 0.98]))
        if logarithmic:
            body = np.clip(body, -LOG_LIMIT, LOG_LIMIT)
        sign = 1.0
        if scores.shape[1] == 1:
            rank = np.interp(scores[:, 0], knots, ranks)
            sign = 1.0 if rank[y == 1].mean() >= rank[y == 0].mean() else -1.0
        return cls(
            logarithmic, knots, ranks, float(body.mean()), float(body.std() or values.std() or 1), sign
        )

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The shapes (3, n, F) of scores (n, F)."""
        values = _relative(scores, self.logarithmic)
        if self.logarithmic:
            bounded = np.clip(values, -LOG_LIMIT, LOG_LIMIT)
            linear, natural = (bounded - self.centre) / self.scale, bounded
        else:
            linear = np.clip((values - self.centre) / self.scale, -8, 8)
            natural = 2 * (linear if scores.shape[1] == 1 else values / self.scale)
        squashed = np.tanh(natural / 2) if scores.shape[1] == 1 else 2 * np.exp(natural)
        # NumPy is slow along a short axis, so in memory these run along the rows, and so will what follows.
        shapes = np.array([_interpolated(values.T, self.knots, self.ranks), linear.T, squashed.T]).mT
        return shapes if self.sign > 0 else -shapes


def _interpolated(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.interp`, whose search for each value's place is kept for the cells of a grid that hold a knot."""
    if x.size < 8 * GRID or not 1e-100 < (span := knots[-1] - knots[0]) < 1e100:
        return np.interp(x, knots, values)
    places, place = (knots - knots[0]) / span * GRID, (x.clip(knots[0], knots[-1]) - knots[0]) / span * GRID
    level, cell = np.interp(np.arange(GRID + 1), places, values), place.astype(int)
    slope = np.diff(level, append=level[-1])
    slope[places[:-1].astype(int)] = np.nan
    result = level.take(cell) + (place - cell) * slope.take(cell)
    bent = np.isnan(result)
    result[bent] = np.interp(x[bent], knots, values)
    return result


def _relative(scores: np.ndarray, logarithmic: bool) -> np.ndarray:
    # Only the differences among a row's K margins carry meaning.
    return scores if logarithmic or scores.shape[1] == 1 else scores - scores.max(1, keepdims=True)


@record
class Calibration:
    """log ratio = trusted part + shapes · weights + a slope and an intercept for each class.

    `mean` and `root` give the Laplace posterior of the P parameters: mean + z @ root, z standard normal.
    """

    shapes: Shapes
    trusted: np.ndarray | None  # (K,): log of the prevalence at which the scores claim to be calibrated
    mean: np.ndarray  # (P,)
    root: np.ndarray  # (P, P)
    coupling: np.ndarray  # (K, P)
    mixing: Mixing | None = None

    @classmethod
    def fit(
        cls, scores: np.ndarray, labels: Labels, *, logarithmic: bool, trusted: np.ndarray | None = None
    ) -> "Calibration":
        """Fit on out-of-sample scores. With `trusted`, the penalty pulls toward leaving them as they are."""
        n_classes = len(labels.classes)
        rows, weights = fitting_rows(labels)
        scores, y = scores[rows], labels.y[rows]
        shapes = Shapes.fit(scores, y, logarithmic)
        log_trusted = None if trusted is None else np.log(trusted)
        offset = np.log(np.bincount(y, weights)) + _trusted_part(scores, log_trusted)
        basis, truth = _per_class(shapes(scores)), np.eye(n_classes)[y]
        spread = _prior_sd(n_classes, trusted is not None)
        mean = np.zeros(len(spread))
        while True:
            mean, root, p = _newton(basis, offset, truth, weights, spread, mean * (spread > 0))
            # A shape with a negative weight could turn the order of the scores round, so it is dropped.
            worst = int(mean[:N_SHAPES].argmin())
            if trusted is not None or mean[worst] >= 0 or np.count_nonzero(spread[:N_SHAPES]) == 1:
                break
            spread[worst] = 0
        influence = _gradients(basis, (truth - p) * weights[:, None]) @ root.T
        mixing = None
        if n_classes > 2 and trusted is None:
            groups = None if labels.groups is None else labels.groups[rows]
            mixing = Mixing.fit(_predict(basis, mean), basis[1], y, weights, groups)
        return cls(shapes, log_trusted, mean, root, coupling(influence, p, y, weights), mixing)

    def log_ratio(self, scores: np.ndarray, parameters: np.ndarray | None = None) -> np.ndarray:
        """Log ratios (n, K), or (s, n, K) for parameter draws (s, P)."""
        basis = _per_class(self.shapes(scores))
        fitted = _predict(basis, self.mean if parameters is None else parameters)
        if self.mixing is not None:
            fitted += self.mixing.change(
                fitted if parameters is None else _predict(basis, self.mean), basis[1]
            )
        return fitted if self.trusted is None else fitted + _trusted_part(scores, self.trusted)

    def draw(self, draws: Draws) -> np.ndarray:
        """Parameter draws (S, P), joint with the prevalence."""
        rng = np.random.default_rng([draws.seed, 1])
        return self.mean + coupled_normals(draws.deviation, self.coupling, rng) @ self.root

    def row_sampler(self, draws: Draws) -> RowSampler:
        parameters = self.draw(draws)[draws.for_rows]
        return lambda scores: self.log_ratio(scores, parameters)

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return {"calibration": Variable(self.draw(draws)[:, self.root.any(0)], ("calibration_term",))}

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        sd = _prior_sd(len(self.coupling), self.trusted is not None)[self.root.any(0)]
        terms = np.random.default_rng([draws.seed, 7]).normal(0, sd, (len(draws), len(sd)))
        return {"calibration": Variable(terms, ("calibration_term",))}


def _prior_sd(n_classes: int, trusted: bool) -> np.ndarray:
    """Of the shapes' weights, the classes' slopes and their intercepts. A term with 0 is left out."""
    spread = np.repeat([3.0, 0.3 * (n_classes > 2), 3.0], [N_SHAPES, n_classes, n_classes])
    if n_classes == 2:
        spread[-2] = 0
    return spread * (0.2 if trusted else 1.0)


def as_scores(log_ratio: np.ndarray) -> np.ndarray:
    """Log ratios (n, K) as `Calibration` takes them: log odds for two classes, else log probabilities."""
    return np.diff(log_ratio, axis=1) if log_ratio.shape[1] == 2 else log_softmax(log_ratio, axis=1)


def coupling(influence: np.ndarray, p: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation (K, P) of standardised parameter errors with `Draws.deviation`.

    `influence` (n, P) is each row's pull on the standardised parameters and `p` (n, K) its probabilities.
    """
    own = p[np.arange(len(y)), y]
    own = weights * (own - (np.bincount(y, weights * own) / np.bincount(y, weights))[y])
    own /= np.sqrt(np.bincount(y, own**2) + 1e-300)[y]
    return (np.eye(p.shape[1])[y] * own[:, None]).T @ influence


def fitting_rows(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    most = max(FIT_CELLS // len(labels.classes) ** 2, 100)
    rows = np.concatenate([own[:: -(-len(own) // most)] for own in labels.members])
    return rows, labels.weights[rows]


def _trusted_part(scores: np.ndarray, log_trusted: np.ndarray | None) -> np.ndarray | float:
    return 0.0 if log_trusted is None else _per_class(scores) - log_trusted


def _per_class(values: np.ndarray) -> np.ndarray:
    """A single score speaks for the second class, against 0 for the first."""
    return np.concatenate([np.zeros_like(values), values], -1) if values.shape[-1] == 1 else values


def _predict(basis: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    weights, slope, intercept = np.split(parameters, [N_SHAPES, N_SHAPES + basis.shape[2]], axis=-1)
    result = np.tensordot(weights, basis.mT, 1).mT
    result += intercept[..., None, :]
    if basis.shape[2] > 2:
        result += slope[..., None, :] * basis[0]
    return result


def _gradients(basis: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """For each row, Σ_k pull_k · ∂(log ratio k)/∂(parameters): (n, P)."""
    return np.hstack([np.einsum("bnk,nk->nb", basis, pull), basis[0] * pull, pull])


def _newton(
    basis: np.ndarray,
    offset: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior mode, a root of the covariance there, and the fitted probabilities."""
    free, n_classes = spread > 0, truth.shape[1]
    ridge = np.divide(1, spread**2, out=np.zeros(len(spread)), where=free)
    terms = np.concatenate([basis, basis[:1], np.ones_like(basis[:1])]).transpose(2, 1, 0)
    place = np.hstack(
        [np.tile(np.arange(N_SHAPES), (n_classes, 1)), np.arange(2 * n_classes).reshape(2, -1).T]
    )
    place[:, N_SHAPES:] += N_SHAPES

    def evaluate(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        p = reweight(_predict(basis, parameters) + offset, np.ones(n_classes))
        return ridge @ parameters**2 / 2 - weights @ np.log(p[truth > 0] + 1e-300), p

    mean, (loss, p) = start, evaluate(start)
    for _ in range(50):
        expected = _gradients(basis, p)
        hessian = np.diag(ridge) - (expected * weights[:, None]).T @ expected
        own = (terms * (p.T * weights)[..., None]).mT @ terms
        np.add.at(hessian, (place[:, :, None], place[:, None, :]), own)
        gradient = weights @ (_gradients(basis, truth) - expected) - ridge * mean
        root = np.zeros_like(hessian)
        root[np.ix_(free, free)] = np.linalg.inv(np.linalg.cholesky(hessian[np.ix_(free, free)]))
        step = root.T @ (root @ gradient)
        if gradient @ step < 1e-6:
            break
        while (trial := evaluate(mean + step))[0] > loss and np.abs(step).max() > 1e-10:
            step /= 2
        mean, (loss, p) = mean + step, trial
    return mean, root, p

"""The maximum-likelihood target prevalence: the fixed point of EM.

EM alternates the correction and π ← the mean corrected probability. It crawls where classes overlap
or one is absent. The log-likelihood Σ log(r·π) is concave, so Newton steps that respect π ≥ 0 reach
the same point in a few passes, and the gradient bounds how much is left to gain.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from bayesshift.errors import InputError
from bayesshift.formulas.correction import as_numbers, as_probabilities, as_source, by_column, check_shapes
from bayesshift.io.align import index_of, pair

_BLOCK = 2**16  # numbers in a block of rows that stays in the processor's cache
_WARM_START_ROWS = 40_000
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class EMResult:
    """The estimate, and how it was reached.

    Attributes
    ----------
    prevalence : ndarray, shape (..., K)
        The estimate. A class that the rows give no reason to include gets exactly 0.
    converged : bool
        Whether no other prevalence can raise the objective by more than `tol` a row.
    n_iter : int
        Steps taken over all the rows.
    log_likelihood : float, or ndarray with draws
        Σ log Σ_k q_k π_k / π_k(source), without the prior. It is 0 at the source prevalence.
    """

    prevalence: np.ndarray
    converged: bool
    n_iter: int
    log_likelihood: float | np.ndarray


def em(
    q_target: ArrayLike,
    *,
    source: ArrayLike,
    prior: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
) -> EMResult:
    """Estimate the target prevalence from probabilities that are calibrated in the source.

    Parameters
    ----------
    q_target : array_like, shape (..., n, K), or (n,) for the positive class of two
        The classifier's probabilities for the target rows.
    source : array_like, shape (..., K), or a number with two classes
        The prevalence at which they are calibrated. Leading axes are draws, solved one by one.
    prior : number or array_like of shape (K,), optional
        Dirichlet concentration, at least 1. The estimate is then the posterior mode.
    weights : array_like, shape (n,), optional
        Survey weights. Their scale does not matter.
    tol : float
        Stop when the objective is provably within this of its maximum, for each row.
    max_iter : int
        Stop after this many steps, with ``converged=False``.

    Examples
    --------
    >>> em([0.9, 0.9, 0.9, 0.1], source=0.5).prevalence.round(4)
    array([0.1875, 0.8125])
    """
    source, prior = by_column(source, q_target), by_column(prior, q_target)
    if (own := index_of(weights)) is not None and (rows := index_of(q_target)) is not None:
        weights = np.asarray(weights)[pair(own, rows, "weights")]
    q = as_numbers(q_target, "q_target")
    if q.ndim == 0 or q.size == 0:
        raise InputError(f"q_target has shape {q.shape}; give probabilities for at least one target row.")
    q = as_probabilities(q, "q_target", positive_only=q.ndim == 1)
    source = as_source(source)
    n, k = q.shape[-2:]
    shape = check_shapes(q_target=(*q.shape[:-2], k), source=source.shape)
    if not tol > 0 or max_iter < 1:
        raise InputError(f"tol={tol} and max_iter={max_iter} must both be positive.")
    row_weights = None if weights is None else _checked_weights(weights, n)
    concentration = None if prior is None else _checked_prior(prior, k)

    q, source = np.broadcast_to(q, (*shape[:-1], n, k)), np.broadcast_to(source, shape)
    fits = [
        _solve(q[i], source[i], row_weights, concentration, tol, max_iter) for i in np.ndindex(shape[:-1])
    ]
    if len(shape) == 1:
        return fits[0]
    return EMResult(
        prevalence=np.reshape([fit.prevalence for fit in fits], shape),
        converged=all(fit.converged for fit in fits),
        n_iter=max(fit.n_iter for fit in fits),
        log_likelihood=np.array([fit.log_likelihood for fit in fits]).reshape(shape[:-1]),
    )


def maximise(
    ratio: np.ndarray,
    weights: np.ndarray | None = None,
    prior: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
) -> EMResult:
    """Maximise Σ_i w_i log(ratio_i · π) + Σ_k (prior_k − 1) log π_k, with no checks of its input.

    `ratio` (n, K) holds likelihood ratios, each row on any scale and not all 0. `weights` (n,) count
    rows, so here their scale does matter against the prior.
    """
    return _solve(ratio, np.ones(ratio.shape[1]), weights, prior, tol, max_iter)


def _solve(
    q: np.ndarray,
    source: np.ndarray,
    weights: np.ndarray | None,
    prior: ArrayLike | None,
    tol: float,
    max_iter: int,
) -> EMResult:
    """Maximise for the ratios q / source, which are never formed: that would copy every row."""
    if weights is None:
        weights = np.ones(len(q))
    elif not weights.all():
        q, weights = q[weights > 0], weights[weights > 0]
    n, k = q.shape
    start = np.maximum(source / source.sum(), 1e-3 / k)
    if n > 4 * _WARM_START_ROWS:
        some = np.random.default_rng(0).integers(n, size=_WARM_START_ROWS)
        rough = _solve(q[some], source, weights[some] * n / len(some), prior, tol, max_iter)
        start = np.maximum(rough.prevalence, 1 / n)  # the sample may have missed a rare class

    # The prior acts as prior_k − 1 rows that are certainly of class k.
    counts = np.zeros(k) if prior is None else np.broadcast_to(np.subtract(prior, 1.0), k)
    parts = [(q, weights)]
    if counts.any():
        parts.append((np.eye(k)[counts > 0], counts[counts > 0]))
    size = max(_BLOCK // k, 1024)
    blocks = [(r[i : i + size], w[i : i + size]) for r, w in parts for i in range(0, len(r), size)]
    rows = _Rows(blocks, source, weights.sum() + counts.sum())
    pi, value, converged, n_iter = _ascend(rows, start / start.sum(), tol, max_iter)
    return EMResult(pi, converged, n_iter, float(value * rows.total - xlogy(counts, pi / source).sum()))


@dataclass(frozen=True)
class _Rows:
    """Blocks of probabilities and weights, and the mean log-likelihood of π that they give."""

    blocks: list[tuple[np.ndarray, np.ndarray]]
    source: np.ndarray
    total: float

    def value_and_gradient(self, pi: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, np.zeros_like(pi)
        with np.errstate(all="ignore"):  # a trial step may give a row no likelihood
            for q, w in self.blocks:
                likelihood = q @ (pi / self.source)
                value += w @ np.log(likelihood)
                gradient += (w / likelihood) @ q
            return value / self.total, gradient / self.source / self.total

    def curvature(self, pi: np.ndarray) -> np.ndarray:
        curvature = np.zeros((len(pi), len(pi)))
        for q, w in self.blocks:
            scaled = np.multiply(q.T, np.sqrt(w) / (q @ (pi / self.source)), order="C")
            scaled /= self.source[:, None]
            curvature += scaled @ scaled.T
        return curvature / self.total


def _ascend(rows: _Rows, pi: np.ndarray, tol: float, max_iter: int) -> tuple[np.ndarray, float, bool, int]:
    """Damped Newton ascent of mean log(r·π) − Σπ over π ≥ 0, whose maximum has Σπ = 1."""
    value, gradient = rows.value_and_gradient(pi)
    n_iter, last_gap = 0, 0.0
    # By concavity, the gradient's largest entry less 1 bounds what is left to gain.
    while (gap := gradient.max() - 1) > tol and n_iter < max_iter:
        if gap > last_gap / 2:  # the curvature is the dear part, so keep it while it serves
            curvature = rows.curvature(pi)
        # A rare class's gradient is like c/π, on which plain Newton only doubles π. This scaling, which
        # fades at the maximum, makes the step exact there.
        scale = np.sqrt(np.maximum(gradient, 1e-3))
        step = _newton_step(curvature / np.outer(scale, scale), gradient - 1, pi)
        old_pi, old_gradient = pi, gradient
        trials = [pi + step / 2**halvings for halvings in range(8)]
        for trial in [*trials, pi * gradient]:  # the last is plain EM, which never lowers the likelihood
            pi = trial / trial.sum()
            new_value, gradient = rows.value_and_gradient(pi)
            # A leap in the gradient means that some row has lost nearly all its likelihood.
            if new_value >= value - _ROUNDING * (1 + abs(value)) and gradient.max() < gap + 2:
                break
        curvature = _secant_update(curvature, pi - old_pi, old_gradient - gradient)
        value, last_gap, n_iter = new_value, gap, n_iter + 1
    return pi, value, bool(gap <= tol), n_iter


def _secant_update(curvature: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """The BFGS update: the nearest curvature that explains the gradient's fall over the step."""
    expected = curvature @ step
    if min(fall @ step, expected @ step) <= 1e-20:
        return curvature
    return curvature + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)


def _newton_step(curvature: np.ndarray, slope: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """The step d that maximises slope·d − d·curvature·d / 2 subject to π + d ≥ 0, by active sets."""
    # The ridge leaves π alone in directions about which the rows say nothing.
    curvature = curvature + np.diag(1e-11 * (1 + curvature.diagonal()))
    step, free = np.zeros_like(pi), pi > 0
    for _ in range(4 * len(pi)):
        move = np.zeros_like(pi)
        move[free] = np.linalg.solve(curvature[free][:, free], (slope - curvature @ step)[free])
        blocked = np.flatnonzero(pi + step + move < 0)
        if len(blocked):
            reach = (pi + step)[blocked] / -move[blocked]
            first = blocked[reach.argmin()]
            step = np.maximum(step + reach.min() * move, -pi)
            step[first], free[first] = -pi[first], False
            continue
        step = np.maximum(step + move, -pi)
        pull = np.where(free, 0.0, slope - curvature @ step)
        if pull.max() <= 1e-14:
            break
        free[pull.argmax()] = True
    return step


def _checked_weights(weights: ArrayLike, n: int) -> np.ndarray:
    weights = as_numbers(weights, "weights")
    if weights.shape != (n,):
        raise InputError(f"weights has shape {weights.shape}; give one weight for each of the {n} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(
            f"weights run from {weights.min():g} to {weights.max():g}; "
            "give finite weights of at least 0, not all 0."
        )
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def _checked_prior(prior: ArrayLike, k: int) -> np.ndarray:
    prior = as_numbers(prior, "prior")
    if prior.shape not in ((), (k,)):
        raise InputError(
            f"prior has shape {prior.shape}; give one concentration, or one for each of {k} classes."
        )
    if not (np.isfinite(prior).all() and prior.min() >= 1):
        raise InputError(
            f"prior={prior.tolist()} has no mode; give finite Dirichlet concentrations of at least 1."
        )
    return prior

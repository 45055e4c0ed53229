"""How strata borrow strength: π_s ~ Dirichlet(κ · level_s), the level constant or a random walk in time.

The level and κ are drawn under a normal approximation to each stratum's evidence, by a Kalman filter. Both
spreads have flat priors. The strata themselves are then drawn without that approximation.
"""

import numpy as np

from bayesshift.problem.draws import choose

SPREADS = np.geomspace(0.004, 0.7, 16)  # as a share of the most possible, sqrt(p (1 - p))
STEPS = np.geomspace(0.001, 0.5, 12)
OUTLIER_SCALE, OUTLIER_CHANCE = np.array([1.0, 2.5, 6.0]), np.array([0.9, 0.08, 0.02])


def draw_priors(
    estimate: np.ndarray, variance: np.ndarray, alpha: np.ndarray, ordered: bool, rng: np.random.Generator
) -> np.ndarray:
    """Dirichlet concentrations (T, C, K), from C draws of rough estimates (T, C, K) with variance (T, K).

    `alpha` (K,) is the prior on the level.
    """
    n_classes, centre = len(alpha), alpha / alpha.sum()
    start = centre, centre * (1 - centre) / (alpha.sum() + 1)
    typical = estimate.mean(1)
    floor = 0.5 / (1 / np.sqrt(variance)).sum(0).clip(4)
    level = np.clip(np.average(typical, 0, 1 / (variance + 0.01)), floor, 1 - floor)
    unit = level * (1 - level)
    spread, step = (a.ravel()[:, None] for a in np.meshgrid(SPREADS, STEPS if ordered else [0.0]))
    fit = _filter(typical[:, None], variance[:, None] + unit * spread**2, unit * step**2, start)[2]
    log_weight = fit.sum(1) * (1 - 1 / n_classes) + np.log(spread * (step if ordered else 1))[:, 0]
    pick = choose(np.tile(log_weight, (estimate.shape[1], 1)), rng)
    spread, step = spread[pick], unit * step[pick] ** 2

    levels, doubt, _ = _filter(estimate, variance[:, None] + unit * spread**2, step, start)
    noise = rng.standard_normal(levels.shape)
    levels[-1] += np.sqrt(doubt[-1]) * noise[-1]
    for s in range(len(levels) - 2, -1, -1):
        pull = doubt[s] / (doubt[s] + step)
        levels[s] += pull * (levels[s + 1] - levels[s]) + np.sqrt(pull * step) * noise[s]

    # A stratum may be unlike the rest, and must not be dragged to them.
    widths = variance[:, None, :, None] + (unit * spread**2)[..., None] * OUTLIER_SCALE**2
    misfit = ((estimate - levels)[..., None] ** 2 / widths + np.log(widths)).sum(2) * (1 - 1 / n_classes)
    spread = np.minimum(
        spread[:, 0] * OUTLIER_SCALE[choose(np.log(OUTLIER_CHANCE) - misfit / 2, rng)], SPREADS[-1]
    )
    levels = np.maximum(np.minimum(np.abs(levels), np.abs(2 - levels)), floor / 10)
    return (1 / spread**2 - 1)[..., None] * levels / levels.sum(2, keepdims=True)


def _filter(
    seen: np.ndarray, noise: np.ndarray, step: np.ndarray, start: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The level's mean and variance after each stratum, and the log likelihood of them all."""
    (mean, variance), means, variances, log_likelihood = start, [], [], np.zeros(1)
    for value, error in zip(seen, noise, strict=True):
        total = variance + error
        log_likelihood = log_likelihood - 0.5 * ((value - mean) ** 2 / total + np.log(total))
        mean = mean + variance / total * (value - mean)
        means.append(mean)
        variances.append(variance * error / total)
        variance = variances[-1] + step
    return np.array(means), np.array(variances), log_likelihood

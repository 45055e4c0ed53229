"""A Markov move on the simplex, for many chains at once: Dirichlet prior times Gaussian likelihood."""

import numpy as np

TINY = 1e-300


def exchange(
    first: np.ndarray,
    second: np.ndarray,
    alpha: tuple[np.ndarray, np.ndarray],
    slope: np.ndarray,
    curvature: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Redraw how two classes split their joint share. All arrays have one entry a chain.

    Moving δ to the first class changes the log likelihood by slope · δ - curvature · δ² / 2. A slice of
    that Gaussian bounds the move, and the proposal inside follows the prior's power laws at 0 and 1. So one
    move serves both a class that is pinned down and one that may be absent. It is reversible.
    """
    total = first + second
    t, rest = first / total, second / total
    slope, precision = slope * total, curvature * total**2 + 1e-12
    power = [np.minimum(a, 1) for a in alpha]
    peaked = max(alpha[0].max(), alpha[1].max()) > 1
    if peaked and rng.random() < 0.3:
        # Now and then propose from the prior itself, whose tails are heavier than the Gaussian's below.
        a, b = (np.maximum(rng.standard_gamma(side), TINY) for side in alpha)
        step = a / (a + b) - t
        accept = (precision * step / 2 - slope) * step < rng.standard_exponential(len(t))
        return _moved(first, second, a / (a + b), b / (a + b), accept)
    if peaked:
        # The prior's peak joins the Gaussian, a little widened; the acceptance step corrects for it.
        extra = [a - p + 1 for a, p in zip(alpha, power, strict=True)]
        rows = extra[0] + extra[1]
        centre = extra[0] / rows
        tightness = 0.6 * (rows - 2) / (centre * (1 - centre))
        slope, precision = slope + tightness * (centre - t), precision + tightness
    shift = slope / precision
    reach = np.sqrt(shift**2 + 2 * rng.standard_exponential(len(t)) / precision)
    down, up = shift - reach, shift + reach
    low, high = _mass(t + down, rest - down, power), _mass(t + up, rest - up, power)
    mass = low + (high - low) * rng.random(len(t))
    left = mass < 0
    exponent = np.where(left, power[0], power[1])
    near = np.maximum(0.5 * np.maximum(1 - np.abs(mass) * exponent, 0) ** (1 / exponent), TINY)
    new, new_rest = np.where(left, near, 1 - near), np.where(left, 1 - near, near)

    def remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The log of the prior, over the parts of it that the slice and the proposal already hold."""
        log_x, log_y = np.log(2 * x), np.log(2 * y)
        result = (alpha[0] - 1) * log_x + (alpha[1] - 1) * log_y
        result -= np.where(x < y, (power[0] - 1) * log_x, (power[1] - 1) * log_y)
        return result + tightness * (x - centre) ** 2 / 2 if peaked else result

    accept = remainder(t, rest) - remainder(new, new_rest) < rng.standard_exponential(len(t))
    return _moved(first, second, new, new_rest, accept)


def _moved(
    first: np.ndarray, second: np.ndarray, t: np.ndarray, rest: np.ndarray, accept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    total = first + second
    return (
        np.where(accept, np.maximum(t * total, TINY), first),
        np.where(accept, np.maximum(rest * total, TINY), second),
    )


def _mass(t: np.ndarray, rest: np.ndarray, power: list[np.ndarray]) -> np.ndarray:
    """The proposal's signed mass between one half and t. Both ends keep full precision this way."""
    exponent = np.where(t < rest, power[0], power[1])
    return np.copysign((1 - np.maximum(2 * np.minimum(t, rest), 0) ** exponent) / exponent, t - rest)

"""The arrays of `parts.regression`, and each cell's level given its draws."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from bayesshift.problem.census import cell_values
from bayesshift.sampling.routes import MOST_OTHERS

type Arrays = dict[str, np.ndarray]


def design(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions (T, F) of each cell's values among all E, and which of those each column has (F, E)."""
    values, codes = zip(*cell_values(names), strict=True)
    sizes = np.array([*map(len, values)])
    return np.column_stack(codes) + sizes.cumsum() - sizes, np.eye(len(sizes)).repeat(sizes, 1)


def starts(data: Arrays, n: int, rng: np.random.Generator) -> Arrays:
    """Rough draws about the mode. There are none for so many effects that NUTS is the better route."""
    from bayesshift.parts.regression import EFFECT, PIN

    member, counts, scale = data["column_values"], data["stratum_counts"], data["effect_scale"]
    if (e := member.shape[1]) * len(scale) > MOST_OTHERS:
        return {}
    means = member.T / member.sum(1) @ member
    basis = np.eye(e)[data["cell_values"].astype(int)].sum(1) @ (np.eye(e) - means)
    basis, terms = np.column_stack([np.ones(len(basis)), basis]), np.zeros((n, e + 1, len(scale)))
    for a, (size, yes) in enumerate(zip(counts.sum(2).T, counts[..., 1].T, strict=True)):
        prior = block_diag(0.5, (np.eye(e) - means) / (EFFECT * scale[a]) ** 2 + means / PIN**2)
        mode = np.zeros(e + 1)
        trust = 1 / (1 + size * 0.003 * data["spread_unit"][a])  # cells vary by a little more than chance
        for _ in range(8):
            level = expit(data["level_centre"][a] + basis @ mode)
            covariance = np.linalg.inv(basis.T * (trust * size * level * (1 - level)) @ basis + prior)
            mode += np.tanh(covariance @ (basis.T @ (trust * (yes - size * level)) - prior @ mode))
        terms[..., a] = rng.multivariate_normal(
            mode, 1.3 * covariance, n, method="eigh", check_valid="ignore"
        )
    found = {"stratum_level": data["level_centre"] + terms[:, 0], "column_effects": terms[:, 1:]}
    return found | {"stratum_spread": 0.05 * rng.lognormal(0, 0.9, n)}


def levels(drawn: Arrays, some: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In some of the draws, the level (s, T, A) of every cell, sampled or not."""
    effects = drawn["cell_effects"][some]
    return expit(drawn["stratum_level"][some, None] + sum(effects[:, own] for own in values.T))

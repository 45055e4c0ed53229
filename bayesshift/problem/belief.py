"""A user's PyMC, PreliZ or SciPy distribution on a proportion, as plain arrays that can be saved."""

from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr

from bayesshift.errors import InputError
from bayesshift.io.records import record

DRAWS = 20_000
KNOTS = 48  # at quantiles, and as many again evenly spaced


@record
class Belief:
    """A Dirichlet or a Beta exactly. For any other, `alpha` matches its moments and `table` its density."""

    alpha: np.ndarray  # (K,); for one proportion, the counts against it and for it
    single: bool  # whether it is about one proportion, the positive class's
    table: np.ndarray | None = None  # (2, Q): log odds within the support, and their log density
    support: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of(cls, given: Any, name: str) -> "Belief":
        family, parameters, draws, log_density = _read(given)
        if family == "dirichlet":
            return cls(np.array(parameters[0], float), False)
        if draws.ndim > 1 or draws.dtype.kind != "f":
            raise InputError(f"{name} must be a Dirichlet, or a continuous distribution of one proportion.")
        if family == "beta":
            return cls(np.array(parameters[::-1], float), True)
        if (outside := np.mean((draws < 0) | (draws > 1))) > 0.01:
            raise InputError(
                f"The distribution {name} has {outside:.0%} of its mass outside 0 to 1; truncate it."
            )
        draws = draws[(draws > 0) & (draws < 1)]
        low, high, margin = draws.min(), draws.max(), 0.05 * np.ptp(draws)
        # Where the density stops, the farthest draw is as good as at the end.
        walls = np.isinf(
            log_density(np.array([max(low - margin, low / 2), min(high + margin, (1 + high) / 2)]))
        )
        low, high = np.where(walls, [low, high], [0, 1]).tolist()
        knots = logit((np.quantile(draws, ndtr(np.linspace(-3.3, 3.3, KNOTS))) - low) / (high - low))
        knots = np.union1d(knots.round(6), np.linspace(knots[0] - 2, knots[-1] + 2, KNOTS).round(6))
        heights = (
            log_density(low + (high - low) * expit(knots)) - np.logaddexp(0, knots) - np.logaddexp(0, -knots)
        )
        heights = np.maximum(heights, heights.max() - 200) + np.log(high - low)
        for end, inner in ((0, 1), (-1, -2)):  # the tails must fall
            heights[end] = min(heights[end], heights[inner] - 0.1 * abs(knots[end] - knots[inner]))
        mean = draws.mean()
        alpha = np.array([1 - mean, mean]) * (mean * (1 - mean) / draws.var() - 1)
        return cls(alpha, True, np.stack([knots, heights]), (low, high))

    def mirrored(self) -> "Belief":
        """Of one less the proportion."""
        table = None if self.table is None else self.table[:, ::-1] * [[-1], [1]]
        return Belief(self.alpha[::-1], True, table, (1 - self.support[1], 1 - self.support[0]))

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Of a tabulated proportion, (n,)."""
        assert self.table is not None
        odds = np.linspace(self.table[0, 0], self.table[0, -1], 4_000)
        mass = np.exp(np.interp(odds, *self.table))
        drawn = np.interp(rng.random(n) * mass.sum(), mass.cumsum() - mass / 2, odds)
        return self.support[0] + np.ptp(self.support) * expit(drawn)


def is_distribution(given: Any) -> bool:
    return hasattr(given, "rvs") or type(given).__module__.startswith("pytensor")


def _read(given: Any) -> tuple[str, list, np.ndarray, Any]:
    """Its family, that family's parameters, some draws, and its log density."""
    if hasattr(given, "rvs"):
        family = type(given).__name__.lower()
        names = {"beta": ("alpha", "beta"), "dirichlet": ("alpha",)}.get(family, ())
        draws = np.asarray(given.rvs(DRAWS, random_state=np.random.default_rng(0)))
        return family, [getattr(given, name) for name in names], draws, getattr(given, "logpdf", None)
    from bayesshift.sampling.density import evaluate, prior_draws

    op = given.owner.op
    exact = getattr(op, "name", "") in ("beta", "dirichlet") and not given.ndim - op.ndim_supp
    parameters = [evaluate(value) for value in op.dist_params(given.owner)] if exact else []
    draws = prior_draws(given, DRAWS, 0)
    return op.name if exact else "", parameters, draws, lambda x: evaluate(given, x)

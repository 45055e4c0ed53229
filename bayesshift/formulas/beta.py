"""Calibrated scores split into their two classes; the family in which both classes are Beta.

If a score p is calibrated and has density f, positives have density p·f(p)/π and negatives
(1 − p)·f(p)/(1 − π), where the prevalence π is the mean score.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincc, betainccinv, poch

from bayesshift.errors import InputError
from bayesshift.formulas.correction import as_numbers, reweight
from bayesshift.formulas.costs import Costs, risk

# The concentrations that stand for the limits 0 (a perfect model) and ∞ (a constant one).
_PERFECT, _CONSTANT = 1e-12, 1e12


class Split(NamedTuple):
    """The prevalence (...) that a calibrated density implies, and its class densities (..., m)."""

    prevalence: np.ndarray
    negative: np.ndarray
    positive: np.ndarray


def split_density(scores: ArrayLike, density: ArrayLike) -> Split:
    """Split any calibrated score density into its two class densities, which needs no labels.

    Parameters
    ----------
    scores : array_like, shape (..., m)
        The centres of bins of equal width, or the values that a discrete score takes.
    density : array_like, shape (..., m)
        The density, mass or count at each. The class densities come out with the same total.

    Examples
    --------
    >>> split_density([0.25, 0.75], [0.5, 0.5]).positive
    array([0.25, 0.75])
    """
    p, f = _unit(scores, "scores"), as_numbers(density, "density")
    if p.ndim == 0 or p.shape[-1:] != f.shape[-1:] or not (np.isfinite(f) & (f >= 0)).all():
        raise InputError(f"density must hold one finite value of at least 0 for each score {p.shape}.")
    parts = np.stack([(1 - p) * f, p * f])
    masses = parts.sum(axis=-1, keepdims=True)
    if not masses.all():
        raise InputError("The density leaves one class empty; give some mass to scores between 0 and 1.")
    shares = masses / masses.sum(axis=0)
    return Split(shares[1, ..., 0][()], *(parts / shares))


class BetaFamily:
    """A calibrated classifier whose scores are Beta(a, b) overall.

    Positives are then Beta(a + 1, b) and negatives Beta(a, b + 1).

    Parameters
    ----------
    a, b : array_like, shape (...)
        Positive numbers, or draws of them. Every result has their shape first, and arguments
        broadcast against it, except where a method says that it adds an axis.

    Examples
    --------
    >>> family = BetaFamily(1.4, 5.6)
    >>> print(f"{family.prevalence:.2f} {family.auc:.3f}", family.class_means.round(3))
    0.20 0.743 [0.175 0.3  ]
    """

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        a, b = as_numbers(a, "a"), as_numbers(b, "b")
        for name, value in (("a", a), ("b", b)):
            if (bad := ~(np.isfinite(value) & (value > 0))).any():
                raise InputError(
                    f"{name}={value[bad][0]:g} is no Beta parameter; give a finite number above 0."
                )
        self.a, self.b = (value[()] for value in _broadcast(a=a, b=b))

    @classmethod
    def from_concentration(cls, *, prevalence: ArrayLike, concentration: ArrayLike) -> "BetaFamily":
        """The one-parameter form: at a fixed prevalence, the concentration a + b sets the quality.

        0 gives the perfect model, whose scores are 0 or 1, and ``inf`` the constant one, whose score is
        the prevalence. They are held as concentrations of 1e-12 and 1e12.
        """
        c = as_numbers(concentration, "concentration")
        if not (c >= 0).all():
            raise InputError(f"concentration={c.min():g} is not valid; give a number of at least 0.")
        share, c = _broadcast(prevalence=_inner(prevalence), concentration=c.clip(_PERFECT, _CONSTANT))
        return cls(c * share, c * (1 - share))

    @classmethod
    def from_auc(cls, *, prevalence: ArrayLike, auc: ArrayLike) -> "BetaFamily":
        """The one member with this prevalence and this AUC, from 0.5 (constant) to 1 (perfect)."""
        share, auc = _broadcast(prevalence=_inner(prevalence), auc=_unit(auc, "auc"))
        if (auc < 0.5).any():
            raise InputError(f"auc={auc.min():g} is worse than chance; a calibrated score has at least 0.5.")
        from scipy.optimize.elementwise import find_root

        def excess(log_c: np.ndarray, share: np.ndarray, auc: np.ndarray) -> np.ndarray:
            return beta_auc(np.exp(log_c) * share, np.exp(log_c) * (1 - share)) - auc

        low, high = np.log([_PERFECT, _CONSTANT])
        found = find_root(excess, (low, high), args=(share, auc), tolerances={"xatol": 1e-14})
        beyond = np.where(found.f_bracket[1] > 0, high, low)  # an AUC that neither end reaches
        return cls.from_concentration(
            prevalence=share, concentration=np.exp(np.where(found.success, found.x, beyond))
        )

    def scaled(self, factor: ArrayLike) -> "BetaFamily":
        """The member (factor·a, factor·b): the same prevalence, and a better model if factor < 1."""
        concentration = self.concentration * as_numbers(factor, "factor")
        return self.from_concentration(prevalence=self.prevalence, concentration=concentration)

    @property
    def concentration(self) -> np.ndarray:
        """a + b."""
        return self.a + self.b

    @property
    def prevalence(self) -> np.ndarray:
        """The positive class's share, a / (a + b), which is also the mean score."""
        return self.a / self.concentration

    @property
    def crossing(self) -> np.ndarray:
        """The score at which the two class densities are equal: the prevalence."""
        return self.prevalence

    @property
    def overall(self) -> Any:
        """The scores of all rows, Beta(a, b), as a frozen SciPy distribution."""
        return _frozen(self.a, self.b)

    @property
    def positive(self) -> Any:
        """The scores of positives, Beta(a + 1, b), as a frozen SciPy distribution."""
        return _frozen(self.a + 1, self.b)

    @property
    def negative(self) -> Any:
        """The scores of negatives, Beta(a, b + 1), as a frozen SciPy distribution."""
        return _frozen(self.a, self.b + 1)

    @property
    def class_means(self) -> np.ndarray:
        """The mean score of negatives and of positives, shape (..., 2)."""
        return np.stack([self.a, self.a + 1], axis=-1) / np.expand_dims(self.concentration + 1, -1)

    @property
    def auc(self) -> np.ndarray:
        """The chance that a positive scores above a negative. A shift in prevalence leaves it alone."""
        return beta_auc(self.a, self.b)

    def mean_score(self, prevalence: ArrayLike | None = None) -> np.ndarray:
        """π·E[score | positive] + (1 − π)·E[score | negative], where the prevalence is π.

        The balance identity says that this is π at the family's own prevalence, the default. After a
        shift it lags behind, which is why the mean score misjudges a new prevalence.
        """
        return np.vecdot(self._shares(prevalence), self.class_means)

    def calibration(self, score: ArrayLike, prevalence: ArrayLike | None = None) -> np.ndarray:
        """P(positive | score) at this prevalence: the diagonal at the family's own, the default."""
        return _move(_unit(score, "score"), self._shares(None), self._shares(prevalence))

    def roc(self, false_positive_rate: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """False positive rates (m,), by default 201 even steps, and the true positive rates (..., m)."""
        given = np.linspace(0, 1, 201) if false_positive_rate is None else false_positive_rate
        rate = _unit(given, "false_positive_rate")
        a, b = (np.reshape(value, np.shape(value) + (1,) * rate.ndim) for value in (self.a, self.b))
        return rate, betaincc(a + 1, b, betainccinv(a, b + 1, rate))

    def error_rates(self, cut: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The false positive and false negative rates of acting when score ≥ `cut`, at any prevalence."""
        cut = _unit(cut, "cut")
        return betaincc(self.a, self.b + 1, cut), betainc(self.a + 1, self.b, cut)

    def best_cut(self, costs: Costs, prevalence: ArrayLike | None = None) -> np.ndarray:
        """The uncorrected score at and above which acting is best at this prevalence."""
        if not isinstance(costs, Costs):
            raise InputError(f"costs is a {type(costs).__name__}; give Costs.binary(...) or Costs(matrix).")
        return _move(np.asarray(costs.threshold), self._shares(prevalence), self._shares(None))

    def risk(
        self, costs: Costs, prevalence: ArrayLike | None = None, cut: ArrayLike | None = None
    ) -> np.ndarray:
        """The expected cost a row at this prevalence, of the best rule or of acting when score ≥ `cut`.

        ``cut=costs.threshold`` is the rule that does not adapt.
        """
        best = self.best_cut(costs, prevalence)
        alarm, miss = self.error_rates(best if cut is None else cut)
        rates = np.stack([1 - alarm, alarm, miss, 1 - miss], axis=-1).reshape(*np.shape(miss), 2, 2)
        return risk(self._shares(prevalence), rates, costs.table([0, 1], 1))

    def sample(
        self, n: int, prevalence: ArrayLike | None = None, seed: int | np.random.Generator = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores (..., n) and their labels of 0 or 1 (..., n), drawn at this prevalence."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"n={n!r} is not a number of rows; give a whole number of at least 0.")
        rng = np.random.default_rng(seed)
        a, b, share = (
            x[..., None] for x in _broadcast(a=self.a, b=self.b, prevalence=self._shares(prevalence)[..., 1])
        )
        labels = (rng.random((*a.shape[:-1], n)) < share).astype(int)
        return rng.beta(a + labels, b + (1 - labels)), labels

    def __repr__(self) -> str:
        if np.ndim(self.a):
            return f"BetaFamily(<draws of shape {np.shape(self.a)}>)"
        return f"BetaFamily(a={self.a:g}, b={self.b:g})"

    def _shares(self, prevalence: ArrayLike | None) -> np.ndarray:
        """Both classes' shares (..., 2), from the positive one or else from the family."""
        if prevalence is None:
            return np.stack([self.b, self.a], axis=-1) / np.expand_dims(self.concentration, -1)
        share = _unit(prevalence, "prevalence")
        return np.stack([1 - share, share], axis=-1)


def beta_auc(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The AUC of calibrated Beta(a, b) scores, with no checks of its input.

    For any calibrated score it is 1/2 + E|p − p′| / (4π(1 − π)), and the Beta's mean difference is known.
    """
    g_sum, g_a, g_b = (poch(x + 0.5, 0.5) for x in (a + b, a, b))  # Γ(x + 1) / Γ(x + 1/2)
    return np.minimum(0.5 + g_sum / g_a / g_b / (2 * np.sqrt(np.pi)), 1.0)


def _move(p: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The correction of positive-class probabilities of any shape, where either prevalence may be 0."""
    with np.errstate(divide="ignore"):
        log_ratio = np.log(np.stack([1 - p, p], axis=-1)) + np.log(source[..., ::-1])
    return reweight(log_ratio, target)[..., 1][()]


def _frozen(a: np.ndarray, b: np.ndarray) -> Any:
    from scipy.stats import beta  # slow to import

    return beta(a, b)


def _unit(values: ArrayLike, name: str) -> np.ndarray:
    numbers = as_numbers(values, name)
    if (bad := ~((numbers >= 0) & (numbers <= 1))).any():
        raise InputError(f"{name} holds {numbers[bad][0]:g}; give numbers between 0 and 1.")
    return numbers


def _inner(prevalence: ArrayLike) -> np.ndarray:
    share = _unit(prevalence, "prevalence")
    if (bad := (share == 0) | (share == 1)).any():
        raise InputError(
            f"prevalence={share[bad][0]:g} leaves one class; give a share strictly inside (0, 1)."
        )
    return share


def _broadcast(**arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        listed = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
        raise InputError(f"Shapes do not broadcast ({listed}); give the same draws for each.") from None

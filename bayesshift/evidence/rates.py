"""A sensitivity and a specificity as people state them, and the source that they stand for."""

import re
from typing import Any, NamedTuple

import numpy as np

from bayesshift.errors import InputError
from bayesshift.evidence.results import ResultEvidence
from bayesshift.io.names import quote
from bayesshift.problem.belief import Belief, is_distribution
from bayesshift.problem.moments import PSEUDO_ROWS
from bayesshift.problem.result_rates import ResultRates
from bayesshift.problem.source import Labels, Source

MAX_COUNT = 10**12
FORMS = "a number such as 0.9, counts such as '103/122', a range such as '0.8..0.95', or a PyMC distribution"
_NUMBER = r"\s*(\d*\.?\d+)\s*"


class Rate(NamedTuple):
    """The chance of a right result: Beta(a + right, b + wrong), confined to [low, high]."""

    a: float = 1
    b: float = 1
    right: float = 0
    wrong: float = 0
    low: float = 0
    high: float = 1
    belief: Belief | None = None  # where the Beta only resembles it

    @property
    def mean(self) -> float:
        share = (self.a + self.right) / (self.a + self.b + self.right + self.wrong)
        return share if self.belief else self.low + (self.high - self.low) * share


def is_count(value: Any) -> bool:
    number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    return number and 0 <= value <= MAX_COUNT


def is_part(part: Any, whole: Any) -> bool:
    """Effective counts may be fractions, but 0.3 of exactly 100 is a share given in place of a count."""
    return is_count(part) and is_count(whole) and part <= whole and not (0 < part < 1 and whole == int(whole))


def read_studies(given: Any, name: str) -> np.ndarray | None:
    """The wrong and right results (J, 2) in each validation study, if this is a list of them."""
    given = given.split(",") if isinstance(given, str) and "/" in given and "," in given else given
    if not (isinstance(given, list | tuple | np.ndarray) and np.iterable(given) and len(given)):
        return None
    if not all(_is_pair(one) or (isinstance(one, str) and "/" in one) for one in given):
        return None
    return np.array([(whole - part, part) for part, whole in (read_counts(one, name) for one in given)])


def read_counts(given: Any, name: str) -> tuple[float, float]:
    """A part and its whole, from (3, 10) or "3/10"."""
    written = isinstance(given, str) and re.fullmatch(f"{_NUMBER}/{_NUMBER}", given)
    pair = tuple(map(float, written.groups()) if written else given if _is_pair(given) else ())
    if not (pair and is_part(*pair)):
        raise InputError(
            f"{name}={quote(given)} must be two counts, a part and then its whole, such as (3, 10) or "
            f"'3/10', up to {MAX_COUNT:.0e}."
        )
    return float(pair[0]), float(pair[1])


def read_rate(given: Any, name: str) -> Rate:
    """A fixed number, counts, a uniform range or a Beta."""
    if _is_pair(given) and all(isinstance(end, int | float | np.number) and 0 <= end <= 1 for end in given):
        raise InputError(
            f"{name}={quote(given)} could be a range or counts; write a range as "
            f"'{min(given):g}..{max(given):g}', and counts as 'right/tested', such as '103/122'."
        )
    if _is_pair(given) or (isinstance(given, str) and "/" in given):
        right, tested = read_counts(given, name)
        return Rate(right=right, wrong=tested - right)
    written = isinstance(given, str) and re.fullmatch(rf"beta\({_NUMBER},{_NUMBER}\)", given.strip().lower())
    if written and float(written[1]) * float(written[2]) > 0:
        return Rate(float(written[1]), float(written[2]))
    family = getattr(getattr(given, "dist", None), "name", None)
    if family == "beta" and given.support() == (0, 1):
        shape = dict(zip("ab", given.args, strict=False)) | given.kwds
        return Rate(float(shape["a"]), float(shape["b"]))
    if isinstance(given, Belief) or (family is None and is_distribution(given)):
        if not (belief := given if isinstance(given, Belief) else Belief.of(given, name)).single:
            raise InputError(f"{name} is one proportion, so it takes no Dirichlet; give a Beta.")
        own = None if belief.table is None else belief
        return Rate(belief.alpha[1], belief.alpha[0], 0, 0, *belief.support, own)
    if family == "uniform":
        low, high = np.round(given.support(), 12)
    elif isinstance(given, str) and (ends := re.fullmatch(rf"{_NUMBER}(?:\.\.{_NUMBER})?", given)):
        low, high = float(ends[1]), float(ends[2] or ends[1])
    elif isinstance(given, int | float | np.integer | np.floating) and not isinstance(given, bool):
        low = high = given
    else:
        raise InputError(f"{name}={quote(given)} is not a rate; give {FORMS} on 0 to 1.")
    if not 0 <= low <= high <= 1:
        shown, remedy = (
            (f"scipy.stats.uniform on {low:g}..{high:g}", "its arguments are the start and the width")
            if family
            else (quote(given), "write 90% as 0.9, and a range with its lower end first")
        )
        raise InputError(f"{name}={shown} must lie between 0 and 1; {remedy}.")
    return Rate(low=float(low), high=float(high))


def _is_pair(given: Any) -> bool:
    return len(given) == 2 if isinstance(given, tuple | list) else np.shape(given) == (2,)


def stated_rates(sensitivity: Any, specificity: Any) -> tuple[ResultEvidence, Source]:
    """Classes 0 and 1, and four weighted source rows that have the stated rates' means and variances."""
    spec, sens = read_rate(specificity, "specificity"), read_rate(sensitivity, "sensitivity")
    rates = ResultRates(
        np.array([[spec.a, spec.b], [sens.b, sens.a]], float),
        np.array([[spec.right, spec.wrong], [sens.wrong, sens.right]], float),
        np.array([[1 - spec.high, 1 - spec.low], [sens.low, sens.high]], float),
        (spec.belief, sens.belief),
    )
    assert rates.bounds is not None
    whole = rates.concentration.sum(1)
    reach = np.where([bool(belief) for belief in rates.beliefs], 1, np.ptp(rates.bounds, axis=1))
    variance = rates.concentration.prod(1) / whole**2 / (whole + 1) * reach**2
    size = np.divide(rates.mean.prod(1), variance, out=np.full(2, np.inf), where=variance > 0)
    # The moments add a row of the other class to each; here the priors have allowed for unseen errors.
    added = PSEUDO_ROWS / (size + PSEUDO_ROWS)
    mixing = np.array([[1 - added[0], added[0]], [added[1], 1 - added[1]]])
    weights = np.clip(np.linalg.solve(mixing, rates.mean), 1e-12, 1)
    weights = (weights * np.maximum(rates.counts.sum(1, keepdims=True), 1)).ravel()

    classes = np.arange(2)
    evidence = ResultEvidence((0,), False, ("0", "1"), rates, classes, classes, 1)
    baseline = evidence.baseline()
    source = Source(
        Labels(classes, classes.repeat(2), weights, size),
        evidence.log_ratio(np.tile(classes, 2)[:, None]),
        1,
        known_prevalence=np.full(2, np.nan),  # no population lies behind stated rates
        baseline=np.full(2, 0.5) if baseline is None else baseline,
    )
    return evidence, source

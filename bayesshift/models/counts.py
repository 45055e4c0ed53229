"""The true prevalence from a count of positive results, with no rows at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.errors import MAX_STRATA, InputError
from bayesshift.evidence.rates import MAX_COUNT, is_count, read_counts
from bayesshift.io.names import listing, quote, stratum_keys
from bayesshift.io.summaries import summary_region
from bayesshift.io.tables import open_table
from bayesshift.models.confusion import ConfusionModel
from bayesshift.models.options import draws_for, read_options
from bayesshift.posterior.core import Posterior
from bayesshift.problem.prepare import prepare
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.sums import stratum_codes
from bayesshift.problem.target import Batch, Reader, too_many_strata
from bayesshift.sampling.routes import generator


@dataclass(frozen=True)
class CountReader(Reader):
    """A target that is already added up: two merged rows a region."""

    counts: np.ndarray = field(kw_only=True)  # (T, 2): negative and positive results
    regions: np.ndarray = field(kw_only=True)

    def periods(self) -> None:
        return None

    def first_pass(self) -> tuple[Batch, bool]:
        region, result = np.nonzero(self.counts)
        rows, n = self.counts[region, result].astype(float), len(region)
        log_ratio = self.evidence.log_ratio(result[:, None])
        nobody = np.full(n, -1)
        return Batch(
            log_ratio, np.empty((n, 0)), rows, rows, rows, self.regions[region], nobody, result
        ), True


def true_prevalence(
    positives: Any,
    total: Any,
    *,
    sensitivity: Any,
    specificity: Any,
    audits: Any = None,
    population: Any = None,
    ordered: bool | Sequence[Any] = False,
    prior: Prior | None = None,
    drift: float | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Posterior:
    """The prevalence behind an imperfect test's count of positive results.

    Parameters
    ----------
    positives, total : int, or dict or Series by region
        The positive results, and the number tested. Regions become strata that share the test's error rates.
    sensitivity, specificity
        Each is one of: a fixed number, ``0.9``; right results out of those tried, ``(103, 122)`` or
        ``"103/122"``; a uniform range, ``"0.6..1"`` or a frozen `scipy.stats.uniform`; a frozen
        `scipy.stats.beta`.
    audits : pair, or dict of pairs by region, optional
        True positives among cases drawn at random and checked for certain: ``(3, 10)`` or ``"3/10"``. They
        are not among `total`; if they were tested too, take them out of `positives` and `total`.
    population : dict, optional
        Each region's size, for the total. By default regions count as the numbers tested do.
    ordered : bool or list
        The regions are periods, to be smoothed over time: in their natural order, or the one listed.
    prior : Prior, optional
        Its `target_prevalence` counts negatives, then positives. The default is uniform.
    drift : float, optional
        How far the rates may be from those stated, in standard deviations of one result. By default, 0.
    draws, seed : int
        The number of draws (4,000) and their seed.

    Returns
    -------
    Posterior
        Its classes are 0 and 1, and 1 is the positive one. There is no source, so its prevalence is NaN.

    Examples
    --------
    >>> post = true_prevalence(50, 3330, sensitivity=(103, 122), specificity=(399, 401))
    >>> post.summary().loc[1, ["naive", "mean"]].round(2).tolist()
    [0.02, 0.01]
    """
    from bayesshift.inference.model import draw

    n, rng = draws_for(draws, "moments"), generator(seed)
    model = ConfusionModel.from_rates(sensitivity=sensitivity, specificity=specificity, prior=prior)
    regions, counts = _read_results(positives, total)
    if regions is None and (population is not None or ordered is not False):
        raise InputError(
            "ordered= and population= describe regions; give positives and total as dicts by region."
        )
    index = getattr(positives, "index", None)
    if ordered is True and isinstance(index, pd.CategoricalIndex) and index.ordered:
        ordered = index.categories.tolist()
    fit, by = (
        model.fit_,
        None if regions is None else getattr(index, "name", None) or "region",
    )
    options = read_options(model, "moments", drift, None, ordered, population, {"by": by})
    names = np.zeros(1, int) if regions is None else regions
    reader = CountReader(open_table([]), fit.evidence, model.classes_, by=by, counts=counts, regions=names)
    problem, checks = prepare(fit.source, fit.probe, reader, options), []
    if audits is not None:
        problem = _audited(problem, audits)
        message = (
            "The audited cases are taken to be a random sample; without their results nothing can test that."
        )
        checks.append(Check("audit_selection", None, message))

    evidence = model._evidence
    pooled = ResultCounts(evidence.rates, counts.sum(0), evidence.h(problem, 2), evidence.results)
    problem = replace(problem, results=pooled)
    drawn = draw(problem, n, rng)
    return model._posterior(problem, drawn, "moments", None, tuple(checks))


def _by_region(given: Any, name: str) -> tuple[np.ndarray, list]:
    """The regions' names, and the value for each."""
    if len(given) > MAX_STRATA:
        raise too_many_strata()
    index = pd.Index(list(given.keys()), tupleize_cols=False)
    keys = pd.Index(stratum_keys(index))
    if not len(keys) or keys.has_duplicates or "" in keys:
        raise InputError(f"{name} has the regions [{listing(index)}]; give each region a name, once.")
    # Dates become text with the year first, which sorts in time order and can be saved.
    return np.asarray(index if index.dtype.kind in "biuf" else index.map(str)), [v for _, v in given.items()]


def _read_results(positives: Any, total: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """The regions, if there are any, and the negative and positive results (T, 2) of each."""
    regions, pairs = None, [(positives, total)]
    if isinstance(positives, Mapping | pd.Series) and isinstance(total, Mapping | pd.Series):
        (regions, found), (others, tested) = _by_region(positives, "positives"), _by_region(total, "total")
        place = stratum_codes(regions, others)
        if len(regions) < 2 or sorted(place) != list(range(len(others))):
            raise InputError(
                f"positives has the regions {listing(regions)} and total has {listing(others)}; give the "
                "same two or more in both, or two plain numbers."
            )
        pairs = [(part, tested[i]) for part, i in zip(found, place, strict=True)]
    for i, (part, whole) in enumerate(pairs):
        if not (is_count(part) and is_count(whole) and part <= whole > 0):
            where = "" if regions is None else f" in {quote(regions[i])}"
            raise InputError(
                f"{quote(part)} positives of a total of {quote(whole)}{where} cannot be; give whole "
                f"numbers, or two dicts of them by region, with a total from 1 to {MAX_COUNT:.0e} that is no "
                "less than the positives."
            )
    counts = np.array([(whole - part, part) for part, whole in pairs], np.int64)
    if regions is not None and (row := summary_region(regions, counts)) is not None:
        raise InputError(
            f"The row {quote(regions[row])} looks like a total of other regions, not data; remove it."
        )
    return regions, counts


def _audited(problem: Problem, audits: Any) -> Problem:
    """Add the audits' class counts to the target, or to their regions."""
    strata, by_region = problem.strata, isinstance(audits, Mapping | pd.Series)
    if by_region != (strata is not None):
        raise InputError(
            f"audits={quote(audits)} must be given as positives are: a pair such as (3, 10), or a dict of "
            "pairs by region."
        )
    target, place, pairs = problem.target, np.zeros(1, int), [audits]
    if strata:
        regions, pairs = _by_region(audits, "audits")
        target, place = strata.target, stratum_codes(regions, strata.names)
        if (place < 0).any():
            raise InputError(
                f"audits names {listing(regions[place < 0])}; the regions are {listing(strata.names)}."
            )
    assert target is not None
    counts = np.zeros(target.audit_counts.shape)
    counts[place] = [(whole - part, part) for part, whole in (read_counts(pair, "audits") for pair in pairs)]
    target = replace(target, audit_counts=counts)
    return (
        replace(problem, strata=replace(strata, target=target)) if strata else replace(problem, target=target)
    )

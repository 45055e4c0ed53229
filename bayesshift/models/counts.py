"""The true prevalence from a count of positive results, with no rows at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.checks.pools import pool_checks
from bayesshift.errors import MAX_STRATA, InputError
from bayesshift.evidence.rates import MAX_COUNT, is_count, is_part, read_counts, read_rate
from bayesshift.io.names import listing, quote, stratum_keys
from bayesshift.io.summaries import summary_region
from bayesshift.io.tables import open_table
from bayesshift.models.confusion import ConfusionModel, at_new_site
from bayesshift.models.options import draws_for, read_options
from bayesshift.posterior.core import Posterior
from bayesshift.problem.census import need_all_sampled
from bayesshift.problem.prepare import prepare
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.sums import stratum_codes
from bayesshift.problem.target import Batch, Reader, read_strata, too_many_strata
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
    study_sd: float | None = None,
    pool_size: Any = None,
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
    positives, total : number, or dict or Series by region
        The positive results, and the number tested; effective counts may be fractions. Regions become strata.
    sensitivity, specificity
        Each is one of: a fixed number, ``0.9``; right results out of those tried, ``(103, 122)`` or
        ``"103/122"``; a uniform range, ``"0.6..1"`` or a frozen `scipy.stats.uniform`; a frozen
        `scipy.stats.beta`; a list of several studies' counts, of which the survey is a new site. Regions
        share it, unless it is a dict by region.
    study_sd : float, optional
        The scale of the half-normal prior on the spread of the studies' log odds. By default, 1.
    pool_size : int, list, or dict by region, optional
        The cases in each pool; `positives` and `total` then count pools. For mixed sizes, give three lists.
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
    from bayesshift.inference import pools
    from bayesshift.inference.model import draw

    n, rng = draws_for(draws, "moments"), generator(seed)
    regions, cells = _read_cells(positives, total, pool_size)
    stated = at_new_site({"sensitivity": sensitivity, "specificity": specificity}, study_sd)
    rates = {name: [read_rate(r, name) for r in _for_each(regions, stated[name], name)] for name in stated}
    # Where regions have rates of their own, the typical one serves to score a result.
    typical: dict[str, Any] = {
        name: np.mean([r.mean for r in own]) for name, own in rates.items() if len(own) > 1
    }
    model = ConfusionModel.from_rates(**stated | typical, prior=prior)
    if (direct := bool(typical) or cells["size"].max() > 1) and (
        drift or ordered is not False or _crossed(positives)
    ):
        raise InputError(
            "drift=, ordered= and crossed strata do not go with pools or rates by region; leave them out."
        )
    cases = cells.assign(negative=cells["size"] * (cells.negative + cells.positive) - cells.positive)
    counts = cases.groupby("region")[["negative", "positive"]].sum().to_numpy()
    if regions is None and (population is not None or ordered is not False):
        raise InputError(
            "ordered= and population= describe regions; give positives and total as dicts by region."
        )
    index = getattr(positives, "index", None)
    if ordered is True and isinstance(index, pd.CategoricalIndex) and index.ordered:
        ordered = index.categories.tolist()
    fit, by = (
        model.fit_,
        None if regions is None else _crossed(positives) or getattr(index, "name", None) or "region",
    )
    options = read_options(model, "moments", 0 if direct else drift, None, ordered, population, {"by": by})
    names = np.zeros(1, int) if regions is None else regions
    reader = CountReader(open_table([]), fit.evidence, model.classes_, by=by, counts=counts, regions=names)
    problem, checks = prepare(fit.source, fit.probe, reader, options), []
    if audits is not None:
        problem = _audited(problem, audits)
        message = (
            "The audited cases are taken to be a random sample; without their results nothing can test that."
        )
        checks.append(Check("audit_selection", None, message))

    if direct:
        problem, found = replace(problem, direct=True), cells.to_numpy()
        if regions is not None and problem.strata:  # which are sorted
            need_all_sampled(problem)
            place = stratum_codes(regions, problem.strata.names)
            found = np.column_stack([place[found[:, 0].astype(int)], found[:, 1:]])
            rates = {
                name: [own[t] for t in place.argsort()] if own[1:] else own for name, own in rates.items()
            }
        drawn, chance = pools.draw(problem, found, rates, model.prior, n, rng)
        checks += pool_checks(found, chance, problem.strata.names if problem.strata else None)
        post = model._posterior(problem, drawn, "counts", None, tuple(checks))
        pooled_words = f"{found[:, 2:].sum():,.0f} pools and the test's error rates"
        return replace(post, model=pooled_words) if found[:, 1].max() > 1 else post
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
    if crossed := _crossed(given):
        index = pd.Index(read_strata(open_table(cells := given.index.to_frame(index=False)), cells, crossed))
    keys = pd.Index(stratum_keys(index))
    if not len(keys) or keys.has_duplicates or "" in keys:
        raise InputError(f"{name} has the regions [{listing(index)}]; give each region a name, once.")
    # Dates become text with the year first, which sorts in time order and can be saved.
    return np.asarray(index if index.dtype.kind in "biuf" else index.map(str)), [v for _, v in given.items()]


def _crossed(given: Any) -> tuple:
    """The names of a Series' several index levels."""
    names = given.index.names if isinstance(given, pd.Series) else ()
    return (*names,) if len(names) > 1 and all(isinstance(name, str) for name in names) else ()


def _is_by_region(given: Any) -> bool:
    return isinstance(given, Mapping | pd.Series)


def _for_each(regions: np.ndarray | None, given: Any, name: str) -> list:
    """A dict's values in the order of the regions; or the one value that they share."""
    if not _is_by_region(given):
        return [given]
    others, values = _by_region(given, name)
    if regions is None or sorted(place := stratum_codes(regions, others)) != list(range(len(others))):
        raise InputError(
            f"positives has the regions [{listing(() if regions is None else regions)}] and {name} has "
            f"[{listing(others)}]; give the same two or more in both, or no regions."
        )
    return [values[i] for i in place]


def _read_cells(positives: Any, total: Any, pool_size: Any) -> tuple[np.ndarray | None, pd.DataFrame]:
    """The regions, if there are any, and the results for each region and size of pool."""
    given = {"positives": positives, "total": total, "pool_size": 1 if pool_size is None else pool_size}
    for name, own in given.items():
        if pool_size is not None and isinstance(
            own, pd.Series
        ):  # a table's column, with any regions as index
            plain = own.index.names == [None] and own.index.dtype.kind == "i"
            given[name] = (
                own.tolist() if plain else own.groupby(own.index, sort=False, dropna=False).agg(list)
            )
    regions = _by_region(given["positives"], "positives")[0] if _is_by_region(given["positives"]) else None
    if regions is not None and (len(regions) < 2 or not (pool_size is not None or _is_by_region(total))):
        raise InputError(
            "Give positives and total as two numbers, or two dicts of the same two or more regions."
        )
    each, rows = [_for_each(regions, own, name) for name, own in given.items()], []
    for t in range(len(each[0])):
        where = "" if regions is None else f" in {quote(regions[t])}"
        lists = [np.array(own[t % len(own)], object, ndmin=1) for own in each]
        if len({*map(len, lists), 1}) > 1 + (pool_size is not None) or not all(map(len, lists)):
            raise InputError(f"Lists of counts{where} need pool_size=, and all three must have one length.")
        for part, whole, size in zip(*np.broadcast_arrays(*lists), strict=True):
            if not (is_part(part, whole) and whole > 0):
                raise InputError(
                    f"{quote(part)} positives of a total of {quote(whole)}{where} cannot be; give counts, or "
                    f"two dicts of them by region, with a total from 1 to {MAX_COUNT:.0e} that is no less "
                    "than the positives."
                )
            if not (is_count(size) and 1 <= size == int(size) <= MAX_COUNT / whole):
                raise InputError(f"pool_size={quote(size)}{where} must be a whole number of cases, from 1.")
            rows.append((t, size, whole - part, part))
    cells = pd.DataFrame(rows, columns=["region", "size", "negative", "positive"], dtype=float)
    counts = cells.groupby("region")[["negative", "positive"]].sum().to_numpy()
    if regions is not None and (row := summary_region(regions, counts)) is not None:
        raise InputError(
            f"The row {quote(regions[row])} looks like a total of other regions, not data; remove it."
        )
    return regions, cells.groupby(["region", "size"], as_index=False).sum()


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

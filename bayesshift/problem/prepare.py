"""From the source, the target's rows, weights, strata and audits to a `Problem`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.features import is_attached
from bayesshift.io.names import listing
from bayesshift.problem.audits import Audits
from bayesshift.problem.belief import Belief
from bayesshift.problem.census import read_census
from bayesshift.problem.clusters import centred, covariance, design_effect, shared_part, totals
from bayesshift.problem.drift import Drift, GroupMoments
from bayesshift.problem.moments import ClassMoments, Statistic, TargetMoments, pilot_prevalence, tempered
from bayesshift.problem.prior import Prior
from bayesshift.problem.probe import Misfit, Probe
from bayesshift.problem.problem import Problem, Strata, Summary
from bayesshift.problem.selection import Selection, audited_moments
from bayesshift.problem.shift import Shift
from bayesshift.problem.source import Source
from bayesshift.problem.sums import Sums, in_order, stratum_codes
from bayesshift.problem.target import Batch, Reader

SUMMARY_ROWS = 10_000


@dataclass(frozen=True)
class Options:
    """The user's choices, already checked."""

    prior: Prior
    drift: float | None = None
    audit: str | None = None
    ordered: bool | Sequence[Any] = False
    population: Any = None
    own_rows: Batch | None = None  # the source's rows, where they are also the target's audits
    label: Any = None  # the column of their classes
    confront: Callable[[Batch], None] | None = None  # refuses evidence that a sample of the rows belies
    sampler: str | None = None
    now: float | None = None  # the target's time, in the source's periods

    def allowance(
        self, misfits: list[Misfit], groups: GroupMoments | None, audited: bool, targets: int
    ) -> Drift:
        if self.drift is None:
            return Drift.learnt(misfits, groups, audited, targets)
        return Drift.fixed(self.drift, targets)


@dataclass(frozen=True)
class Tally:
    """The target, added up by stratum."""

    statistic: Statistic
    pilot: np.ndarray
    rows: Batch  # a sample with every audited row in it; `stratum` holds positions in the sums
    sample: Batch  # a smaller one, of the rows that the answer is about
    sums: Sums  # of the same
    effect: np.ndarray  # (T + 1,): of any clusters, in each stratum and then in the whole
    census: pd.Series | None = None  # sizes by cell, where `population` may name cells with no rows


def without_target(source: Source, options: Options) -> Problem:
    pilot = source.labels.share
    classes = ClassMoments.of(source.labels, Statistic.tuned(source, pilot, 1)(source.log_ratio))
    return _problem(
        source, classes, options, options.allowance([], _groups(source, classes, pilot), False, 1)
    )


def prepare(source: Source, probe: Probe, reader: Reader, options: Options) -> Problem:
    tally, stratified = _tally(source, probe, reader, options), reader.by is not None
    classes = ClassMoments.of(source.labels, tally.statistic(source.log_ratio))
    groups, sample, pooled = _groups(source, classes, tally.pilot), tally.sample, tally.sums.pooled()
    classes = reader.evidence.believed(tally.statistic, classes)
    selection = Selection.find(tally.rows) if (n_audits := int((tally.rows.label >= 0).sum())) else None
    whole = TargetMoments.unaudited(pooled.mean("h"), pooled.size / tally.effect[-1], len(tally.pilot))
    whole, audits = _audited(whole, tally, selection, options), None
    if n_audits and options.audit != "class":
        audits = Audits.of(tally.rows, _away_from_edges(tally.pilot[None])[0])

    further, weights = probe(sample.log_ratio, sample.features), sample.weight / sample.weight.sum()
    further = (further - weights @ further) * np.sqrt(weights)[:, None]
    spread, share = further.T @ further, _away_from_edges(tally.pilot[None])
    residual = pooled.mean("probe") - tally.pilot @ probe.mean
    misfits = [probe.misfit(view, residual, whole.size, share, spread, share) for view in probe.views]
    drift, shift = Drift.fixed(options.drift or 0), None
    if options.own_rows is not None and options.audit != "class":
        drift, misfits = Drift.fixed(0, origin="same rows"), []
    elif options.drift is None:
        p, mean = source.probabilities(source.log_ratio), pooled.mean("p")[0]
        shift = Shift.of(source, p, classes, mean, misfits, groups, options.now)
        drift = Drift.allowed(shift.chance, shift.drift) if shift else Drift.fixed(0, origin="unseen")
        if shift and options.own_rows is not None:  # rows picked by class say nothing of the others' shares
            shift = replace(shift, natural=False)
    naive = pooled.mean("called")[0]
    summary = Summary(
        int(pooled.rows[0]),
        sample.log_ratio,
        weights,
        naive,
        tuple(misfits),
        n_audits,
        options.audit,
        bool(selection),
        _named_columns(reader, options.label or reader.labels),
    )
    problem = _problem(source, classes, options, drift)
    problem = replace(problem, target=whole, summary=summary, shift=shift, audits=audits)
    if not stratified:
        return problem

    sums = tally.sums
    if len(sums.names) < 2:
        raise InputError(
            f"by= names one stratum, {listing(sums.names)}; give a column that varies, or leave it out."
        )
    shares, size = (
        _away_from_edges(_projected(classes, sums.mean("h"))),
        np.maximum(sums.size / tally.effect[:-1], 1e-6),
    )
    apart = (sums.mean("probe") - pooled.mean("probe")) * (sums.rows[:, None] > 0)
    own = [probe.misfit(view, apart, size, shares, spread, shares - share) for view in probe.views]
    strata = Strata(
        sums.names
        if sums.names.dtype.kind in "biuf"
        else np.array([str(name).strip() for name in sums.names]),
        reader.by if isinstance(reader.by, str) and not is_attached(reader.by) else None,
        options.ordered is not False,
        sums.rows,
        _population(options.population if tally.census is None else tally.census, sums),
        np.where(sums.rows[:, None] > 0, sums.mean("called"), np.nan)
        if tally.census is not None
        else sums.mean("called"),
        TargetMoments.unaudited(sums.mean("h"), sums.size / tally.effect[:-1], problem.n_classes),
        options.allowance(own, groups, bool(n_audits), len(sums.names)),
        weight=sums.weight / sums.weight.sum(),
        shared=_shared(tally, classes),
        crossed=reader.by if isinstance(reader.by, tuple) else (),
    )
    return replace(problem, strata=strata)


def _tally(source: Source, probe: Probe, reader: Reader, options: Options) -> Tally:
    rows, complete = reader.first_pass()
    rows = rows if options.own_rows is None else Batch.join([rows, options.own_rows])
    others, audits = rows.split()
    if reader.labels is not None and not len(audits):
        raise InputError("labels= holds no label; fill in the audited rows' classes, or leave it out.")
    # Rows picked by class say nothing of the prevalence, so the answer is then about the others.
    about = others if options.audit == "class" else rows
    if not about.weight.sum() > 0:
        raise InputError(
            "Every row of the target is labelled, and with audit='class' none is left to estimate."
        )
    sample = replace(about, label=np.full(len(about), -1)).thinned(SUMMARY_ROWS)
    if options.confront:
        options.confront(sample)
    pilot = pilot_prevalence(sample.log_ratio, sample.weight)
    statistic = Statistic.tuned(source, pilot, about.weight.sum() ** 2 / about.square.sum())

    def add_up(batch: Batch) -> Sums:
        return Sums.of(batch, statistic, probe, source)

    unaudited = Sums.merge(
        [add_up(others)] if complete else reader.second_pass(lambda b: add_up(b.split()[0]))
    )
    sums = Sums.merge([unaudited, add_up(audits)]) if len(audits) else unaudited
    census, crossed = None, isinstance(reader.by, tuple)
    if crossed and options.ordered is not False:
        raise InputError("ordered= is for one column of periods; give by= just that, or leave it out.")
    if options.population is not None and (
        crossed or not isinstance(options.population, Mapping | pd.Series)
    ):
        census = read_census(options.population, reader.by, sums.names)
    names = (
        sums.names
        if census is None
        else np.array(census.index.tolist(), None if sums.names.dtype.kind in "biuf" else object)
    )
    names = in_order(names, reader.periods() or True if options.ordered is True else options.ordered)
    effect = np.ones(len(names) + 1)
    if len(audits) or rows.cluster is not None:
        rows = replace(rows, stratum=stratum_codes(rows.stratum, names))
    if rows.cluster is not None:
        own = rows.split()[0] if about is others else rows
        given = statistic(own.log_ratio), own.weight, own.square, own.cluster
        effect[: own.stratum.max() + 1] = design_effect(*given, own.stratum)
        effect[-1:] = design_effect(*given, 0 * own.stratum)
    return Tally(
        statistic,
        pilot,
        rows,
        sample,
        (unaudited if about is others else sums).aligned(names),
        effect,
        census,
    )


def _named_columns(reader: Reader, labels: Any) -> tuple[tuple[str, str], ...]:
    roles = {"labels": labels, "by": reader.by, "weights": reader.weights, "cluster": reader.cluster}
    return tuple(
        (role, name) for role, name in roles.items() if isinstance(name, str) and not is_attached(name)
    )


def _shared(tally: Tally, classes: ClassMoments) -> np.ndarray | None:
    rows = tally.rows
    if rows.cluster is None or rows.stratum.max() + 1 < len(tally.sums.names):
        return None
    errors = centred(_projected(classes, tally.statistic(rows.log_ratio)), rows.weight, rows.stratum)
    # A row that stands for several has the variance of that many, and the covariance of that many pairs.
    between = covariance(errors * rows.weight[:, None], rows.cluster, rows.stratum)
    if between is not None:
        spare = totals(errors**2 * (rows.weight**2 - rows.square)[:, None], rows.stratum)
        between -= spare.T[..., None] * np.eye(len(spare))
    return shared_part(between)


def _audited(
    target: TargetMoments, tally: Tally, selection: Selection | None, options: Options
) -> TargetMoments:
    """Add how the labelled rows of each class score. Only those picked by class enter the model this way."""
    audits, by_class = tally.rows.split()[1], options.audit == "class"
    if not len(audits):
        return target
    weights = selection.weights(tally.rows) if selection and not by_class else audits.weight
    h, pooled = tally.statistic(audits.log_ratio), replace(audits, stratum=0 * audits.stratum)
    target = audited_moments(target, pooled, h, weights, counted=not by_class)
    size = (
        target.audit_size
        / design_effect(h, audits.weight, audits.square, audits.cluster, audits.label).mean()
    )
    return replace(
        target, audit_size=size * (options.own_rows is None)
    )  # or else the source has counted them


def _problem(source: Source, classes: ClassMoments, options: Options, drift: Drift) -> Problem:
    source_alpha, alpha = (
        options.prior.concentration(name, source.classes, source.positive)
        for name in ("source_prevalence", "target_prevalence")
    )
    belief = options.prior.target_prevalence
    belief = belief if isinstance(belief, Belief) and belief.table is not None else None
    belief = belief and (belief if source.positive else belief.mirrored())
    source_alpha = np.ones(len(source.classes)) if source_alpha is None else source_alpha
    return Problem(source, classes, source_alpha, alpha, drift, belief=belief)


def _groups(source: Source, classes: ClassMoments, pilot: np.ndarray) -> GroupMoments | None:
    return None if source.labels.groups is None else GroupMoments.of(source.labels, classes, tempered(pilot))


def _projected(classes: ClassMoments, means: np.ndarray) -> np.ndarray:
    """Rough shares (T, K) whose mixture of class means is `means`; they may leave the simplex."""
    centre = classes.mean.mean(0)
    return 1 / len(classes.mean) + (means - centre) @ np.linalg.pinv(classes.mean - centre, rcond=1e-6)


def _away_from_edges(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0, 1) + 0.02 / share.shape[1]
    return share / share.sum(1, keepdims=True)


def _population(given: Any, sums: Sums) -> np.ndarray:
    if given is None:
        return sums.weight / sums.weight.sum()
    keys, sizes = zip(*given.items(), strict=True) if len(given) else ((), ())
    place = stratum_codes(np.array(keys, dtype=object), sums.names)
    if sorted(place) != list(range(len(sums.names))):
        raise InputError(
            f"population= names {listing(keys)} but the target's strata are {listing(sums.names)}; give one "
            "size for each, and no others."
        )
    values = pd.to_numeric(pd.Series(sizes), errors="coerce").to_numpy(float)[place.argsort()]
    if not (np.isfinite(values).all() and values.min() >= 0 and values.sum() > 0):
        raise InputError(f"population= holds {listing(sizes)}; sizes must be numbers of 0 or more.")
    return values / values.sum()

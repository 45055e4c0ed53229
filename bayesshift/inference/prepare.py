"""From the source, the target's rows, weights, strata and audits to a `Problem`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.inference.audits import Selection, audited_moments, revealed_moments
from bayesshift.inference.drift import Drift, GroupMoments
from bayesshift.inference.moments import ClassMoments, Statistic, TargetMoments, pilot_prevalence
from bayesshift.inference.prior import Prior
from bayesshift.inference.probe import Misfit, Probe
from bayesshift.inference.problem import Problem, Strata, Summary
from bayesshift.inference.source import Source
from bayesshift.inference.sums import Sums, in_order, stratum_codes
from bayesshift.inference.target import Batch, Reader
from bayesshift.io.names import listing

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


def without_target(source: Source, options: Options) -> Problem:
    pilot = source.labels.share
    classes = ClassMoments.of(source.labels, Statistic.tuned(source, pilot, 1)(source.log_ratio))
    return _problem(source, classes, options, _drift(options, [], _groups(source, classes, pilot), False, 1))


def prepare(source: Source, probe: Probe, reader: Reader, options: Options) -> Problem:
    rows, whole = reader.first_pass()
    own_rows = options.own_rows
    if own_rows is not None:
        rows = Batch.join([rows, own_rows])
    others, audits = rows.split()
    if reader.labels is not None and not len(audits):
        raise InputError("labels= holds no label; fill in the audited rows' classes, or leave it out.")
    sample = rows.thinned(SUMMARY_ROWS)
    pilot = pilot_prevalence(sample.log_ratio, sample.weight)
    statistic = Statistic.tuned(source, pilot, rows.weight.sum() ** 2 / rows.square.sum())

    def add_up(batch: Batch) -> Sums:
        return Sums.of(batch, statistic, probe, source.unadapted)

    parts = [add_up(others)] if whole else reader.second_pass(lambda batch: add_up(batch.split()[0]))
    parts = [Sums.merge([*parts])] if len(others) else []
    everything = Sums.merge([*parts, add_up(audits)]) if len(audits) else parts[0]
    everything = everything.aligned(names := in_order(everything.names, options.ordered))
    classes = ClassMoments.of(source.labels, h := statistic(source.log_ratio))
    groups = _groups(source, classes, pilot)
    target = TargetMoments.unaudited(everything.mean("h"), everything.size, len(pilot))

    selection = None
    if len(audits):
        rows = replace(rows, stratum=stratum_codes(rows.stratum, names))
        audits, selection = rows.split()[1], Selection.find(rows)
        by_score = selection is not None and options.audit != "class"
        weights = selection.weights(rows) if selection and by_score else audits.weight
        audit_h = statistic(audits.log_ratio)
        target = audited_moments(target, audits, audit_h, weights, counted=options.audit != "class")
        if not by_score:
            rest = (parts[0] if parts else everything).aligned(names)
            target = replace(target, mean=rest.mean("h"), size=rest.size * len(parts))
            # Rows picked by class say nothing of the prevalence, so the answer is about the others.
            everything = rest if options.audit == "class" and parts else everything
        elif selection and not weights.any() and reader.by is None:
            classes = revealed_moments(
                source.labels, h, selection.rate[selection.band(source.log_ratio)], statistic
            )
            change = statistic.of_probabilities(np.eye(len(pilot))[audits.label]) - audit_h
            target = replace(target, mean=target.mean + audits.weight @ change / everything.weight)
        else:
            target = replace(target, size=np.maximum(target.size - target.audit_counts.sum(1), 1))
        if own_rows is not None and reader.by is None:
            target = replace(target, audit_size=0 * target.audit_size)  # the source has counted these

    pooled = everything.pooled()
    further = probe(sample.log_ratio, sample.features)
    spread = (
        np.cov(further.T, aweights=sample.weight, bias=True).reshape(2 * further.shape[1:])
        if further.size
        else np.zeros((0, 0))
    )
    residual = pooled.mean("probe") - pilot @ probe.mean
    share = _away_from_edges(pilot[None])
    misfits = [probe.misfit(view, residual, pooled.size, share, spread, share) for view in probe.views]
    summary = Summary(
        int(pooled.rows[0]),
        sample.log_ratio,
        sample.weight / sample.weight.sum(),
        pooled.mean("called")[0],
        tuple(misfits),
        len(audits),
        options.audit,
        selection is not None,
    )
    same_rows = own_rows is not None and options.audit != "class"
    audited = bool(target.audit_size.any())
    if same_rows and options.drift is None:
        drift = Drift.fixed(0, origin="same rows")
    else:
        drift = _drift(options, misfits, groups, audited and reader.by is None, 1)
    problem = replace(_problem(source, classes, options, drift), target=target, summary=summary)
    if reader.by is None:
        return problem

    if len(names) < 2:
        raise InputError(
            f"by= names one stratum, {listing(names)}; give a column that varies, or leave it out."
        )
    shares = _away_from_edges(_projected(classes, everything.mean("h")))
    apart = everything.mean("probe") - pooled.mean("probe")
    size = np.maximum(everything.size, 1e-6)
    own = [probe.misfit(view, apart, size, shares, spread, shares - share) for view in probe.views]
    column = reader.by if isinstance(reader.by, str) and not reader.by.startswith("\0") else None
    strata = Strata(
        names if names.dtype.kind in "biuf" else np.array([name.strip() for name in names]),
        column,
        options.ordered is not False,
        everything.rows,
        _population(options.population, everything),
        everything.mean("called"),
        target,
        _drift(options, own, groups, audited, len(names)),
    )
    return replace(
        problem, target=TargetMoments.unaudited(pooled.mean("h"), pooled.size, len(pilot)), strata=strata
    )


def _problem(source: Source, classes: ClassMoments, options: Options, drift: Drift) -> Problem:
    source_alpha = options.prior.concentration("source_prevalence", source.classes)
    alpha = options.prior.concentration("target_prevalence", source.classes)
    return Problem(
        source, classes, np.ones(len(source.classes)) if source_alpha is None else source_alpha, alpha, drift
    )


def _groups(source: Source, classes: ClassMoments, pilot: np.ndarray) -> GroupMoments | None:
    if source.labels.groups is None:
        return None
    return GroupMoments.of(source.labels, classes, 0.7 * pilot + 0.3 / len(pilot))


def _drift(
    options: Options, misfits: list[Misfit], groups: GroupMoments | None, audited: bool, n: int
) -> Drift:
    return (
        Drift.learnt(misfits, groups, audited, n) if options.drift is None else Drift.fixed(options.drift, n)
    )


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
    if not hasattr(given, "items"):
        raise InputError("population= must map each stratum's name to its size, such as {'north': 52000}.")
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

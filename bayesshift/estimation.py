"""The front door: tables in, a posterior out."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check, cluster_note
from bayesshift.errors import InputError
from bayesshift.evidence.features import is_attached
from bayesshift.evidence.judges import are_graders
from bayesshift.evidence.sample import ROLES, Sample
from bayesshift.evidence.wrapped import named_columns
from bayesshift.io.frames import Part
from bayesshift.io.identifiers import is_id_name, is_identifier, is_text, repeated_id
from bayesshift.io.names import find_column, find_columns, has_columns, listing, name_key, read_labels
from bayesshift.io.roles import NUMBER_ROLES, attach, by_columns
from bayesshift.io.tables import Table, check_encoding, open_table
from bayesshift.models.base import Model
from bayesshift.models.beta import BetaModel
from bayesshift.models.choice import choose
from bayesshift.models.classifier import ClassifierModel
from bayesshift.models.confusion import ConfusionModel
from bayesshift.models.gaussian import GaussianModel
from bayesshift.models.one_table import (
    adapt_over_time,
    adapt_within,
    counted_periods,
    group_by_stratum,
    is_separate,
    selection_weights,
)
from bayesshift.models.score import ScoreModel
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.prior import Prior
from bayesshift.problem.sums import read_periods

type Names = str | Sequence[Hashable] | None

MODELS = {
    "gaussian": None,
    "gaussian_per_class": None,
    "trees": None,
    "score": "score",
    "beta": "score",
    "confusion": "result",
}
LEAST_LABELS = 5  # of a class, by which to recalibrate a probability
ADAPTING = ("by", "ordered", "population", "audit", "method", "drift", "draws", "seed", "sampler", "chance")


def fit(
    source: Any,
    *,
    label: Hashable,
    score: Names = None,
    result: Names = None,
    model: Any = None,
    features: Names = None,
    exclude: Names = (),
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    cluster: Any = None,
    prior: Prior | None = None,
    trained_prevalence: Any = None,
    method: str = "moments",
    confirm: Any = (),
    encoding: str | None = None,
) -> Model:
    """Choose and fit the model that `estimate` would use, to save or to adapt to many targets."""
    given = dict(locals())
    table = _open(_in_memory(source), given)
    check_encoding(encoding, table)
    return _fit(table, None, given)


def _fit(table: Table, target: Table | None, given: dict[str, Any]) -> Model:
    """`given` holds the arguments of `fit` by name."""
    score, result, model = given["score"], given["result"], given["model"]
    roles = {"y": find_column(table, given["label"])}
    roles |= {role: find_column(table, given[role]) for role in ROLES if isinstance(given[role], str)}
    if score is not None and result is not None:
        raise InputError("score= and result= are two kinds of evidence; give one.")
    kind = "score" if score is not None else "result" if result is not None else None
    built = _model(model, kind, given["prior"], given["trained_prevalence"])
    evidence = find_columns(table, _names(score) + _names(result))
    named = find_columns(table, _names(given["features"]))
    excluded = {*map(name_key, _names(given["exclude"]))}
    taken = {c for c in table.columns if c in roles.values() or name_key(c) in excluded}
    if clash := [column for column in evidence + named if column in taken]:
        raise InputError(
            f"{listing(clash)} cannot be evidence and also the label, group, weight or excluded; choose one "
            "role."
        )
    candidates = [column for column in table.columns if column not in taken and not is_attached(column)]
    skipped = [] if evidence or named else _unusable(table, target, candidates, named_columns(model))
    used = (evidence + named) or [column for column in candidates if column not in skipped]
    if skipped and not used:
        raise InputError(
            f"{table.name} has nothing to learn from but {listing(skipped)}, taken for IDs, dates or notes; "
            "name the columns to use with features=."
        )
    guessed = (
        repeated_id(table, [*roles.values(), *used, *given.get("others", ())])
        if given["cluster"] is None
        else None
    )
    roles |= {} if guessed is None else {"cluster": guessed}
    frame = table.frame([*roles.values(), *used])
    arguments = {name: given[name] for name in (*ROLES, "positive", "confirm")} | roles
    arguments["cluster"] = None if arguments["cluster"] is False else arguments["cluster"]
    if not isinstance(roles["y"], str):  # to `Model.fit`, only text is a column's name
        arguments["y"] = frame.pop(roles["y"])
    if kind and not (model or named or given["trained_prevalence"]):
        classes = read_labels(table.frame([roles["y"]])[roles["y"]])[0]
        if are_graders(frame[evidence], classes, results=kind == "result"):
            built, model = GaussianModel(prior=given["prior"]), "gaussian"
    if kind and named:
        arguments["features"] = named
    if isinstance(built, GaussianModel):  # here, unlike in its own `fit`, it takes text and blanks
        sample, trees = Sample.read(Part(table, frame), **arguments), given["method"] != "joint"
        built = choose(sample, built.prior, model and built.covariance, trees=trees and not model)
    else:
        built.fit(Part(table, frame), **arguments)
    # Costs may name any column.
    built._inputs = replace(Inputs.of(table, frame, built._inputs.rows), paths=built._inputs.paths)
    if guessed is not None:
        built.fit_ = replace(built.fit_, checks=(*built.fit_.checks, cluster_note(guessed)))
    if skipped:
        note = (
            f"Nothing was learnt from {listing(skipped)}, taken for IDs, dates or notes; features= overrides."
        )
        built.fit_ = replace(built.fit_, checks=(*built.fit_.checks, Check("columns", True, note)))
    return built


def _unusable(table: Table, target: Table | None, columns: list, wanted: set[str]) -> list:
    """IDs and dates, and notes that only the source has; unless the user's classifier names them."""
    columns = [column for column in columns if column not in wanted]
    absent = [c for c in columns if target is not None and target.named and not has_columns(target, [c])]
    skipped = {column for column in columns if is_id_name(column)}
    for column in absent:
        try:
            values = table.frame([column])[column]
        except InputError:  # words among numbers
            values = None
        if values is None or is_text(values) or values.isna().mean() > 0.5:
            skipped.add(column)
    frame = table.frame([column for column in columns if column not in skipped])
    return [column for column in columns if column in skipped or is_identifier(frame[column])]


def estimate(
    source: Any,
    target: Any = None,
    *,
    label: Hashable,
    score: Names = None,
    result: Names = None,
    model: Any = None,
    features: Names = None,
    exclude: Names = (),
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    weights: str | None = None,
    cluster: str | bool | None = None,
    prior: Prior | None = None,
    trained_prevalence: Any = None,
    labels: Any = None,
    audit: str | None = None,
    chance: Any = None,
    by: Any = None,
    ordered: bool | Sequence[Any] = False,
    population: Any = None,
    prevalence: Any = None,
    method: str = "moments",
    drift: float | None = None,
    draws: int | None = None,
    seed: int = 0,
    sampler: str | None = None,
    confirm: Any = (),
    encoding: str | None = None,
) -> Posterior:
    """Estimate the target's prevalence from a labelled source. `post.model` says which model was used.

    Parameters
    ----------
    source, target : frame or path
        With no target, the source's rows with a blank label are the target.
    label : str
        The source's column of classes. In the target it is ignored, unless `audit` is given.
    score, result : str or list of str, optional
        Columns of a classifier's held-out scores, or of hard results. With neither, the model is learnt
        from the features: Gaussian classes if they are roughly normal, else a stack with boosted trees.
    model : str or scikit-learn classifier, optional
        "gaussian", "gaussian_per_class", "trees", "score", "beta" or "confusion", in place of that choice.
    features, exclude : list of str, optional
        The columns to learn from (beside scores or results, to watch for drift), or to leave out. By
        default all are learnt from but IDs, dates and notes.
    time : str, optional
        A column of periods. In one table, the labelled periods are the history, and every period is reported.
    weights : str, optional
        A column of survey weights, in either table or both.
    cluster : str or False, optional
        A column of prompts, patients or villages, in either or both. By default, any ID that repeats.

    The other parameters are those of `Model.fit`, `Model.adapt` and `ScoreModel`.
    """
    fitting = dict(locals())
    adapting = {name: fitting[name] for name in ADAPTING}
    if weights is not None and not isinstance(weights, str):
        raise InputError("weights= names a column here; add the weights to the table that they belong to.")
    if not (cluster is None or cluster is False or isinstance(cluster, str)):
        raise InputError("cluster= names a column here; add the clusters to the table that they belong to.")
    clusters = [cluster] if isinstance(cluster, str) else []
    if isinstance(label, Sequence | np.ndarray | pd.Series) and not isinstance(label, str):
        raise InputError("label= names a column; add the labels to the source, or use a model's fit(X, y).")
    roles = [name for name in (*by_columns(by), labels, time) if isinstance(name, str)]
    table = _open(_in_memory(source), fitting)
    other = None if target is None else _open(target, fitting)
    check_encoding(encoding, table, other)
    for name in [*_names(exclude), *_names(weights), *clusters]:
        if other is None or not has_columns(other, [name]):
            find_column(table, name)
    fitting["exclude"] = [*_names(exclude), *(name for name in roles if features is None and name != time)]
    fitting["weights"] = weights if has_columns(table, _names(weights)) else None
    fitting["others"] = find_columns(table, [name for name in roles if has_columns(table, [name])])
    fitting["exclude"] += [chance] * (isinstance(chance, str) and features is None)
    fitting["cluster"] = cluster if has_columns(table, clusters) else False
    if other is None and prevalence is None:
        if labels is not None:
            raise InputError("In one table the labelled rows are the audits; leave out labels=.")
        table, columns = attach(table, by=by, chance=chance, groups=groups, time=time)
        adapting |= {"by": columns.get("by"), "chance": columns.get("chance"), "cluster": cluster}
        fitting |= columns
        return (_one_table if time is None else _over_time)(table, fitting, adapting | {"weights": weights})
    if audit is not None and labels is None and other is not None:
        labels = label
    own_weights = weights if other is not None and has_columns(other, _names(weights)) else None
    if other is not None:
        adapting["cluster"] = cluster if has_columns(other, clusters) else False
    fitted = _fit(table, other, fitting)
    if other is not None and score is None and result is None:
        try:
            fitted.fit_.evidence.columns(other)
        except InputError as error:
            raise InputError(f"{error} If only the source has it, name it in exclude=.") from None
    if other is not None and is_attached(time) and time in other.columns:
        adapting["time"] = time
    return fitted.adapt(other, prevalence=prevalence, labels=labels, weights=own_weights, **adapting)


def _one_table(table: Table, fitting: dict[str, Any], adapting: dict[str, Any]) -> Posterior:
    frame, by = table.frame(), adapting["by"]
    blank = read_labels(frame[find_column(table, fitting["label"])])[1] < 0
    if blank.all() or not blank.any():
        raise InputError(
            f"{'No' if blank.all() else 'Every'} row of {table.name} has a label; leave it blank in just the "
            "rows to estimate, or give those as a second table."
        )
    source, target = Part(table, frame, ~blank), Part(table, frame, blank)
    separate = is_separate(adapting["audit"], adapting["method"], adapting["drift"])
    if not separate and (model := _trusted(table, fitting)):
        return adapt_within(model, source, target, **adapting, label=fitting["label"])
    model = _fit(source, None, fitting)
    if not separate:
        weights = selection_weights(model, source, target, adapting["weights"], by)
        if weights is not None:
            exclude = fitting["exclude"] + _names(fitting["weights"])
            fitting = fitting | {"weights": weights, "exclude": exclude}
            model = _fit(source, None, fitting)
    if isinstance(by, str) and fitting["groups"] is None:  # crossed cells are too small to be groups
        group_by_stratum(model, source, by)
    return adapt_within(model, source, target, **adapting)


def _trusted(table: Table, fitting: dict[str, Any]) -> Model | None:
    """Labels with hardly any 0 or hardly any 1 cannot calibrate a probability, so they only correct it."""
    names, own = _names(fitting["score"]), ("model", "features", "groups", "trained_prevalence")
    classes, y = read_labels(table.frame([fitting["label"]]).iloc[:, 0])
    if len(names) != 1 or any(fitting[name] is not None for name in own) or classes.dtype.kind not in "biu":
        return None
    p, ones = pd.to_numeric(table.frame(names).iloc[:, 0], errors="coerce"), classes[y[y >= 0]].astype(int)
    if not (p.between(0, 1).all() and 0 < p.mean() < 1 and np.isin(ones, (0, 1)).all()):
        return None
    if np.bincount(ones, minlength=2).min() >= LEAST_LABELS or fitting["positive"] not in (None, 1):
        return None
    shares = dict(zip(np.arange(2).astype(classes.dtype), (1 - p.mean(), p.mean()), strict=True))
    scores = Part(table, table.frame(names)[:: -(-len(p) // 20_000)])
    return ScoreModel(trained_prevalence=shares, prior=fitting["prior"]).fit(scores)


def _over_time(table: Table, fitting: dict[str, Any], adapting: dict[str, Any]) -> Posterior:
    frame, label, time = table.frame(), find_column(table, fitting["label"]), fitting["time"]
    labelled, period = read_labels(frame[label])[1] >= 0, read_periods(table, frame, time)[1]
    if not labelled.any() or (counted := counted_periods(period, labelled)).all():
        raise InputError(
            f"{'Every' if labelled.any() else 'No'} period of {table.name} has its labels; give labelled "
            "periods and then some with blank labels. To test on labelled periods alone, run a backtest."
        )
    model = _fit(Part(table, frame, labelled & counted[period]), None, fitting)
    return adapt_over_time(model, Part(table, frame), counted, label, time, **adapting)


def _model(model: Any, kind: str | None, prior: Prior | None, trained: Any) -> Model:
    name = model if model is None or isinstance(model, str) else "trees"
    name = name or {"score": "score", "result": "confusion"}.get(kind or "")
    if name is not None and name not in MODELS:
        raise InputError(f"model={name!r} is unknown; choose from {list(MODELS)}.")
    if name is not None and MODELS[name] != kind:
        needs = (
            f"name its column with {MODELS[name]}="
            if MODELS[name]
            else f"it learns from features, so leave out {kind}="
        )
        raise InputError(f"model={model!r} does not fit the evidence given; {needs}.")
    if trained is not None and name != "score":
        raise InputError("trained_prevalence= describes a classifier's scores; give score=, or leave it out.")
    match name:
        case "score":
            return ScoreModel(trained_prevalence=trained, prior=prior)
        case "beta":
            return BetaModel(prior=prior)
        case "confusion":
            return ConfusionModel(prior=prior)
        case "trees":
            return ClassifierModel(None if isinstance(model, str) else model, prior=prior)
    return GaussianModel("per_class" if name == "gaussian_per_class" else "shared", prior=prior)


def _open(data: Any, given: dict[str, Any]) -> Table:
    """Columns that name things are kept as they are written, though they may look like numbers."""
    text = [given.get(role) for role in ("label", "labels", "by", *ROLES) if role not in NUMBER_ROLES]
    text += _names(given["exclude"]) + _names(given["result"]) + by_columns(given.get("by"))
    return open_table(data, text=[name for name in text if isinstance(name, str)], encoding=given["encoding"])


def _in_memory(source: Any) -> Any:
    """A lazy source would be read again for its costs, from files that may have changed."""
    if not hasattr(source, "compute"):
        return source
    source = source.compute()
    return source if not hasattr(source, "index") or source.index.is_unique else source.reset_index(drop=True)


def _names(given: Names) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)

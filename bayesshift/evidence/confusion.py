"""The table of hard results by class, counted from labelled rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesshift.checks.in_sample import refuse_flawless
from bayesshift.errors import InputError
from bayesshift.evidence.results import MAX_RESULTS, ResultEvidence, not_results, read_results
from bayesshift.evidence.sample import Sample, positive_class
from bayesshift.io.names import label_key
from bayesshift.problem.result_rates import ResultRates
from bayesshift.problem.source import Source

LABELS_A_SPARE = 10  # the in-sample bias, in standard errors, grows as the results beyond K over √labels


def fit_results(sample: Sample) -> tuple[ResultEvidence, Source]:
    table, frame, labels = sample.table, sample.frame, sample.labels
    if labels is None:
        raise InputError(
            "ConfusionModel needs labels; give y, or state the rates with ConfusionModel.from_rates."
        )
    if not frame.shape[1]:
        raise InputError(f"{table.name} has no column of results; give one beside the labels.")
    codes, seen = read_results(table, frame, frame.columns.tolist())
    keys, results = [label_key(name) for name in labels.classes], sorted(set(seen))
    if len(results) > min(MAX_RESULTS, max(len(frame) / 2, 20, len(keys))):
        raise not_results(table, len(results), len(frame))
    if set(results) <= set(keys):  # predicted labels: any class may be predicted, seen or not
        results = keys
    index = pd.Index(results)
    codes, spare = index.get_indexer(seen)[codes], len(results) - len(keys)
    labels = labels.clustered(np.eye(len(results))[codes]) if labels.clusters is not None else labels
    # With many results for the labels, chance differences between the classes would pass for evidence.
    crossed = spare > 1 and LABELS_A_SPARE * spare**2 > labels.size.min()
    fold = labels.folds()[0] if crossed else np.zeros(len(codes), int)
    counts = np.zeros((fold.max() + 1, len(keys), len(results) + 1))
    np.add.at(counts, (fold, labels.y, codes), labels.within * labels.size[labels.y])
    positive = positive_class(sample.positive, labels.classes)
    rates, faces = ResultRates.of(counts.sum(0)[:, :-1]), index.get_indexer(keys)
    examples = np.full(len(results), -1)
    examples[codes] = np.arange(len(codes))
    evidence = ResultEvidence(
        tuple(frame.columns), table.named, tuple(results), rates, faces, examples, positive
    )
    evidence = replace(evidence, folds=_without_each(counts)) if crossed else evidence
    log_ratio = evidence.held_out((fold * counts.shape[2] + codes)[:, None])
    source = sample.source(labels, log_ratio, evidence.baseline())
    if not sample.confirms(evidence.names):
        refuse_flawless(evidence.names, source)
    return evidence, source


def _without_each(counts: np.ndarray) -> np.ndarray:
    """Log rates (F, J, K) from all folds' counts (F, K, J) but one, drawn towards the pooled classes'."""
    rest, results = np.maximum(counts.sum(0) - counts, 0), counts.shape[2]
    pooled = rest.sum(1, keepdims=True) + 1
    rest = rest + results * pooled / pooled.sum(2, keepdims=True)
    return np.log(rest / rest.sum(2, keepdims=True)).mT

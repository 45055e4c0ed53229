"""Hard results: a diagnostic test, a judge's verdicts, or a classifier's predicted labels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.checks.in_sample import refuse_flawless
from bayesshift.checks.results import new_results, stratum_range
from bayesshift.errors import InputError
from bayesshift.evidence.labels import positive_class
from bayesshift.evidence.lesson import Lesson, Training
from bayesshift.evidence.rates import stated_lesson
from bayesshift.evidence.results import MAX_RESULTS, ResultEvidence, not_results, read_results
from bayesshift.inference import multinomial
from bayesshift.io.names import label_key, match_labels
from bayesshift.models.base import Model
from bayesshift.problem.draws import Draws
from bayesshift.problem.prepare import Options
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts, ResultRates
from bayesshift.problem.source import Source
from bayesshift.problem.target import Reader

LABELS_A_SPARE = 10  # the in-sample bias, in standard errors, grows as the results beyond K over √labels


class ConfusionModel(Model):
    """Hard results of shape (n,) or (n, d): text, numbers or booleans, in any number of categories.

    Several columns count as their combination. Results that only the target gives are counted as one more
    category. Each class's rates of the J results have a Dirichlet prior of 2 / J a result.

    With no drift to allow for and no weights on the target, the posterior is the exact Dirichlet-multinomial
    one. Otherwise, or where its chains do not soon agree, it is the moments model's. So it is, with the rates
    cross-fitted, when there are many more results than classes and too few labels to fill their table.

    Parameters
    ----------
    prior : Prior, optional

    Examples
    --------
    >>> y, results = [0] * 100 + [1] * 100, [0] * 90 + [1] * 10 + [0] * 20 + [1] * 80
    >>> post = ConfusionModel().fit(results, y).adapt([0] * 620 + [1] * 380)
    >>> post.summary().loc[1, ["naive", "mean"]].round(1).tolist()
    [0.4, 0.4]
    """

    sees = "results"

    @classmethod
    def from_rates(cls, *, sensitivity: Any, specificity: Any, prior: Prior | None = None) -> Self:
        """A model of results 0 and 1 (or False and True) for the classes 0 and 1, with no source rows.

        `sensitivity` and `specificity` take the forms that `bs.true_prevalence` lists. There is no source
        prevalence, so it is NaN wherever it appears.
        """
        if isinstance(prior, Prior) and prior.source_prevalence is not None:
            raise InputError("Stated rates have no source rows; leave source_prevalence out of the prior.")
        return cls(prior=prior)._keep(stated_lesson(sensitivity, specificity))

    def _describe(self) -> str:
        return "hard results and their error rates"

    def _learn(self, training: Training) -> Lesson:
        table, frame, labels = training.table, training.frame, training.labels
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
        # With many results for the labels, chance differences between the classes would pass for evidence.
        crossed = spare > 1 and LABELS_A_SPARE * spare**2 > labels.size.min()
        fold = labels.folds()[0] if crossed else np.zeros(len(codes), int)
        counts = np.zeros((fold.max() + 1, len(keys), len(results) + 1))
        np.add.at(counts, (fold, labels.y, codes), labels.within * labels.size[labels.y])
        positive = positive_class(training.positive, labels.classes)
        rates, faces = ResultRates.of(counts.sum(0)[:, :-1]), index.get_indexer(keys)
        examples = np.full(len(results), -1)
        examples[codes] = np.arange(len(codes))
        evidence = ResultEvidence(
            tuple(frame.columns), table.named, tuple(results), rates, faces, examples, positive
        )
        evidence = replace(evidence, folds=_without_each(counts)) if crossed else evidence
        log_ratio = evidence.held_out((fold * counts.shape[2] + codes)[:, None])
        source = Source(labels, log_ratio, positive, baseline=evidence.baseline())
        if not training.confirms(evidence.names):
            refuse_flawless(evidence.names, source)
        return Lesson(evidence, source)

    @property
    def _evidence(self) -> ResultEvidence:
        evidence = self._fitted.evidence
        assert isinstance(evidence, ResultEvidence)
        return evidence

    def _prepare(self, reader: Reader, options: Options, confirm: Any = ()) -> Problem:
        problem = super()._prepare(reader, options, confirm)
        return replace(problem, results=self._seen(problem, reader, options))

    def _text_columns(self, data: Any) -> list:
        names = self.fit_.evidence.names if hasattr(self, "fit_") else ()  # type: ignore[attr-defined]
        return [0, getattr(data, "name", 0), *names]

    def _from_source(
        self, problem: Problem, n: int, rng: np.random.Generator, known: np.ndarray | None
    ) -> Draws:
        draws = super()._from_source(problem, n, rng, known)
        if not problem.drift.is_none or self._evidence.folds is not None:
            return draws
        rates = self._evidence.rates.draw(n, rng)
        return self._evidence.assemble(problem, draws.prevalence, None, rates, draws.diagnostics, rng)

    def _target_checks(self, problem: Problem) -> tuple[Check, ...]:
        evidence, limits = self._evidence, self._evidence.stratum_limits(problem)
        checks = [problem.summary and new_results(problem, evidence.log_rates[:, -1])]
        if problem.strata and limits is not None:
            checks.append(stratum_range(problem.strata.names, evidence.rates, limits))
        return tuple(check for check in checks if check)

    def _seen(self, problem: Problem, reader: Reader | None, options: Options) -> ResultCounts | None:
        """The counts that the exact model sees, or None where it does not apply."""
        if self._evidence.folds is not None or (reader and reader.weights is not None):
            return None
        if options.own_rows is not None and np.ptp(problem.source.labels.weights) > 0:
            return None  # reweighted labelled rows are no longer counts
        rates = self._evidence.rates
        k, j = rates.prior.shape
        counts = np.zeros((k + 1, j + 1), int) if reader is None else self._count(reader)
        if counts[:, j].any():
            rates, j = rates.with_other(), j + 1
        audits = counts[1:].sum(1)
        if options.own_rows is not None:  # their results are among the source's counts already
            audits = audits + np.bincount(options.own_rows.label, minlength=k)
        # Picking audits by their result needs no correction: the likelihood of all the rows is the same.
        rates = replace(rates, counts=rates.counts + counts[1:, :j])
        return ResultCounts(rates, counts[0, :j], audits * (options.audit != "class"))

    def _count(self, reader: Reader) -> np.ndarray:
        """Rows (1 + K, J + 1) with each result: the unaudited, then the audited of each class."""
        evidence, shape = self._evidence, np.add(self._evidence.rates.prior.shape, 1)

        def count(chunk: pd.DataFrame) -> np.ndarray:
            cell = evidence.cell(evidence.read(reader.table, chunk))
            if reader.labels is not None:
                cell += shape[1] * (1 + match_labels(chunk[reader.labels], reader.classes))
            return np.bincount(cell, minlength=shape.prod()).reshape(shape)

        return sum(reader.table.map(count, reader.columns), np.zeros(shape, int))

    def _moments_model(self, problem: Problem, reader: Reader | None, options: Options) -> Any:
        seen = problem.results if reader else self._seen(problem, None, options)
        if seen is None or not problem.drift.is_none:
            return super()._moments_model(problem, reader, options)
        names = self._evidence.result_names(len(seen.results))
        return multinomial.multinomial_model(problem, seen, names, self._evidence.h(problem, len(names)))


def _without_each(counts: np.ndarray) -> np.ndarray:
    """Log rates (F, J, K) from all folds' counts (F, K, J) but one, drawn towards the pooled classes'."""
    rest, results = np.maximum(counts.sum(0) - counts, 0), counts.shape[2]
    pooled = rest.sum(1, keepdims=True) + 1
    rest = rest + results * pooled / pooled.sum(2, keepdims=True)
    return np.log(rest / rest.sum(2, keepdims=True)).mT

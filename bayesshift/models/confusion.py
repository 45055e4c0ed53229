"""Hard results: a diagnostic test, a judge's verdicts, or a classifier's predicted labels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesshift.checks.check import Check
from bayesshift.checks.results import new_results, refuse_sampled_by_result, stratum_range
from bayesshift.errors import InputError
from bayesshift.evidence.confusion import fit_results
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.rates import is_count, read_studies, stated_rates
from bayesshift.evidence.results import ResultEvidence
from bayesshift.evidence.sample import Sample, read_confirmed
from bayesshift.io.names import match_labels
from bayesshift.models.base import Model
from bayesshift.problem.prepare import Options
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.target import Reader

DESCRIPTION = "hard results and their error rates"
STUDY_SD = 1.0


def at_new_site(rates: dict[str, Any], study_sd: float | None) -> dict[str, Any]:
    """The rates by name, each list of validation studies replaced by what it says of one more site."""
    studies = {name: own for name in rates if (own := read_studies(rates[name], name)) is not None}
    if study_sd is not None and not (studies and is_count(study_sd) and 0 < study_sd <= 5):
        raise InputError(
            f"study_sd={study_sd!r} must be above 0 and at most 5, and needs a list of validation studies."
        )
    if not studies:
        return rates
    from bayesshift.inference.pools import new_site

    return rates | {name: new_site(own, study_sd or STUDY_SD) for name, own in studies.items()}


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

    kind = "confusion"
    sees = "results"

    @classmethod
    def from_rates(
        cls,
        *,
        sensitivity: Any,
        specificity: Any,
        study_sd: float | None = None,
        result: str | None = None,
        prior: Prior | None = None,
    ) -> Self:
        """A model of a yes-or-no test for the classes 0 and 1, with no source rows.

        Results are 0 and 1, booleans, or "negative" and "positive". `result` names their column, if
        targets have others too. The other arguments are as in
        `bs.true_prevalence`. There is no source prevalence, so it is NaN wherever it appears.
        """
        if isinstance(prior, Prior) and prior.source_prevalence is not None:
            raise InputError("Stated rates have no source rows; leave source_prevalence out of the prior.")
        rates = at_new_site({"sensitivity": sensitivity, "specificity": specificity}, study_sd)
        evidence, source = stated_rates(**rates)
        evidence = evidence if result is None else replace(evidence, names=(result,), named=True)
        return cls(prior=prior)._keep(Fit.stated(evidence, source, DESCRIPTION))

    def _learn(self, sample: Sample) -> Fit:
        return Fit.of(sample, *fit_results(sample), DESCRIPTION)

    @property
    def _evidence(self) -> ResultEvidence:
        evidence = self._fitted.evidence
        assert isinstance(evidence, ResultEvidence)
        return evidence

    def _prepare(self, reader: Reader, options: Options, confirm: Any = ()) -> Problem:
        problem, names = super()._prepare(reader, options, confirm), self._evidence.names
        if not (self.fit_.confirmed or read_confirmed(confirm, self._evidence.columns(reader.table))):
            refuse_sampled_by_result(problem, self._evidence.rates, names)
        return problem

    def _text_columns(self, data: Any) -> list:
        names = self.fit_.evidence.names if hasattr(self, "fit_") else ()  # type: ignore[attr-defined]
        return [0, getattr(data, "name", 0), *names]

    def _target_checks(self, problem: Problem) -> tuple[Check, ...]:
        evidence, limits = self._evidence, problem.stratum_limits()
        checks = [problem.summary and new_results(problem, evidence.log_rates[:, -1])]
        if problem.strata and limits is not None:
            checks.append(stratum_range(problem.strata.names, evidence.rates, limits))
        return tuple(check for check in checks if check)

    def _results(self, problem: Problem, reader: Reader | None, options: Options) -> ResultCounts | None:
        evidence = self._evidence
        if evidence.folds is not None or problem.audits or (reader and reader.weights is not None):
            return None
        if options.own_rows is not None and np.ptp(problem.source.labels.weights) > 0:
            return None  # reweighted labelled rows are no longer counts
        rates = evidence.rates
        k, j = rates.prior.shape
        counts = np.zeros((k + 1, j + 1)) if reader is None else self._count(reader)
        if counts[:, j].any():
            rates, j = rates.with_other(), j + 1
        if reader and reader.cluster is not None and problem.target:
            counts = counts * problem.target.size[0] / counts[0].sum()
        rates = replace(rates, counts=rates.counts + counts[1:, :j])  # these rows were picked by class
        return ResultCounts(rates, counts[0, :j], evidence.h(problem, j), (*evidence.result_names(j),))

    def _count(self, reader: Reader) -> np.ndarray:
        """Rows (1 + K, J + 1) with each result: the unaudited, then the audited of each class."""
        evidence, shape = self._evidence, np.add(self._evidence.rates.prior.shape, 1)

        def count(chunk: pd.DataFrame) -> np.ndarray:
            cell = evidence.cell(evidence.read(reader.table, chunk))
            if reader.labels is not None:
                cell += shape[1] * (1 + match_labels(chunk[reader.labels], reader.classes))
            return np.bincount(cell, minlength=shape.prod()).reshape(shape)

        return sum(reader.table.map(count, reader.columns), np.zeros(shape, int))

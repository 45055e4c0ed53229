"""Any classifier's held-out scores: probabilities, margins or logits, calibrated or not."""

from typing import Any

from bayesshift.checks.check import Check
from bayesshift.checks.in_sample import in_sample
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.sample import Sample
from bayesshift.evidence.scores import ScoreEvidence
from bayesshift.models.base import Model
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem


class ScoreModel(Model):
    """Held-out scores of any classifier, of shape (n,) or (n, K).

    Parameters
    ----------
    trained_prevalence : list or dict, optional
        The class shares that the classifier was trained on, where the data were rebalanced. The scores
        must then be probabilities. They are taken as calibrated at those shares until labels show
        otherwise, and that is what "unadapted" assumes. With it, `fit` also takes scores with no labels.
    prior : Prior, optional

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y, y_target = rng.random(1000) < 0.5, rng.random(2000) < 0.1
    >>> model = ScoreModel().fit(rng.normal(3 * y), y)
    >>> round(float(model.adapt(rng.normal(3 * y_target)).prevalence.sel({"class": True}).mean()), 1)
    0.1
    """

    kind = "score"
    sees = "scores"

    def __init__(self, *, trained_prevalence: Any = None, prior: Prior | None = None) -> None:
        super().__init__(prior=prior)
        self.trained_prevalence = trained_prevalence

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"trained_prevalence": self.trained_prevalence}

    def _learn(self, sample: Sample) -> Fit:
        evidence, source = ScoreEvidence.fit(sample, self.prior, self.trained_prevalence)
        overfit = evidence.overfit(sample, source)
        return Fit.of(sample, evidence, source, "a classifier's scores", overfit=overfit)

    def _target_checks(self, problem: Problem) -> tuple[Check, ...]:
        return (in_sample(problem),)

"""Any scikit-learn classifier, cross-fitted; by default boosted trees stacked with simpler models."""

from typing import Any

from bayesshift.errors import InputError
from bayesshift.evidence import wrapped
from bayesshift.evidence.classifier import ClassifierEvidence
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.gaussian_fitted import candidates
from bayesshift.evidence.sample import Sample
from bayesshift.models.base import Model
from bayesshift.problem.prior import Prior

TREES = "boosted trees stacked with Gaussian classes and additive models"


class ClassifierModel(Model):
    """Cross-fits a classifier on raw features, then treats its out-of-fold scores as `ScoreModel` does.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline, optional
        It is cloned, never changed, and gets your own columns, labels and weights. One that cannot take
        text or blanks gets flags for them. The default is boosted trees stacked with simpler models.
    prior : Prior, optional
    """

    kind = "classifier"

    def __init__(self, estimator: Any = None, *, prior: Prior | None = None) -> None:
        if estimator is not None and (isinstance(estimator, type) or not hasattr(estimator, "get_params")):
            raise InputError(
                f"{estimator!r} is not a scikit-learn classifier; give one, such as LogisticRegression()."
            )
        super().__init__(prior=prior)
        self.estimator = estimator

    def _learn(self, sample: Sample) -> Fit:
        if sample.labels is None:
            raise InputError("ClassifierModel needs labels; give y.")
        if self.estimator is None:
            gaussians = [evidence for evidence, _ in candidates(sample, Prior()).values()]
            return Fit.of(sample, *ClassifierEvidence.fit(sample, None, gaussians), TREES)
        evidence, source = ClassifierEvidence.fit(sample, self.estimator)
        # A frozen classifier is not cross-fitted, so it may have been trained on the source.
        frozen = any(map(wrapped.is_frozen, wrapped.nested(self.estimator)))
        overfit = (
            evidence.overfit(sample, source)
            if frozen and not sample.confirms(evidence.features.names)
            else ()
        )
        return Fit.of(
            sample, evidence, source, f"a cross-fitted {type(self.estimator).__name__}", overfit=overfit
        )

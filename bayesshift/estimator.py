"""bayesshift as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bayesshift.decisions.rows import KNOTS
from bayesshift.errors import InputError
from bayesshift.io.align import index_of, pair
from bayesshift.io.names import listing, match_labels
from bayesshift.io.roles import attach
from bayesshift.models.classifier import ClassifierModel
from bayesshift.posterior.core import Posterior
from bayesshift.problem.prior import Prior


class ShiftClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose probabilities are recalibrated, and corrected to the prevalence of a target.

    It is unadapted until it is given a `prevalence` or `adapt` is called. A row's prediction never depends
    on the other rows that it is predicted with.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline, optional
        Cross-fitted as in `ClassifierModel`. Steps that learn from the labels belong in here, not before
        this classifier, so that they are cross-fitted too.
    prevalence : list, dict or Prior, optional
        The target's prevalence, if it is known when fitting.
    prior : Prior, optional

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
    model_ : ClassifierModel
    posterior_ : Posterior or None
        The prevalence, intervals, decisions and checks for the target; None while unadapted.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> y, y_target = rng.random(1000) < 0.5, rng.random(2000) < 0.1
    >>> X, X_target = rng.normal(2 * y)[:, None], rng.normal(2 * y_target)[:, None]
    >>> classifier = ShiftClassifier(LogisticRegression()).fit(X, y)
    >>> before = classifier.score(X_target, y_target)
    >>> classifier.adapt(X_target).score(X_target, y_target) > before
    True
    """

    def __init__(self, estimator: Any = None, *, prevalence: Any = None, prior: Prior | None = None) -> None:
        self.estimator = estimator
        self.prevalence = prevalence
        self.prior = prior

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        time: Any = None,
        weights: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
        positive: Any = None,
        confirm: Any = (),
    ) -> Self:
        """Learn from source rows X (n, d) and classes y (n,), forgetting any target. See `Model.fit`.

        `sample_weight` is scikit-learn's name for `weights`.
        """
        if weights is not None and sample_weight is not None:
            raise InputError("weights= and sample_weight= are two names for one thing; give one.")
        weights = sample_weight if weights is None else weights
        if (own := index_of(y)) is not None and (rows := index_of(X)) is not None:
            y = y.iloc[pair(own, rows, "y")]
        y = validate_data(self, y=y)
        X = self._rows(X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) < 2:
            raise InputError(f"y holds only one class, {listing(classes)}; give rows of at least two.")
        model = ClassifierModel(self.estimator, prior=self.prior)
        model.fit(
            X,
            y,
            groups=groups,
            time=time,
            weights=weights,
            cluster=cluster,
            positive=positive,
            confirm=confirm,
        )
        if len(model.classes_) != len(classes):
            raise InputError(f"The classes {listing(classes)} spell one name in two ways; spell it one way.")
        self.classes_, self.model_ = classes, model
        self._unadapted = model.adapt(prevalence=model.fit_.source.unadapted, drift=0)
        self.posterior_ = None if self.prevalence is None else self._adapt(None, prevalence=self.prevalence)
        return self

    def adapt(self, X: Any = None, **options: Any) -> Self:
        """Adapt to the target's unlabelled rows X (m, d), in place, with the options of `Model.adapt`."""
        check_is_fitted(self)
        if X is None and options.get("prevalence") is None:
            raise InputError("There is nothing to adapt to; give the target's rows or prevalence=.")
        self.posterior_ = self._adapt(None if X is None else self._rows(X), **options)
        return self

    @staticmethod
    def adapt_pipeline(pipeline: Pipeline, X: Any, **options: Any) -> Pipeline:
        """Adapt the last step of a fitted pipeline to rows X, passing them through the earlier steps."""
        last, rows = pipeline, index_of(X)
        for name, value in options.items() if rows is not None else ():  # the steps may drop the index
            if name in ("labels", "weights", "by", "cluster", "chance") and value is not None:
                table, columns = attach(X, **{name: value})
                options[name] = table.frame([columns[name]]).iloc[:, 0].array
        while isinstance(last, Pipeline):
            X, last = last[:-1].transform(X) if len(last) > 1 else X, last[-1]
        if not isinstance(last, ShiftClassifier):
            raise InputError(
                f"This ends in a {type(last).__name__}; give a pipeline whose last step is a ShiftClassifier."
            )
        last.adapt(X, **options)
        return pipeline

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities (n, K), in the order of `classes_`."""
        check_is_fitted(self)
        X, post = self._rows(X), self.posterior_ or self._unadapted
        step = 2 * KNOTS  # a larger batch would be interpolated between knots that depend on it
        p = np.concatenate([post.predict_proba(X[first : first + step]) for first in range(0, len(X), step)])
        return p[:, match_labels(self.classes_, post.classes)]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class (n,). With costs, use ``posterior_.decide``."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _adapt(self, X: Any, *, prevalence: Any = None, **options: Any) -> Posterior:
        if np.shape(prevalence) == self.classes_.shape and not isinstance(prevalence, pd.Series):
            # Labels such as "9" and "10" sort one way here and the other in the model.
            prevalence = dict(zip(self.classes_, prevalence, strict=True))
        return self.model_.adapt(X, prevalence=prevalence, **options)

    def _rows(self, X: Any, *, reset: bool = False) -> Any:
        """A frame keeps its categories and its index; anything else becomes an array of numbers."""
        keep = hasattr(X, "columns") and len(X) > 0
        X = validate_data(self, X, reset=reset, skip_check_array=keep, ensure_all_finite="allow-nan")
        if reset:
            self._named = keep
        # scikit-learn only warns when a frame follows an array, or an array a frame.
        if keep and not self._named:
            return np.asarray(X)
        if not keep and hasattr(self, "feature_names_in_"):
            return pd.DataFrame(X, columns=self.feature_names_in_)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        raw = isinstance(self.estimator, Pipeline)  # any other classifier gets blanks filled in and flagged
        tags.input_tags.allow_nan = not raw or get_tags(self.estimator).input_tags.allow_nan
        return tags

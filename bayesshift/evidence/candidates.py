"""Gaussian lessons for tables as they come, with text and blanks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.evidence.features import Features
from bayesshift.evidence.gaussian import GaussianEvidence
from bayesshift.evidence.gaussian_lessons import learn
from bayesshift.evidence.lesson import Lesson, Training
from bayesshift.io.names import listing
from bayesshift.io.tables import open_table
from bayesshift.problem.prior import Prior

PER_CLASS_WORK = 2e10  # rows times classes times features squared
PER_CLASS_NUMBERS = 2e6


def encode(training: Training) -> tuple[Features, np.ndarray]:
    """The source's columns as numbers, with flags for categories and blanks."""
    features = Features.fit(training.table, training.frame, lenient=True)
    return features, features.read(training.table, training.frame)


def gaussian_lessons(
    training: Training, prior: Prior, covariances: tuple[str, ...] | None = None
) -> dict[str, Lesson]:
    """A lesson for each kind of covariance; by default "shared", and "per_class" if it is affordable."""
    assert training.labels is not None
    n_classes = len(training.labels.classes)
    features, values = encode(training)
    if not values.shape[1]:
        raise InputError(
            f"The values of {listing(features.names)} name cases and not categories; give other features."
        )
    if features.levels or features.gaps:
        training = replace(training, table=open_table(values), frame=pd.DataFrame(values))
    if covariances is None:
        numbers = n_classes * values.shape[1] ** 2
        covariances = ("shared", "per_class")[
            : 1 + (numbers <= min(PER_CLASS_NUMBERS, PER_CLASS_WORK / len(values)))
        ]

    def lesson(covariance: str) -> Lesson:
        learnt = learn(training, prior, shared=covariance == "shared")
        assert isinstance(learnt.evidence, GaussianEvidence)
        return replace(
            learnt, evidence=replace(learnt.evidence, features=features), features=(features, values)
        )

    return {covariance: lesson(covariance) for covariance in covariances}

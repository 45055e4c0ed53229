"""Gaussian lessons for tables as they come, with text and blanks."""

from dataclasses import replace

import pandas as pd

from bayesshift.inference.features import Features
from bayesshift.inference.prior import Prior
from bayesshift.io.tables import open_table
from bayesshift.models.base import Lesson, Training
from bayesshift.models.gaussian_lessons import learn

PER_CLASS_WORK = 2e10  # rows times classes times features squared
PER_CLASS_NUMBERS = 2e6


def gaussian_lessons(
    training: Training, prior: Prior, covariances: tuple[str, ...] | None = None
) -> dict[str, Lesson]:
    """A lesson for each kind of covariance; by default "shared", and "per_class" if it is affordable."""
    assert training.labels is not None
    features = Features.fit(training.table, training.frame, lenient=True)
    values = features.read(training.table, training.frame)
    if features.levels or features.gaps:
        training = replace(training, table=open_table(values), frame=pd.DataFrame(values))
    if covariances is None:
        numbers = len(training.labels.classes) * values.shape[1] ** 2
        covariances = ("shared", "per_class")[
            : 1 + (numbers <= min(PER_CLASS_NUMBERS, PER_CLASS_WORK / len(values)))
        ]
    lessons = {name: learn(training, prior, shared=name == "shared") for name in covariances}
    return {
        name: replace(
            lesson, evidence=replace(lesson.evidence, features=features), features=(features, values)
        )  # type: ignore[type-var]
        for name, lesson in lessons.items()
    }

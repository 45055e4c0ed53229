"""Can the evidence tell the classes apart?"""

from dataclasses import replace

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.problem.problem import Problem
from bayesshift.problem.widths import Design
from bayesshift.words import points

LEAST_DISTANCE = 0.1  # in within-class standard deviations
MOST_DOUBT = 0.3  # the share of the prior's variance that endless target rows would leave


def separation(problem: Problem, design: Design) -> Check:
    classes, k = problem.classes, problem.n_classes
    gaps = np.linalg.solve(
        np.linalg.cholesky(classes.covariance.mean(0)), (classes.mean - classes.mean.mean(0)).T
    )
    _, strength, directions = np.linalg.svd(gaps, full_matrices=False)
    distance, weakest = np.sqrt(2) * strength[-1], directions[-1]
    pair = " and ".join(
        f"“{problem.source.classes[i]}”" for i in sorted({weakest.argmin(), weakest.argmax()})
    )
    endless = replace(design, rows=1e12, audits=0, audit_size=np.zeros(k), alpha=np.ones(k)).with_drift(0)
    doubt = np.linalg.eigvalsh(endless.covariance(0))[-1] * k * (k + 1)
    floor = points(min(replace(design, rows=1e12).with_drift(0).width().max() / 2, 0.5))
    unsure = f"however many target rows there were, the answer would stay unsure by {floor} either way"
    if distance < LEAST_DISTANCE or doubt > MOST_DOUBT:
        return Check(
            "separation", False, f"The evidence tells little or nothing about how {pair} differ; {unsure}."
        )
    return Check(
        "separation",
        True,
        f"The evidence tells the classes apart{', if weakly' * bool(doubt > MOST_DOUBT / 5)}; {unsure}.",
    )

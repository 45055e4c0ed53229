"""Do the source's scores look as if the classifier had been trained on those very rows?"""

import numpy as np

from bayesshift.checks.check import Check, points
from bayesshift.formulas.correction import reweight
from bayesshift.inference.problem import Problem

ADVICE = "use held-out or cross-validated scores"


def in_sample(problem: Problem) -> Check:
    """In-sample scores are surer than any mixture of them could be in the target."""
    labels, summary = problem.source.labels, problem.summary
    error = labels.within @ (problem.source.log_ratio.argmax(1) != labels.y) / problem.n_classes
    if summary is None:
        if error == 0:
            return Check(
                "in_sample",
                None,
                f"The source's scores make no error at all; if they are in-sample, {ADVICE}.",
            )
        return Check(
            "in_sample", None, "Without target rows, nothing shows whether the source's scores are held out."
        )
    uniform = np.ones(problem.n_classes)
    p, target = reweight(problem.source.log_ratio, uniform), reweight(summary.log_ratio, uniform)
    share = summary.weights @ target
    # Count the rows in doubt: those among the least sure twentieth of the source.
    cut = np.quantile(p.max(1), 0.05, weights=labels.within * share[labels.y] + 1e-300, method="inverted_cdf")
    rates = np.bincount(labels.y, labels.within * (p.max(1) <= cut + 1e-12))
    expected, seen = share @ rates, summary.weights @ (target.max(1) <= cut + 1e-12)
    pooled = min((expected + seen) / 2, 1)
    noise = np.sqrt(
        pooled * (1 - pooled) * (summary.weights @ summary.weights + share**2 @ (1 / labels.size))
    )
    if error < 0.1 and seen > 1.4 * expected and seen - expected > 3 * noise:
        return Check(
            "in_sample",
            False,
            "The source's scores are surer than the target's, as if the classifier had been trained on "
            f"those rows; that could move the answer by up to {points(seen - expected)}, so {ADVICE}.",
        )
    return Check(
        "in_sample", True, "The source's scores are no surer than the target's, as held-out scores should be."
    )

"""Do the source's scores or results look as if the classifier had been trained on those very rows?"""

import numpy as np
from scipy.special import log_softmax

from bayesshift.checks.check import Check
from bayesshift.errors import InputError
from bayesshift.evidence.calibration import fitting_rows
from bayesshift.formulas.correction import reweight
from bayesshift.io.names import listing
from bayesshift.io.records import record
from bayesshift.problem.moments import pilot_prevalence, tempered
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Labels, Source
from bayesshift.problem.target import Batch

ADVICE = "use held-out or cross-validated scores"
PLAIN = 3.5  # standard errors of doubt
TIMID = 1.5  # the calibration slope from which probabilities are right more often than they claim
VOTES = 4.0  # a forest's slope on its own rows, each of which most of its trees have learnt by heart
FLAWLESS = 500  # rows for each error
LEAST_ROWS = 100


def in_sample(problem: Problem) -> Check:
    """In-sample scores are surer than any mixture of them could be in the target."""
    source, summary = problem.source, problem.summary
    if summary is None:
        message = "Without target rows, nothing shows whether the source's scores are held out."
        flawless = f"The source's scores make no error at all; if they are in-sample, {ADVICE}."
        return Check("in_sample", None, message if _error(source) else flawless)
    if _added_doubt(source, summary.log_ratio, summary.weights, summary.rows) < PLAIN:
        message = "The source's scores are no surer than the target's, as held-out scores should be."
        return Check("in_sample", True, message)
    surer = "The source's scores are surer than the target's"
    if _error(source) < 0.1:
        return Check("in_sample", False, f"{surer}, as if the classifier had been trained on them; {ADVICE}.")
    return Check("in_sample", None, f"{surer}, which drift would explain; if they are in-sample, {ADVICE}.")


@record
class Overfit:
    """Scores with the marks of training. A target whose doubt is greater by `bar` errors settles it."""

    names: tuple
    bar: float

    @classmethod
    def find(cls, names: tuple, source: Source, p: np.ndarray | None) -> tuple["Overfit", ...]:
        """`p` (n, K) holds the scores, if they are probabilities. Refuses those that need no target."""
        labels = source.labels
        if p is None:
            return (cls(names, 5.0),) * bool(_error(source) < 0.005)
        if len(np.unique(p[:, 0])) <= 2:
            refuse_flawless(names, source)
        if _are_leaves(p, labels):
            raise _refusal(names, "each score is exactly the share of the class among the rows that have it")
        if (slope := _slope(p, labels)) < TIMID:
            return ()
        # Training makes the probabilities add up to the labels far more exactly than chance would.
        miss = p - np.eye(p.shape[1])[labels.y]
        imbalance = np.abs(miss.sum(0) / np.sqrt((miss**2).sum(0) + 1e-9)).max()
        if imbalance < 0.03 and len(p) >= 2 * LEAST_ROWS:
            return (cls(names, 1.5),)
        # Held-out scores under drift are surer than the target's too, so that alone must not stop them.
        flawless = (p.argmax(1) != labels.y).sum() <= len(p) // FLAWLESS
        votes = slope >= VOTES and np.ptp(p[:, 0]) > 0.8  # scores squeezed towards a half are steep too
        return (cls(names, PLAIN),) * bool(flawless or votes or (imbalance < 0.6 and slope >= 2))

    def confront(self, source: Source, target: Batch) -> None:
        if _added_doubt(source, target.log_ratio, target.weight, target.rows.sum()) >= self.bar:
            raise _refusal(self.names, "the source's scores are surer than any mixture of them in the target")


def refuse_flawless(names: tuple, source: Source) -> None:
    """Hard results show nothing of their origin but their errors, and on training rows a tree makes none."""
    n, errors = len(source.log_ratio), int((source.log_ratio.argmax(1) != source.labels.y).sum())
    if n >= LEAST_ROWS and errors <= n // FLAWLESS:
        raise _refusal(names, f"it is wrong in {errors or 'none'} of the source's {n:,} rows")


def _refusal(names: tuple, finding: str) -> InputError:
    return InputError(
        f"The evidence in column {listing(names, 3)} looks in-sample, as if from a classifier trained on "
        f"these labels: {finding}. Give held-out or cross-validated values; if they are so already, say "
        f"confirm=[{names[0]!r}]."
    )


def _error(source: Source) -> float:
    return source.labels.within @ (source.log_ratio.argmax(1) != source.labels.y) / len(source.classes)


def _added_doubt(source: Source, log_ratio: np.ndarray, weights: np.ndarray, rows: float) -> float:
    """How far the target's doubt, 1 − Σp², exceeds that of the best mixture, in standard errors."""
    labels, weights = source.labels, weights / weights.sum()
    share = pilot_prevalence(log_ratio, weights)
    both = [reweight(side, tempered(share)) for side in (source.log_ratio, log_ratio)]
    both = [np.column_stack([p, 1 - (p**2).sum(1)]) for p in both]
    # This combination has a mean of 0 in every class, and so in every mixture.
    means = labels.moments(both[0])[0]
    contrast = np.append(-np.linalg.lstsq(means[:, :-1], means[:, -1], rcond=1e-6)[0], 1)
    own, seen = (side @ contrast for side in both)
    own_mean, own_variance = (part.ravel() for part in labels.moments(own[:, None]))
    variance = weights @ (seen - weights @ seen) ** 2 * max(weights @ weights, 1 / rows)
    return (weights @ seen - share @ own_mean) / np.sqrt(
        variance + share**2 @ (own_variance / labels.size) + 1e-8
    )


def _slope(p: np.ndarray, labels: Labels) -> float:
    """The factor on the log probabilities that fits the labels best, beside an intercept for each class."""
    from scipy.optimize import minimize

    rows = fitting_rows(labels)[0]
    log_p, truth = np.log(np.maximum(p[rows], 1e-3)), np.eye(p.shape[1])[labels.y[rows]]
    start = np.append(1.0, np.zeros(p.shape[1]))

    def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        fitted, moved = log_softmax(terms[0] * log_p + terms[1:], axis=1), (terms - start) / 2
        miss = np.exp(fitted) - truth
        return moved @ moved / 2 - fitted[truth > 0].sum(), np.append(
            (miss * log_p).sum(), miss.sum(0)
        ) + moved / 2

    return minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x[0]


def _are_leaves(p: np.ndarray, labels: Labels) -> bool:
    """Whether these are the shares in a tree's leaves, to the three decimals that a file may keep."""
    k = labels.counts.argmax()
    values, leaf, sizes = np.unique(p[:, k], return_inverse=True, return_counts=True)
    mixed = (np.abs(values - 0.5) < 0.49).sum()
    return bool(mixed >= 8 and np.abs(np.bincount(leaf, labels.y == k) / sizes - values).max() <= 5e-4)

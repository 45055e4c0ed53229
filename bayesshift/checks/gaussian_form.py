"""Are the classes Gaussian enough for their own probabilities to be used as they are?"""

import numpy as np
from scipy.special import chdtri, log_softmax

from bayesshift.checks.check import Check, points
from bayesshift.inference.source import Labels
from bayesshift.io.records import record

LEVEL = 0.01
MATERIAL = 0.02  # a mean move in probability that is too small to matter under `joint`
APART = 3.0  # in standard deviations of the moments answer


@record
class Form:
    """Whether recalibration clearly helps, and the mean distance by which it moves a row's probabilities."""

    rejected: bool
    moved: float

    @classmethod
    def test(cls, labels: Labels, plain: np.ndarray, recalibrated: np.ndarray, n_terms: int) -> "Form":
        """Compare out-of-fold log ratios (n, K) by a likelihood-ratio test of the `n_terms` fitted terms."""
        before, after = (log_softmax(r + np.log(labels.share), axis=1) for r in (plain, recalibrated))
        gain = labels.weights @ (after - before)[np.arange(len(plain)), labels.y]
        moved = np.average(np.abs(np.exp(after) - np.exp(before)).sum(axis=1) / 2, weights=labels.weights)
        return cls(bool(2 * gain > chdtri(n_terms, LEVEL)), float(moved))

    @property
    def _finding(self) -> str:
        size = f"by {points(self.moved)} on average"
        if self.rejected:
            return f"The Gaussian form misfits: recalibration clearly helps, and moves probabilities {size}"
        return f"The Gaussian form fits: recalibration would move probabilities {size}, for no clear gain"

    def check(self) -> Check:
        """The verdict where recalibration is applied whenever it is needed, so that nothing is left wrong."""
        action = "so it was applied" if self.rejected else "so they are used as they are"
        return Check("gaussian_form", True, f"{self._finding}, {action}.")

    def check_joint(self, joint: np.ndarray, moments: np.ndarray) -> Check:
        """The verdict under `joint`, which relies on the form, from each method's prevalence (S, K)."""
        gap = np.abs(joint.mean(axis=0) - moments.mean(axis=0))
        # Under the model the joint answer is the better one, so the gap varies less than the other answer.
        far = np.any(gap > np.maximum(APART * moments.std(axis=0), 0.005))
        sound = not far and not (self.rejected and self.moved > MATERIAL)
        distance = f"the joint prevalence is {points(gap.max())} from that of method='moments'"
        if far:
            distance += ", which is more than chance allows"
        advice = "" if sound else "; use method='moments', which does not need Gaussian classes"
        return Check("gaussian_form", sound, f"{self._finding}, and {distance}{advice}.")

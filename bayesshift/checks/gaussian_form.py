"""Are the classes Gaussian enough for their own probabilities to be used as they are?"""

import numpy as np
from scipy.special import chdtri, log_softmax

from bayesshift.checks.check import Check
from bayesshift.io.records import record
from bayesshift.problem.source import Labels
from bayesshift.words import points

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

    def check(self) -> Check:
        """The verdict where recalibration is applied whenever it is needed, so that nothing is left wrong."""
        moved = f"by {points(self.moved)} on average"
        if self.rejected:
            message = (
                f"The Gaussian probabilities were recalibrated, {moved}, so their form is not relied on."
            )
        else:
            message = "The Gaussian probabilities are used as they are: recalibration shows no clear gain."
        return Check("gaussian_form", True, message)

    def check_joint(self, joint: np.ndarray, moments: np.ndarray) -> Check:
        """The verdict under `joint`, which relies on the form, from each method's prevalence (S, K)."""
        far, distance = apart(joint, moments)
        faults = [f"recalibration moves the probabilities by {points(self.moved)} on average"]
        faults = (
            faults * (self.rejected and self.moved > MATERIAL)
            + [f"{distance}, more than chance allows"] * far
        )
        if not faults:
            return Check("gaussian_form", True, f"The Gaussian form fits well enough, and {distance}.")
        advice = "use method='moments', which does not need Gaussian classes"
        return Check("gaussian_form", False, f"The Gaussian form misfits: {' and '.join(faults)}; {advice}.")


def apart(joint: np.ndarray, moments: np.ndarray) -> tuple[bool, str]:
    """Whether two methods' prevalences (S, K) differ by more than chance, and how far, in words."""
    gap = np.abs(joint.mean(axis=0) - moments.mean(axis=0))
    # Under the model the joint answer is the better one, so the gap varies less than the other answer.
    far = bool(np.any(gap > np.maximum(APART * moments.std(axis=0), 0.005)))
    return far, f"the joint prevalence is {points(gap.max())} from that of method='moments'"

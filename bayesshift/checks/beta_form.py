"""Are the scores calibrated, and are they Beta at all?"""

import numpy as np
from scipy.special import betainc

from bayesshift.checks.check import Check
from bayesshift.checks.gaussian_form import LEVEL, MATERIAL, Form, apart
from bayesshift.io.records import record
from bayesshift.parts.beta import COARSEST
from bayesshift.words import points

_COMPARED = 1_000  # distinct scores of a class at which the distributions are compared
_UNCLEAR = 0.05  # a mean move in probability that is too large to pass, even if chance could explain it
_FITTED_CRITICAL = 1.2  # about the 1% point of √n times the distance, when both Beta parameters are fitted


@record
class BetaForm:
    """How far the source's scores are from the family."""

    calibration: Form | None  # None without labels
    doubt: float  # the chance that two rows are of different classes, which sets the scale of a probability
    distance: float  # the largest gap between the scores' distribution function and the family's
    critical: float  # the gap that chance allows
    auc: float  # the scores' own; with more than two classes, the mean of each against the rest
    family_auc: float

    @property
    def miscalibrated(self) -> bool:
        return self.calibration is not None and self.calibration.rejected

    @property
    def fits(self) -> bool:
        return not self.miscalibrated and self.distance <= self.critical

    def checks(self) -> tuple[Check, Check]:
        """The verdicts under `moments` and `em`, which stop relying on whatever fails."""
        return (
            self._calibration("so they were recalibrated from the labels"),
            self._shape("; the prevalence does not rely on the family, and the AUC is taken from the rows"),
        )

    def joint_checks(self, joint: np.ndarray, moments: np.ndarray) -> tuple[Check, Check]:
        """The verdicts under `joint`, which relies on both, from each method's prevalence (S, K)."""
        advice = "use method='moments'"
        (far, distance), shape = apart(joint, moments), self._shape("")
        finding = f"{shape.message.removesuffix('.')}, and {distance}"
        if far and shape.passed:
            finding = (
                f"The target's scores do not follow the Beta family: {distance}, more than chance allows"
            )
        passed = shape.passed and not far
        finding += "" if passed else f"; {advice}, which does not need the family"
        return (
            self._calibration(f"and method='joint' takes them as they are; {advice}"),
            Check(shape.name, passed, f"{finding}."),
        )

    def _calibration(self, consequence: str) -> Check:
        if self.calibration is None:
            message = (
                "Without labels nothing shows whether the scores are calibrated, and every result needs that."
            )
            return Check("calibration", None, message)
        moved = f"by {points(self.calibration.moved)} on average"
        if not self.miscalibrated and self.calibration.moved > _UNCLEAR:
            message = f"Labels are too few to tell if the scores are calibrated; they may be off {moved}."
            return Check("calibration", None, message)
        if not self.miscalibrated:
            message = f"The scores are calibrated: recalibration would move them {moved}, for no clear gain."
            return Check("calibration", True, message)
        # Large samples reject everything, so a small error passes.
        slight = self.calibration.moved < 2 * self.doubt * MATERIAL
        verdict = "nearly calibrated" if slight else "not calibrated"
        return Check("calibration", slight, f"The scores are {verdict}: they are off {moved}, {consequence}.")

    def _shape(self, consequence: str) -> Check:
        passed = self.distance <= max(self.critical, MATERIAL)
        message = (
            f"The scores {'follow' if passed else 'do not follow'} the Beta family: the share below any cut "
            f"is off by at most {points(self.distance)}, and the family's AUC is {self.family_auc:.3f} "
            f"against the rows' {self.auc:.3f}{'' if passed else consequence}."
        )
        return Check("beta_form", passed, message)


def shape_test(p: np.ndarray, weights: np.ndarray, alpha: np.ndarray) -> tuple[float, float]:
    """The Kolmogorov distance of scores (n, K) from the margins of Dirichlet(α), and its critical value."""
    n_classes, distance = len(alpha), 0.0
    for k in range(n_classes == 2, n_classes):
        values, level = np.unique(p[:, k], return_inverse=True)
        seen = np.append(0, np.bincount(level, weights).cumsum()) / weights.sum()
        # A rounded score stands for those around it.
        reach = np.minimum(np.diff(values, prepend=-1, append=2) / 2, COARSEST)
        at = np.arange(0, len(values), -(-len(values) // _COMPARED))
        ends = np.clip([values[at] - reach[at], values[at] + reach[at + 1]], 0, 1 - 1e-16)
        below, above = betainc(alpha[k], np.delete(alpha, k).sum(), ends)
        above[values[at] == 1] = 1
        distance = max(distance, (below - seen[at]).max(), (seen[at + 1] - above).max())
    critical = _FITTED_CRITICAL if n_classes == 2 else np.sqrt(np.log(2 * n_classes / LEVEL) / 2)
    return float(distance), float(critical / np.sqrt(weights.sum()))


def row_auc(score: np.ndarray, own: np.ndarray, rest: np.ndarray) -> tuple[float, float]:
    """The AUC of rows that are in a class with weight `own` and outside it with weight `rest`.

    Also returns the number of trials whose success rate would be as uncertain, by DeLong's variance.
    """
    level = np.unique(score, return_inverse=True)[1]
    own, rest = own / own.sum(), rest / rest.sum()
    inside, outside = np.bincount(level, own), np.bincount(level, rest)
    beats, beaten = (outside.cumsum() - outside / 2)[level], (1 - inside.cumsum() + inside / 2)[level]
    auc = float(np.clip(own @ beats, 0, 1))
    variance = ((own * (beats - auc) + rest * (beaten - auc)) ** 2).sum()
    # A perfect or constant ranking shows no variance, but is only as sure as the smaller side is large.
    fewest = 1 / max(own @ own, rest @ rest)
    return auc, float(np.clip(auc * (1 - auc) / (variance + 1e-300), fewest, 100 * fewest))

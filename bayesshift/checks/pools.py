"""Can one prevalence in each stratum, and the stated error rates, give the counts that were seen?"""

import numpy as np
from scipy.special import betainc

from bayesshift.checks.check import Check
from bayesshift.checks.mixture import RANGE_LEVEL


def pool_checks(cells: np.ndarray, chance: np.ndarray, names: np.ndarray | None) -> tuple[Check, ...]:
    """`cells` has stratum, size, negatives and positives, and `chance` (S, C) is that of a positive pool."""
    _, size, negatives, positives = cells.T
    at_least = betainc(positives + 1e-12, negatives + 1, chance).mean(0)
    at_most = betainc(negatives + 1e-12, positives + 1, 1 - chance).mean(0)
    worst, pooled = np.minimum(at_least, at_most).argmin(), bool(size.max() > 1)
    fit = Check("counts", True, "The error rates and the prevalence account for every count.")
    if min(at_least[worst], at_most[worst]) < RANGE_LEVEL / len(cells):
        where = f" among pools of {size[worst]:.0f}" * pooled
        where += "" if names is None else f" in “{names[int(cells[worst, 0])]}”"
        expected = chance[:, worst].mean() * (tested := cells[worst, 2:].sum())
        fit = Check(
            "counts",
            False,
            f"There are {positives[worst]:,.0f} positives of {tested:,.0f}{where}, where about "
            f"{expected:,.0f} are expected, so the error rates differ from those given"
            f"{', or cases cluster in pools' * pooled}.",
        )
    assumed = "The interval assumes that the test errs as stated"
    assumed += " in pools of every size, and that cases were pooled at random" * pooled
    return fit, Check("assumption", None, f"{assumed}.")

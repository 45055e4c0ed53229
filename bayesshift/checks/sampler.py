"""Did the sampler work?"""

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.problem.draws import Draws
from bayesshift.words import points

TAIL_ERROR = 2.7  # the standard error of a normal's 2.5% quantile, over that of its mean


def sampler(draws: Draws) -> Check:
    found = draws.diagnostics
    move = points(TAIL_ERROR * draws.prevalence.std(0).max() / np.sqrt(max(found.ess, 1)))
    faults = {
        f"only {found.ess:,.0f} effective draws": not found.ess >= min(200, len(draws) / 4),
        f"chains that disagree (R-hat {found.r_hat:.2f})": not found.r_hat <= 1.05,
        f"{found.divergences:,} draws that did not converge": found.divergences > 0.005 * len(draws),
    }
    if named := [fault for fault, present in faults.items() if present]:
        return Check(
            "sampler",
            False,
            f"Sampling gave {' and '.join(named)}, so the interval's ends could move by {move} or more; ask "
            "for more draws.",
        )
    return Check(
        "sampler",
        True,
        f"Sampling gave {found.ess:,.0f} effective draws; a rerun would move the interval's ends by {move}.",
    )

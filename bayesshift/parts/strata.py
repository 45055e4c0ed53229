"""How strata borrow strength. Each one's evidence counts as a yes-or-no test for each class.

    rate of "yes" in a stratum ~ Beta about a level, which follows a smooth trend if the strata are periods.

Those rates are integrated out. They are the scores' own, not yet corrected, so that the shape of their
spread can say nothing false about the error rates.
"""

from bayesshift.parts import counts
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

SPREAD = 0.4  # of the half-normal prior on the strata's deviation, over the most possible, √(π (1 − π))
UNLIKE = 0.2  # the chance that a stratum is unlike the rest, and may have any prevalence


def observe(data: Held) -> None:
    """Arrays are (T, A): strata, and classes but for the first of two."""
    spread = pm.HalfNormal("stratum_spread", SPREAD)
    odds = pm.Normal("stratum_level", data["level_centre"], 1.5)[None]
    if "stratum_basis" in data:
        odds += data["stratum_basis"] @ pm.StudentT("stratum_trend", nu=3, sigma=data["trend_scale"])
    level = pm.Deterministic("stratum_expected", pt.sigmoid(odds))
    worth = pm.Deterministic("stratum_worth", 1 / ((spread**2 + 1e-9) * data["spread_unit"]))
    alike = worth[:, None] * pt.stack([1 - level, level], -1)
    unlike = counts.either_dirichlet_multinomial(
        "stratum_evidence", UNLIKE, data["unlike_prior"], alike, data["stratum_counts"]
    )
    pm.Deterministic("stratum_unlike", unlike)

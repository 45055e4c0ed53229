"""How well a route sampled."""

import numpy as np

from bayesshift.io.records import record

CHAINS = 4  # as ArviZ is given them
DRAWS = 4_000
LOG_PRIOR, LOG_LIKELIHOOD = "_log_prior:", "_log_likelihood:"  # before a variable's name, for its own term


@record
class Diagnostics:
    """`ess` is the least effective number of draws over the variables that matter."""

    route: str
    ess: float
    r_hat: float = 1.0
    divergences: int = 0


def judge(draws: np.ndarray) -> tuple[float, float]:
    """Effective draws, from the spread of the chains' means, and an R-hat of early against late draws."""
    chains, kept, _ = draws.shape
    if kept == 1:
        return chains, 1.0
    variance = draws.var((0, 1)) + 1e-24
    ess = chains * variance / (draws.mean(1).var(0) + 1e-24 / kept)
    trend = draws[:, : kept // 2].mean((0, 1)) - draws[:, kept // 2 :].mean((0, 1))
    return float(ess.min()), float(np.sqrt(1 + (trend**2 / (2 * variance)).max()))


def split_name(name: str) -> tuple[str, str]:
    """The ArviZ group in which some draws belong, and their name there."""
    prefix = next((p for p in (LOG_PRIOR, LOG_LIKELIHOOD) if name.startswith(p)), "")
    return prefix[1:-1] or "posterior", name.removeprefix(prefix)

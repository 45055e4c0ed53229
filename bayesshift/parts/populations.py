"""The prevalence in each of T populations, where it is a parameter of the likelihood itself."""

from typing import Any

import numpy as np
from scipy.linalg import helmert

from bayesshift.parts import prevalence
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

# The median, and the log deviation, of the spread of log shares. A few populations are all but independent.
SPREAD = 1.1, 0.5


def shares(data: Held) -> Any:
    """(T, K). Each has the user's own prior, if there is one; or else they vary about a level."""
    if "population_prior" in data:
        return pm.Dirichlet("population_shares", data["population_prior"])
    if "population_zeros" not in data:
        return pm.Deterministic("population_shares", prevalence.anywhere(data)[None])
    basis = helmert(data["target_prior"].type.shape[1])
    level = pm.Dirichlet("population_level", data["target_prior"][0])
    spread = pm.LogNormal("population_spread", np.log(SPREAD[0]), SPREAD[1])
    odds = pm.Normal("population_odds", data["population_zeros"] + pt.log(level)[None] @ basis.T, spread)
    ratio = pt.exp(odds @ basis)
    return pm.Deterministic("population_shares", ratio / ratio.sum(1, keepdims=True))

"""A test's rate of right results in several validation studies, after Gelman and Carpenter (2020).

    log odds at a site ~ Normal(μ, σ),    μ ~ Normal(4, 2),    σ ~ half-normal.

Each study's own log odds is integrated out, by quadrature about its mode.
"""

import numpy as np

from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

CENTRE = 4, 2
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(11)


def observe(data: Held) -> None:
    mean, sd = pm.Normal("study_mean", *CENTRE), pm.HalfNormal("study_spread", data["study_sd"])
    wrong, right = data["cell_studies"][:, :1], data["cell_studies"][:, 1:]
    tried, precision = wrong + right, (right + 0.5) * (wrong + 0.5) / (wrong + right + 1)
    mode = precision * sd * (pt.log((right + 0.5) / (wrong + 0.5)) - mean) / (1 + precision * sd**2)
    for _ in range(3):  # Newton's steps, in units of σ about μ
        rate = pt.sigmoid(mean + sd * mode)
        curve = 1 + sd**2 * tried * rate * (1 - rate)
        mode += pt.tanh((sd * (right - tried * rate) - mode) / curve)
    z = mode + NODES / pt.sqrt(curve)
    terms = (
        right * (mean + sd * z) - tried * pt.softplus(mean + sd * z) + (NODES**2 - z**2 - pt.log(curve)) / 2
    )
    pm.Potential("studies", pt.logsumexp(terms + np.log(WEIGHTS), 1).sum())

"""Do the labelled rows contradict the user's prior on the Gaussian classes?"""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtr, stdtr

from bayesshift.checks.check import Check
from bayesshift.formulas.gaussian import ClassPosterior, Units

LEVEL = 0.002  # shared among all the means and variances


def class_prior(
    posterior: ClassPosterior, units: Units, classes: np.ndarray, features: Sequence[str]
) -> Check:
    seen, prior, kept = posterior.statistics, posterior.prior, units.kept
    df = np.maximum(seen.by_covariance(seen.counts - 1), 1)[:, None]
    variance, worth = seen.scatter.diagonal(axis1=1, axis2=2) / df + 1e-12, prior.df - len(kept) + 1
    believed = prior.scatter.diagonal(axis1=1, axis2=2)
    t = (seen.means - prior.mean) / np.sqrt(prior.mean_sd**2 + variance / np.maximum(seen.counts, 1)[:, None])
    below = fdtr(df, worth, variance * worth / believed)
    means, variances = 2 * stdtr(df, -np.abs(t)), 2 * np.minimum(below, 1 - below)
    if min(means.min(), variances.min()) > LEVEL / (means.size + variances.size):
        return Check(
            "class_prior", True, "The labelled rows agree with the prior on the classes, so it counts."
        )
    if means.min() <= variances.min():
        k, j = np.unravel_index(means.argmin(), means.shape)
        what, values = (
            f"mean of “{features[int(kept[j])]}” in “{classes[k]}”",
            units.original(np.stack([prior.mean[k], seen.means[k]]))[:, kept[j]],
        )
    else:
        k, j = np.unravel_index(variances.argmin(), variances.shape)
        what, values = (
            f"variance of “{features[int(kept[j])]}”",
            np.array([believed[k, j] / (worth - 2), variance[k, j]]) * units.scale[kept[j]] ** 2,
        )
    return Check(
        "class_prior",
        False,
        f"The prior puts the {what} at {values[0]:.3g}, but the labelled rows put it at {values[1]:.3g}; the "
        "prevalence rests on those rows alone.",
    )

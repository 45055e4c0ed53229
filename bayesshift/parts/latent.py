"""M tests of K classes, and no gold standard.

Given a case's class, the tests err independently. Two kinds of case make them err together:

- a plain one, on which all are right (Albert, McShane and Shih, 2001). With two tests, its prior is Dendukuri
  and Joseph's (2001), which is uniform on their covariance;
- one that all tests take for another class. No agreement can reveal these; only labels can.
"""

from typing import Any

import numpy as np

from bayesshift.parts import populations, proportions
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

# Shared errors move the log odds by about this many times the square of the tests' mean error rate. They and
# their log deviations, in all populations and further in each, are as large as real LLM judges need.
TYPICAL, SHARED = 6, (1.2, 0.7)


def observe(data: Held) -> None:
    """A cell is the cases with one pattern of results, population and label."""
    k = data["cell_agreed"].type.shape[1]
    same, seen = np.eye(k), populations.shares(data)
    if "test_prior" in data:
        rates = pt.specify_shape(
            pm.Dirichlet("test_rates", data["test_prior"]), data["test_prior"].type.shape
        )
    else:
        first, second = (proportions.rates(data, name) for name in ("first", "second"))
        rates = pt.stack([pt.stack([first, 1 - first], -1), pt.stack([1 - second, second], -1)], 1)
    right, typical = (rates * same).sum(2), rates.mean(0)
    # On average the tests name a class more often when it is true. That tells the classes from their mirror.
    pm.Potential("orientation", -1e5 * (pt.minimum(right.mean(0) - typical, 0) ** 2).sum())

    plain = pt.zeros(k)
    if "dependence_prior" in data:
        worst = pt.minimum(right.min(0), 1 - 1e-9)
        odds = pm.Beta("dependence", *(data["dependence_prior"][i] for i in (0, 1))) * worst / (1 - worst)
        plain = odds / (1 + odds)
    plain = pm.Deterministic("plain_share", plain)
    hard = pm.Deterministic("hard_rates", (rates - plain[:, None] * same) / (1 - plain[:, None]))
    logs = pt.log(hard + 1e-300).dimshuffle(1, 0, 2).flatten(2) @ data["cell_results"].T
    chance = plain[:, None] * data["cell_agreed"].T + (1 - plain[:, None]) * pt.exp(logs)

    truth = _truth(data, seen, 1 - right.mean()) if "shared_zeros" in data else same
    joint = pm.Deterministic("seen_and_true", seen[:, :, None] * truth)
    if "stated_prior" in data:
        pm.Potential("stated_prevalence", ((data["stated_prior"] - 1) * pt.log(joint.sum(1))).sum())
    by_label = pt.concatenate([joint, seen[:, :, None]], 2).dimshuffle(1, 0, 2).flatten(2)
    each = (by_label[:, data["cell_place"].astype(int)] * chance).sum(0)
    pm.Potential("patterns", (data["cell_count"] * pt.log(each + 1e-300)).sum())


def _truth(data: Held, seen: Any, error: Any) -> Any:
    """The chance (T, K, K) of each true class, given the one that the tests see. A rare class stays rare."""
    zeros, k = data["shared_zeros"], data["cell_agreed"].type.shape[1]
    alone = zeros.type.shape[0] == 1
    size = pm.Normal("shared_error", zeros[0], np.hypot(*SHARED) if alone else SHARED[0])[None]
    size = size if alone else size + pm.Normal("population_error", zeros, SHARED[1])
    size = pt.expm1(pt.minimum(TYPICAL * error**2 * pt.exp(size), 12))
    off = (size @ np.eye(k * k)[np.eye(k).ravel() == 0]).reshape((zeros.type.shape[0], k, k))
    odds = np.eye(k) + off * seen[:, None]
    return odds / odds.sum(2, keepdims=True)

"""A yes-or-no test on pools of s cases each, or on single cases, with error rates that may differ by stratum.

chance of a positive pool = sensitivity · (1 − (1 − π)^s) + (1 − specificity) · (1 − π)^s
"""

from bayesshift.parts import counts, populations, proportions
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt


def observe(data: Held) -> None:
    """A cell is the pools of one size in one stratum."""
    share, stratum = populations.shares(data), data["cell_stratum"].astype(int)
    spared, found = (
        proportions.rates(data, name) + 0 * share[:, 0] for name in ("specificity", "sensitivity")
    )
    rates = pt.stack([pt.stack([spared, 1 - spared], -1), pt.stack([1 - found, found], -1)], 1)
    rates = pm.Deterministic("own_rates", rates)[stratum]
    clean = (share[:, 0][stratum] ** data["cell_size"])[:, None]
    counts.multinomial("pools", clean * rates[:, 0] + (1 - clean) * rates[:, 1], data["cell_pools"])
    if "known_counts" in data:
        counts.multinomial("audited_classes", share, data["known_counts"])

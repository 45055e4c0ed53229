"""How much of the population does the sample speak for?"""

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.io.names import listing
from bayesshift.problem.census import cell_values
from bayesshift.problem.problem import Strata
from bayesshift.words import percent

MOST_UNSEEN = 0.1  # of the population, with a value that no sampled row has


def census(strata: Strata | None) -> Check | None:
    if strata is None or (sampled := strata.rows > 0).all():
        return None
    columns = cell_values(strata.names) if strata.crossed else [(strata.names, np.arange(len(sampled)))]
    absent = [~np.isin(codes, codes[sampled]) for _, codes in columns]
    unseen = np.any(absent, 0)
    names = [
        name
        for (values, codes), own in zip(columns, absent, strict=True)
        for name in values[np.unique(codes[own])]
    ]
    if (share := strata.population @ unseen) > MOST_UNSEEN:
        return Check(
            "census",
            False,
            f"No sampled row has {listing(names, 4)}, which is {percent(share)} of the population and is "
            "guessed from the rest; check the spelling, and that no row of the census is a total.",
        )
    return Check(
        "census",
        True,
        f"{(~sampled).sum():,} of {len(sampled):,} cells, with {percent(strata.population @ ~sampled)} of "
        "the population, have no sample and are predicted from the others.",
    )

"""Multilevel regression over cells that cross several columns. As in `strata`, the rates are the scores' own.

    rate of "yes" in a cell ~ Beta about a level,    logit(level) = intercept + an effect for each column.

A column's effects are normal with an inverse-gamma variance. That and the cells' rates are integrated out.
"""

from typing import Any

from bayesshift.parts import counts
from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm, pt

SPREAD = 0.15  # as in `strata`, for what the columns leave unexplained
DF, EFFECT = 2, 0.4  # of the prior on a column's variance: its weight, and its deviation in log odds
PIN = 0.1


def observe(data: Held) -> None:
    """Arrays have T sampled cells, F columns with E values in all, and A classes."""
    member, scale = data["column_values"], data["effect_scale"]
    raw = pm.Flat("column_effects", shape=(member.type.shape[1], scale.type.shape[0]))
    values = member.sum(1)[:, None]
    # Centred effects do not trade off against the intercept. Their means are then idle, and are pinned.
    effects = pm.Deterministic("cell_effects", raw - member.T @ (means := member @ raw / values))
    prior = (DF + values - 1) * pt.log1p(member @ (effects / scale) ** 2 / (DF * EFFECT**2))
    pm.Potential("effects_prior", -(prior + values * (means / PIN) ** 2).sum() / 2)
    odds = pm.Normal("stratum_level", data["level_centre"], 1.5) + added(
        effects, data["cell_values"].astype(int)
    )
    variance = (pm.HalfNormal("stratum_spread", SPREAD) ** 2 + 1e-6) * data["spread_unit"]
    worth, level, seen = (
        pm.Deterministic("cell_worth", 1 / variance),
        pt.sigmoid(odds),
        data["stratum_counts"],
    )
    alpha = worth[:, None] * pt.stack([1 - level, level], -1) + 1e-9
    pm.Potential("stratum_evidence", counts.log_polya(seen, alpha).sum())


def added(effects: Any, values: Any) -> Any:
    """Each cell's sum (T, A) of the effects (E, A) of its values (T, F)."""
    return sum(effects[values[:, f]] for f in range(values.type.shape[1]))

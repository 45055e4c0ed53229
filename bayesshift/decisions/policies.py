"""The policies that are compared: adapted, unadapted, the user's own threshold, and each fixed action.

Each is one fixed rule. Choosing again in each draw would be an oracle, and understate the risk.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayesshift.decisions.rates import Values
from bayesshift.decisions.rule import Choice, Rule, bayes
from bayesshift.errors import InputError
from bayesshift.formulas.correction import reweight

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior


def own_cut(post: "Posterior", rule: Rule, threshold: float | None) -> float | None:
    """The user's threshold, as a log ratio in favour of the positive class."""
    if threshold is None:
        return None
    unadapted, k = post.problem.source.unadapted, rule.positive
    if k is None or rule.acting is None or not isinstance(threshold, int | float | np.number):
        raise InputError("threshold= is a number, and needs two classes, two actions and a positive class.")
    if (cut := post.evidence.cut(threshold, k)) is not None:
        return cut
    if not 0 < threshold < 1:
        raise InputError(f"threshold={threshold!r} is a probability here; give a number between 0 and 1.")
    return np.log(threshold / (1 - threshold) * unadapted[1 - k] / unadapted[k])


def choices(
    post: "Posterior", rule: Rule, cut: float | None, log_ratio: np.ndarray, table: np.ndarray
) -> dict[str, Choice]:
    """What each policy that looks at the evidence would do with these rows, given no capacity."""
    found = {
        "adapted": bayes(post._corrector().plug_in(log_ratio), table),
        "unadapted": bayes(reweight(log_ratio, post.problem.source.unadapted), table),
    }
    if cut is not None:
        assert rule.positive is not None and rule.acting is not None
        margin = log_ratio[:, rule.positive] - log_ratio[:, 1 - rule.positive] - cut + 1e-9
        action = np.where(margin >= 0, rule.acting, 1 - rule.acting)
        found["threshold"] = -np.eye(2)[action] * np.abs(margin)[:, None], action
    return found


def policy_costs(
    rule: Rule,
    table: np.ndarray,
    own: dict[str, Choice],
    rivals: dict[str, Choice],
    counts: np.ndarray | None,
) -> tuple[list[str], Values]:
    """The P policies' names, and a function that gives some rows' costs (m, P), were they of class k.

    `rivals` and `counts` are as in `Rule.chances`.
    """
    chances = [rule.chances(own[name], rivals[name], counts) for name in own]
    table = np.broadcast_to(table, (len(chances[0]), *table.shape[-2:]))

    def cost(k: int, rows: np.ndarray) -> np.ndarray:
        each = table[rows, k]
        fixed, a = each.copy(), rule.limited
        if a is not None and counts is not None:  # its places go to rows at random
            share = min(rule.capacity / counts.sum(), 1)
            fixed[:, a] = share * each[:, a] + (1 - share) * each[:, int(a == 0)]
        return np.column_stack([*(np.vecdot(chance[rows], each) for chance in chances), fixed])

    always = ["never", "always"] if rule.costs.needs_positive else [f"always {a}" for a in rule.actions]
    return [*own, *always], cost

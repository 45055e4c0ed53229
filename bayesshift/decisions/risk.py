"""The expected cost a row of each policy, in every draw.

Each policy is one fixed rule. Choosing again in each draw would be an oracle, and understate the risk.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesshift.decisions.performance import against_rest
from bayesshift.decisions.policies import Choice, Rules, price
from bayesshift.decisions.pricing import Pricing
from bayesshift.decisions.rates import Rates, priced
from bayesshift.decisions.rows import Corrector


@dataclass(frozen=True)
class Crowd:
    """Rows that stand for the target, which decide who gets a place under a capacity."""

    choices: dict[str, Choice]
    weights: np.ndarray  # sums to the number of rows in the target


@dataclass(frozen=True)
class Plan:
    """What each of P policies does with each of n rows."""

    policies: list[str]
    table: np.ndarray  # (K, A) or (n, K, A)
    steps: list[
        tuple[np.ndarray, np.ndarray, np.ndarray]
    ]  # the action, the chance of keeping it, the fallback

    @classmethod
    def of(
        cls, pricing: Pricing, table: np.ndarray, choices: dict[str, Choice], crowd: Crowd | None
    ) -> "Plan":
        n, capacity = len(choices["adapted"].action), pricing.capacity
        steps: list[Any] = []
        for name, choice in choices.items():
            if capacity is None or crowd is None:
                steps.append((choice.action, np.ones(n), choice.action))
            else:
                bar = price(capacity.gain(crowd.choices[name].loss)[0], crowd.weights, capacity.rows)
                steps.append((choice.action, *choice.limited(capacity, bar)))
        for action in range(len(pricing.actions)):
            keeps, fallback = 1.0, np.array(action)
            if capacity is not None and crowd is not None and action == capacity.action:
                keeps, fallback = min(capacity.rows / crowd.weights.sum(), 1), np.array(int(action == 0))
            steps.append(tuple(np.broadcast_to(part, n) for part in (action, keeps, fallback)))
        return cls([*choices, *pricing.constant_policies], table, steps)

    def cost(self, k: int, rows: np.ndarray) -> np.ndarray:
        """The cost (len(rows), P) under each policy, were these rows of class k."""
        own = np.broadcast_to(self.table, (len(self.steps[0][0]), *self.table.shape[-2:]))[:, k]
        return np.column_stack(
            [
                keeps[rows] * own[rows, action[rows]] + (1 - keeps[rows]) * own[rows, other[rows]]
                for action, keeps, other in self.steps
            ]
        )


@dataclass(frozen=True)
class Risk:
    policies: list[str]
    total: np.ndarray  # (S, P)
    by_class: np.ndarray  # (S, K, P): the mean cost of a row of each class

    def break_even(self, prevalence: np.ndarray, k: int) -> np.ndarray:
        """Class k's prevalence (P,) at which each policy is expected to cost what the adapted rule does.

        It is NaN where there is none. The other classes keep their proportions in `prevalence` (K,).
        """
        excess = (self.by_class - self.by_class[..., :1]).mean(0)
        at_one, at_zero = (part[0] for part in against_rest(excess[None], prevalence[None], k))
        return np.divide(
            at_zero, at_zero - at_one, out=np.full(len(at_one), np.nan), where=at_zero * at_one < 0
        )


def class_risk(
    rates: Rates,
    corrector: Corrector,
    rules: Rules,
    pricing: Pricing,
    table: np.ndarray,
    prevalence: np.ndarray,
    sample: tuple[np.ndarray, np.ndarray] | None,
) -> Risk:
    """Σ_k π_k · (the mean cost in class k). `sample` holds log ratios and row counts for the target."""
    choices = rules.choices(corrector.plug_in(rates.log_ratio), rates.log_ratio, table)
    crowd = None
    if pricing.capacity is not None and sample is not None:
        if table.ndim == 2:
            crowd = Crowd(rules.choices(corrector.plug_in(sample[0]), sample[0], table), sample[1])
        else:
            crowd = Crowd(choices, prevalence.mean(0) @ rates.weights() * sample[1].sum())
    plan = Plan.of(pricing, priced(rates, table), choices, crowd)
    by_class = rates.means(plan.cost)
    return Risk(plan.policies, np.einsum("sk,skp->sp", prevalence, by_class), by_class)

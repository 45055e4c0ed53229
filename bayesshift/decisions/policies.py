"""Rules for acting, and the limit on how often one action may be taken."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesshift.errors import InputError
from bayesshift.formulas.correction import reweight
from bayesshift.formulas.costs import best_action, expected_loss


@dataclass(frozen=True)
class Capacity:
    """At most `rows` rows may get `action`."""

    action: int
    rows: int

    @classmethod
    def read(cls, given: Any, actions: list[str], acting: int | None) -> "Capacity | None":
        """`given` is a number of rows for the action `acting`, or {action's name: rows}."""
        if given is None:
            return None
        if isinstance(given, Mapping):
            if len(given) != 1 or str(next(iter(given))) not in actions:
                raise InputError(f"capacity={given!r} must name one of the actions {actions}.")
            ((name, given),) = given.items()
            acting = actions.index(str(name))
        elif acting is None:
            raise InputError(
                f"Say which of the actions {actions} is limited, as capacity={{{actions[-1]!r}: {given}}}."
            )
        if not (isinstance(given, int | float | np.integer) and given >= 0 and given % 1 == 0):
            raise InputError(f"The capacity {given!r} must be a whole number of rows.")
        return cls(acting, int(given))

    def gain(self, loss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the limited action saves in each row, and the best of the other actions."""
        others = loss.copy()
        others[:, self.action] = np.inf
        fallback = others.argmin(1)
        return others[np.arange(len(loss)), fallback] - loss[:, self.action], fallback


def price(gain: np.ndarray, weights: np.ndarray, room: float) -> tuple[float, float]:
    """The least gain that earns a place, and the share of rows tied at it that get one."""
    levels, level = np.unique(-gain, return_inverse=True)
    mass = np.bincount(level, weights) * (levels <= 0)
    full = int(mass.cumsum().searchsorted(room, "right"))
    return (-np.inf, 1.0) if full == len(mass) else (-levels[full], (room - mass[:full].sum()) / mass[full])


@dataclass(frozen=True)
class Choice:
    """One rule on n rows: its preference among A actions (lower is better), and the action it takes."""

    loss: np.ndarray
    action: np.ndarray

    @classmethod
    def bayes(cls, p: np.ndarray, table: np.ndarray) -> "Choice":
        return cls(expected_loss(p, table), best_action(p, table))

    @classmethod
    def fixed(cls, action: np.ndarray, n_actions: int, urgency: np.ndarray | float = 1.0) -> "Choice":
        return cls(
            -(action[:, None] == np.arange(n_actions)).astype(float) * np.reshape(urgency, (-1, 1)), action
        )

    def limited(self, capacity: Capacity, bar: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each row keeps its action under the `price` `bar`, and what it gets otherwise."""
        gain, fallback = capacity.gain(self.loss)
        tied = np.isclose(gain, bar[0], rtol=1e-9, atol=0)
        keeps = np.where(tied, bar[1], gain > bar[0])
        return np.where(self.action == capacity.action, keeps, 1.0), fallback


@dataclass(frozen=True)
class Rules:
    """The rules that are compared, other than always taking one action."""

    unadapted: np.ndarray  # (K,): the prevalence that the old rule assumes
    cut: float | None  # the user's threshold, as a log ratio in favour of the positive class
    positive: int | None
    acting: int | None

    def choices(self, p: np.ndarray, log_ratio: np.ndarray, table: np.ndarray) -> dict[str, Choice]:
        choices = {
            "adapted": Choice.bayes(p, table),
            "unadapted": Choice.bayes(reweight(log_ratio, self.unadapted), table),
        }
        if self.cut is not None:
            assert self.positive is not None and self.acting is not None
            margin = log_ratio[:, self.positive] - log_ratio[:, 1 - self.positive] - self.cut + 1e-9
            choices["threshold"] = Choice.fixed(
                np.where(margin >= 0, self.acting, 1 - self.acting), 2, np.abs(margin)
            )
        return choices

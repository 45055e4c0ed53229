"""The rule that costs imply: the action of least expected loss, for as many rows as a capacity allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.formulas.costs import Costs, best_action, expected_loss, for_rows
from bayesshift.io.names import find_columns, has_columns
from bayesshift.io.tables import Table, numbers

type Choice = tuple[np.ndarray, np.ndarray]  # each action's loss (n, A), and the action (n,) that is taken


@dataclass(frozen=True)
class Rule:
    """The user's costs and capacity, bound to a posterior's classes."""

    costs: Costs
    classes: np.ndarray
    positive: int | None
    actions: list[str]
    acting: int | None  # of two actions, the one that is meant for the positive class
    limited: int | None = None  # the action that has a capacity, if any
    capacity: int = 0  # in rows

    @classmethod
    def of(cls, costs: Any, classes: np.ndarray, positive: int | None, capacity: Any = None) -> "Rule":
        costs = costs if isinstance(costs, Costs) else Costs(costs)
        actions, acting = costs.actions(classes, positive), None
        if costs.needs_positive:
            acting = 1
        elif len(actions) == len(classes) == 2 and positive is not None:
            table = costs.table(classes, positive).reshape(-1, 2, 2).mean(0)
            acting = int((table[positive] - table[1 - positive]).argmin())
        limit = () if capacity is None else _read_capacity(capacity, actions, acting)
        return cls(costs, classes, positive, actions, acting, *limit)

    @property
    def cut(self) -> float | None:
        """The positive class's probability at which acting starts, if costs set one for every row."""
        k = self.positive
        if k is None or self.acting is None or self.costs.per_row:
            return None
        extra = self.table() @ np.where(np.arange(2) == self.acting, 1, -1)
        return extra[1 - k] / (extra[1 - k] - extra[k]) if extra[k] < 0 < extra[1 - k] else None

    def table(self, table: Table | None = None, chunk: pd.DataFrame | None = None) -> np.ndarray:
        """The costs (K, A), or (n, K, A) for the rows of `chunk`."""
        if table is None or chunk is None:
            return self.costs.table(self.classes, self.positive)
        values = dict(zip(self.costs.columns, numbers(table, chunk, self.columns(table)).T, strict=True))
        return for_rows(self.costs, table.key(chunk)).table(self.classes, self.positive, values)

    def columns(self, table: Table) -> list:
        return find_columns(table, self.costs.columns)

    def found_in(self, table: Table | None) -> TypeGuard[Table]:
        return table is not None and has_columns(table, self.costs.columns)

    def gain(self, loss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the limited action saves in each row, and the best of the other actions."""
        others = loss.copy()
        others[:, self.limited] = np.inf
        return others.min(1) - loss[:, self.limited], others.argmin(1)

    def chances(self, choice: Choice, rivals: Choice, counts: np.ndarray | None) -> np.ndarray:
        """The chance (n, A) that each row gets each action.

        Places under the capacity go to the best of the `rivals`, each of which stands for `counts` rows.
        """
        (loss, action), each = choice, np.eye(len(self.actions))
        if self.limited is None or counts is None:
            return each[action]
        bar, tied = price(self.gain(rivals[0])[0], counts, self.capacity)
        gain, fallback = self.gain(loss)
        keeps = np.where(np.isclose(gain, bar, rtol=1e-9, atol=0), tied, gain > bar)
        keeps = np.where(action == self.limited, keeps, 1.0)[:, None]
        return keeps * each[action] + (1 - keeps) * each[fallback]


def bayes(p: np.ndarray, table: np.ndarray) -> Choice:
    return expected_loss(p, table), best_action(p, table)


def price(gain: np.ndarray, counts: np.ndarray, room: float) -> tuple[float, float]:
    """The least gain that earns a place, and the share of rows tied at it that get one."""
    levels, level = np.unique(-gain, return_inverse=True)
    mass = np.bincount(level, counts) * (levels <= 0)
    full = int(mass.cumsum().searchsorted(room, "right"))
    return (-np.inf, 1.0) if full == len(mass) else (-levels[full], (room - mass[:full].sum()) / mass[full])


def _read_capacity(given: Any, actions: list[str], acting: int | None) -> tuple[int, int]:
    """The limited action and its rows, from a number of rows for `acting` or from {action's name: rows}."""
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
    return acting, int(given)

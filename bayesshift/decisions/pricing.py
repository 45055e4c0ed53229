"""The user's costs, bound to a posterior's classes and to the rows that they describe."""

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from bayesshift.decisions.policies import Capacity
from bayesshift.formulas.costs import Costs, for_rows, has_values
from bayesshift.io.names import find_columns, has_columns
from bayesshift.io.tables import Table, numbers


@dataclass(frozen=True)
class Pricing:
    costs: Costs
    classes: np.ndarray
    positive: int | None
    actions: list[str]
    acting: int | None  # of two actions, the one that is meant for the positive class
    capacity: Capacity | None

    @classmethod
    def of(cls, costs: Any, classes: np.ndarray, positive: int | None, capacity: Any = None) -> "Pricing":
        costs = costs if isinstance(costs, Costs) else Costs(costs)
        actions, acting = costs.actions(classes, positive), None
        if costs.needs_positive:
            acting = 1
        elif len(actions) == len(classes) == 2 and positive is not None:
            table = costs.table(classes, positive).reshape(-1, 2, 2).mean(0)
            acting = int((table[positive] - table[1 - positive]).argmin())
        return cls(costs, classes, positive, actions, acting, Capacity.read(capacity, actions, acting))

    @property
    def constant_policies(self) -> list[str]:
        """A name for always taking each action."""
        return (
            ["never", "always"] if self.costs.needs_positive else [f"always {name}" for name in self.actions]
        )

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

    @property
    def has_values(self) -> bool:
        """Whether some cost was given as one value a row, so that all rows must be read at once."""
        return has_values(self.costs)

    def found_in(self, table: Table | None) -> TypeGuard[Table]:
        return table is not None and has_columns(table, self.costs.columns)

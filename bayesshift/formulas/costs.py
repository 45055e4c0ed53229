"""What each action costs for each true class, the best action, and the risk of a rule."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesshift.errors import InputError
from bayesshift.formulas.correction import as_numbers
from bayesshift.io.align import index_of, pair
from bayesshift.io.names import label_key

# One cost: a number, a value for each row, or the name of the column that holds those values.
type Cell = float | np.ndarray | str

# The two-class costs, laid out as rows (negative, positive) by columns (do not act, act).
_OUTCOMES = (("true_negative", "false_positive"), ("false_negative", "true_positive"))
_BINARY_ACTIONS = ("do not act", "act")
_MOST_COSTS_IN_WORDS = 12


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Costs:
    """The cost of each action for each true class. A gain is a negative cost.

    Parameters
    ----------
    matrix : array_like of shape (K, A) or (n, K, A), DataFrame, or dict of dicts
        Rows are the truth and columns the actions. A frame, or ``{class: {action: cost}}``, is aligned
        by class name and names the actions. A plain array follows the sorted classes; with three axes
        it gives each of n rows its own costs.
    actions : sequence of str, optional
        Names for the columns of a plain array.

    Examples
    --------
    >>> Costs.binary(false_positive=4, false_negative=1).threshold
    0.8
    >>> costs = Costs({"spam": {"keep": 1, "bin": 0}, "ham": {"keep": 0, "bin": 20}})
    >>> costs.table(["ham", "spam"], None)
    array([[ 0., 20.],
           [ 1.,  0.]])
    """

    _matrix: np.ndarray
    _truths: tuple[object, ...] | None
    _actions: tuple[str, ...] | None
    _outcomes: dict[str, Cell]  # filled by `binary`, in place of the matrix
    _indexes: dict[str, Any]  # of those outcomes that came as a Series

    def __init__(self, matrix: Any, actions: Sequence[str] | None = None) -> None:
        matrix, truths, names = _unlabel(matrix)
        if names is not None and actions is not None:
            raise InputError(f"The cost table already names its actions {names}; leave out actions=.")
        matrix = _finite(matrix, "The cost matrix")
        if matrix.ndim not in (2, 3) or min(matrix.shape[-2:]) < 2:
            raise InputError(
                f"The cost matrix has shape {matrix.shape}; give a row for each true class and a column "
                "for each action, at least two of each."
            )
        if actions is not None:
            names = [actions] if isinstance(actions, str) else list(actions)
        labels = None if names is None else tuple(map(str, names))
        if labels is not None and not len(labels) == len(set(labels)) == matrix.shape[-1]:
            raise InputError(f"The actions are {list(labels)}; give {matrix.shape[-1]} different names.")
        vars(self).update(_matrix=matrix, _truths=truths, _actions=labels, _outcomes={}, _indexes={})

    @classmethod
    def binary(
        cls,
        *,
        false_positive: ArrayLike,
        false_negative: ArrayLike,
        true_positive: ArrayLike = 0,
        true_negative: ArrayLike = 0,
    ) -> "Costs":
        """Costs of acting or not, with two classes. Acting is meant for the positive class.

        Each cost is a number, the name of a column, or one value a row: a Series pairs by its index.
        """
        given = {
            "false_positive": false_positive,
            "false_negative": false_negative,
            "true_positive": true_positive,
            "true_negative": true_negative,
        }
        costs = cls(np.zeros((2, 2)), _BINARY_ACTIONS)
        costs._outcomes.update({name: _cell(value, name) for name, value in given.items()})
        costs._indexes.update(
            {name: i for name, value in given.items() if (i := index_of(value)) is not None}
        )
        if not costs.per_row:
            _ = costs.threshold  # refuses costs whose signs are the wrong way round
        return costs

    @property
    def per_row(self) -> bool:
        """Whether the costs differ from row to row."""
        return self._matrix.ndim == 3 or not all(isinstance(c, float) for c in self._outcomes.values())

    @property
    def columns(self) -> list[str]:
        """Names of the columns whose values `table` needs."""
        return list(dict.fromkeys(c for c in self._outcomes.values() if isinstance(c, str)))

    @property
    def needs_positive(self) -> bool:
        """Whether the costs are stated in terms of a positive class."""
        return bool(self._outcomes)

    @property
    def threshold(self) -> float:
        """The probability of the positive class at and above which acting is best."""
        if not self.per_row and self._matrix.shape == (2, 2) and self._truths is None:
            (tn, fp), (fn, tp) = self.table([0, 1], 1).tolist()
            false_alarm, miss = fp - tn, fn - tp
            if min(false_alarm, miss) >= 0 and false_alarm + miss > 0:
                return false_alarm / (false_alarm + miss)
            raise InputError(
                f"In {self!r} a mistake costs less than the right decision, or none costs more; "
                "give losses as positive numbers and gains as negative ones."
            )
        raise InputError(f"{self!r} has no single threshold; that needs Costs.binary with plain numbers.")

    def actions(self, classes: Sequence[Any] | np.ndarray, positive: int | None = None) -> list[str]:
        """Names of the actions, in the order of the columns of `table`."""
        if self._actions is not None:
            return list(self._actions)
        n_actions = self._matrix.shape[-1]
        if n_actions == len(classes) and self._truths is None:
            return [str(name) for name in classes]
        return [f"action {a}" for a in range(n_actions)]

    def table(
        self,
        classes: Sequence[Any] | np.ndarray,
        positive: int | None = None,
        values: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """The costs as an array (K, A), or (n, K, A) if they differ by row, in the order of `classes`.

        `positive` is the positive class's position in `classes`; `values` holds the `columns`.
        """
        rows = self._rows(classes, positive)
        if not self.needs_positive:
            return self._matrix[..., rows, :]
        paired = for_rows(self, row_indexes(self)[0]) if self._indexes else self
        cells = [_look_up(paired._outcomes[name], values or {}) for row in rows for name in _OUTCOMES[row]]
        if len(lengths := {len(cell) for cell in cells if cell.ndim}) > 1:
            raise InputError(f"The costs have {sorted(lengths)} values; give each one value for every row.")
        flat = np.stack(np.broadcast_arrays(*cells), axis=-1)
        return flat.reshape(*flat.shape[:-1], 2, 2)

    def describe(self, classes: Sequence[Any] | np.ndarray, positive: int | None = None) -> str:
        """The costs in plain words."""
        rows, actions = self._rows(classes, positive), self.actions(classes, positive)
        if self.needs_positive:
            name = classes[rows.index(1)]
            events = {
                "false_positive": f"Acting on a case that is not “{name}”",
                "false_negative": f"Missing a case that is “{name}”",
                "true_positive": f"Acting on a case that is “{name}”",
                "true_negative": f"Leaving alone a case that is not “{name}”",
            }
            cells = {events[outcome]: cell for outcome, cell in self._outcomes.items()}
        else:
            table = np.moveaxis(self._matrix, 0, -1) if self.per_row else self._matrix
            cells = {
                f"Choosing “{action}” for a case that is “{name}”": table[row, a]
                for name, row in zip(classes, rows, strict=True)
                for a, action in enumerate(actions)
            }
        said = [f"{event} {_in_words(c)}." for event, c in cells.items() if isinstance(c, str) or np.any(c)]
        if len(said) > _MOST_COSTS_IN_WORDS:
            return (
                f"Each of {len(actions)} actions costs between {_amount(self._matrix.min())} and "
                f"{_amount(self._matrix.max())}, depending on which of {len(classes)} classes the case is in."
            )
        if len(said) < len(cells):
            said.append("Every other outcome costs nothing." if said else "No outcome costs anything.")
        return " ".join(said)

    def __repr__(self) -> str:
        if self.needs_positive:
            shown = [
                f"{name}={_brief(cell)}"
                for name, cell in self._outcomes.items()
                if name.startswith("false") or not isinstance(cell, float) or cell
            ]
            return f"Costs.binary({', '.join(shown)})"
        if self.per_row or self._matrix.size > 36:
            matrix = f"<{' × '.join(map(str, self._matrix.shape))} values>"
        else:
            rows = self._matrix.tolist()
            matrix = repr(rows if self._truths is None else dict(zip(self._truths, rows, strict=True)))
        return (
            f"Costs({matrix})" if self._actions is None else f"Costs({matrix}, actions={list(self._actions)})"
        )

    def _rows(self, classes: Sequence[Any] | np.ndarray, positive: int | None) -> list[int]:
        """For each class, the row of the costs that belongs to it."""
        names = [str(name) for name in classes]
        if self.needs_positive:
            if len(names) != 2:
                raise InputError(f"Costs.binary needs 2 classes, not {len(names)}; give Costs(matrix).")
            if positive is None:
                raise InputError(f"Costs.binary needs to know which of {names} to act on; give positive=.")
            return [0, 1] if positive == 1 else [1, 0]
        if self._truths is None:
            if (n_rows := self._matrix.shape[-2]) != len(names):
                raise InputError(f"The cost matrix has {n_rows} rows; give one for each class of {names}.")
            return list(range(n_rows))
        keys, wanted = [label_key(name) for name in self._truths], [label_key(name) for name in names]
        if sorted(keys) != sorted(wanted):
            raise InputError(
                f"The rows of the costs are {[str(name) for name in self._truths]}; "
                f"give one for each true class of {names}, with the actions as columns."
            )
        return [keys.index(key) for key in wanted]


def for_rows(costs: Costs, rows: Any, some: np.ndarray | None = None) -> Costs:
    """The same costs, with one value for each of `rows` in turn: an index, or a number of them.

    With `some`, only for the rows at those positions.
    """

    def paired(values: np.ndarray, name: str) -> np.ndarray:
        values = values[pair(costs._indexes.get(name, len(values)), rows, name)]
        return values if some is None else values[some]

    matrix = paired(costs._matrix, "The cost table") if costs._matrix.ndim == 3 else costs._matrix
    cells = {name: paired(c, name) if isinstance(c, np.ndarray) else c for name, c in costs._outcomes.items()}
    vars(result := copy.copy(costs)).update(_matrix=matrix, _outcomes=cells, _indexes={})
    return result


def row_indexes(costs: Costs) -> list[Any]:
    """The index of each cost that came as a Series."""
    return list(costs._indexes.values())


def has_values(costs: Costs) -> bool:
    """Whether some cost was given as one value a row."""
    return costs._matrix.ndim == 3 or any(isinstance(cell, np.ndarray) for cell in costs._outcomes.values())


def expected_loss(p: ArrayLike, table: ArrayLike) -> np.ndarray:
    """Σ_k p_k · cost[k, a], of shape (..., A), from probabilities (..., K) and costs (..., K, A)."""
    p, table = np.asarray(p, dtype=float), np.asarray(table, dtype=float)
    return p @ table if table.ndim == 2 else np.einsum("...k,...ka->...a", p, table)


def best_action(p: ArrayLike, table: ArrayLike) -> np.ndarray:
    """The position (...) of the action of least expected loss; shapes are as in `expected_loss`.

    Losses that differ only by rounding tie, and a tie goes to the later action. So two-class costs
    act exactly when p ≥ threshold.
    """
    magnitude = np.abs(np.asarray(table, dtype=float))
    loss, size = expected_loss(p, table), expected_loss(p, magnitude)
    rounding = 4 * np.finfo(float).eps
    best = np.zeros(loss.shape[:-1], dtype=np.intp)
    bar = loss[..., 0] + rounding * size[..., 0]
    for a in range(1, loss.shape[-1]):
        # The rounding error of 1 − p does not shrink with it, so allow for the action's largest cost.
        wins = loss[..., a] - rounding * magnitude[..., a].max(axis=-1) <= bar
        best = np.where(wins, a, best)
        bar = np.where(wins, loss[..., a] + rounding * size[..., a], bar)
    return best[()]


def risk(prevalence: ArrayLike, action_rates: ArrayLike, table: ArrayLike) -> np.ndarray:
    """The expected cost a row of a fixed rule: Σ_k π_k Σ_a cost[k, a] · P(action a | class k).

    Parameters
    ----------
    prevalence : array_like, shape (..., K)
    action_rates : array_like, shape (..., K, A)
        How often the rule takes each action in each class.
    table : array_like, shape (..., K, A)
        Costs. Leading axes broadcast.
    """
    return np.einsum(
        "...k,...ka,...ka->...", np.asarray(prevalence), np.asarray(action_rates), np.asarray(table)
    )


def _unlabel(matrix: Any) -> tuple[Any, tuple[object, ...] | None, list[object] | None]:
    """Split a cost table into its numbers, its class names and its action names, where it has them."""
    if isinstance(matrix, Mapping):
        rows = list(matrix.values())
        if not rows or not all(isinstance(row, Mapping) for row in rows):
            return rows, tuple(matrix), None
        names = list(dict.fromkeys(action for row in rows for action in row))
        for truth, row in matrix.items():
            if missing := [action for action in names if action not in row]:
                raise InputError(f"Class {truth!r} has no cost for {missing}; give every class every action.")
        return [[row[action] for action in names] for row in rows], tuple(matrix), names
    if hasattr(matrix, "index") and hasattr(matrix, "columns"):
        # pandas numbers an axis that nobody named with a RangeIndex.
        truths, actions = (
            None if type(axis).__name__ == "RangeIndex" and axis[:2].tolist() == [0, 1] else axis.tolist()
            for axis in (matrix.index, matrix.columns)
        )
        return matrix, None if truths is None else tuple(truths), actions
    return matrix, None, None


def _finite(values: object, name: str) -> np.ndarray:
    numbers = as_numbers(values, name).copy()
    if not np.isfinite(numbers).all():
        raise InputError(
            f"{name} holds {numbers[~np.isfinite(numbers)][0]}; give a finite number for every cost."
        )
    return numbers


def _cell(value: object, name: str) -> Cell:
    if isinstance(value, str):
        return value
    numbers = _finite(value, name)
    if numbers.ndim > 1 or numbers.size == 0:
        raise InputError(
            f"{name} has shape {numbers.shape}; give a number, one value a row, or a column name."
        )
    return numbers if numbers.ndim else float(numbers)


def _look_up(cell: Cell, values: Mapping[str, np.ndarray]) -> np.ndarray:
    if not isinstance(cell, str):
        return np.asarray(cell)
    if cell not in values:
        raise InputError(f"The costs need a column {cell!r}; pass rows that have it, or give its values.")
    return _finite(values[cell], f"The cost column {cell!r}")


def _amount(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.3g}"


def _in_words(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"costs that case's “{cell}”"
    mean = float(np.mean(cell))
    words = f"gains {_amount(-mean)}" if mean < 0 else f"costs {_amount(mean)}"
    return f"{words} on average, varying by case" if np.ptp(cell) else words


def _brief(cell: Cell) -> str:
    if isinstance(cell, np.ndarray):
        return f"<{len(cell)} values>"
    return repr(cell).removesuffix(".0")

"""Posterior draws as plain arrays, with chains laid end to end on the first axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesshift.io.records import record
from bayesshift.sampling.diagnostics import Diagnostics

ROW_DRAWS = 1_000
PRIOR = "_prior_prevalence"  # draws of it, where it is no Dirichlet; "_" keeps a name out of `idata`
RATES = "result_rates"
REST = "_unlabelled_rows"  # the mass of each class among them, by audited stratum and band
COVARIATE = "covariate_share"
REAL = "real_shift"  # 1 in the draws where the shift is not a pure prior shift


@record
class Variable:
    """Draws (S, ...) of one quantity, with the names and labels of its other axes."""

    values: np.ndarray
    dims: tuple[str, ...] = ()
    coords: dict[str, Any] | None = None


@record
class Draws:
    """S joint draws. The same position in every array is the same draw."""

    prevalence: np.ndarray  # (S, K)
    batch: np.ndarray | None  # (S, K): the share among the target's own rows; None without rows
    source_prevalence: np.ndarray  # (S, K)
    evidence_mean: np.ndarray  # (S, K, D): the target's class means of h
    deviation: np.ndarray  # (S, K): the same, standardised; above 0 where a class stands further apart
    drift: np.ndarray  # (S,): in within-class standard deviations
    seed: int  # of whatever is drawn later, so that every call sees the same draw
    chains: int
    diagnostics: Diagnostics
    stored: dict[str, Variable]  # what else the route drew, such as the class parameters under `joint`
    sample_stats: dict[str, Variable]
    stream: tuple[int, int, bool] | None = None  # see `class_means.redrawn`

    def __len__(self) -> int:
        return len(self.prevalence)

    def take(self, keep: np.ndarray | slice) -> "Draws":
        """Some of the draws."""
        changes: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                changes[name] = value[keep]
            elif isinstance(value, dict):
                changes[name] = {key: replace(v, values=v.values[keep]) for key, v in value.items()}
        return replace(self, **changes)

    def in_stratum(self, t: int) -> "Draws":
        """With that stratum's own class parameters; these very draws, if all strata share them."""
        each = {name: self.stored.get(f"stratum_{name}") for name in self.stored}
        own = {name: Variable(v.values[:, t]) for name, v in each.items() if v and "stratum" in v.dims}
        return replace(self, stored=self.stored | own) if own else self

    @property
    def real(self) -> np.ndarray:
        return self.stored[REAL].values > 0 if REAL in self.stored else np.zeros(len(self), bool)

    @property
    def for_rows(self) -> slice:
        """The draws that row probabilities use."""
        return slice(None, None, max(len(self) // ROW_DRAWS, 1))


def dirichlet(alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One Dirichlet draw for each row of concentrations (..., K)."""
    gamma = np.maximum(rng.standard_gamma(alpha), 1e-300)
    return gamma / (gamma @ np.ones(gamma.shape[-1]))[..., None]


def choose(log_weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index of the last axis for each row of unnormalised log weights."""
    total = np.exp(log_weight - log_weight.max(-1, keepdims=True)).cumsum(-1)
    return (total < total[..., -1:] * rng.random((*total.shape[:-1], 1))).sum(-1)


def coupled_normals(deviation: np.ndarray, coupling: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normals (S, P) whose correlation with `deviation` (S, K) is `coupling` (K, P).

    Class parameters and class means of h are estimated from the same source rows, so their errors are
    correlated. Drawing the parameters from these normals makes the two share a draw.
    """
    left, strength, right = np.linalg.svd(coupling, full_matrices=False)
    strength = np.minimum(strength, 1)
    free = rng.standard_normal((len(deviation), coupling.shape[1]))
    return free + (deviation @ left * strength + free @ right.T * (np.sqrt(1 - strength**2) - 1)) @ right


def variables_of(group: Any) -> dict[str, Variable]:
    variables = {}
    for name, array in group.data_vars.items():
        if not name.endswith("__") and array.dims[:2] == ("chain", "draw") and array.dtype.kind in "biuf":
            dims = tuple(array.dims[2:])
            coords = {dim: _plain(array[dim].to_numpy()) for dim in dims if dim in array.coords}
            variables[name] = Variable(array.to_numpy().reshape(-1, *array.shape[2:]), dims, coords)
    return variables


def _plain(labels: np.ndarray) -> np.ndarray:
    """Labels that netCDF can hold: numbers, times or text."""
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    return labels.astype(str) if labels.dtype == object else labels

"""Everything that sampling needs, in plain records. No row of the target is needed again."""

import numpy as np

from bayesshift.io.records import record
from bayesshift.problem.draws import dirichlet
from bayesshift.problem.drift import Drift
from bayesshift.problem.moments import ClassMoments, TargetMoments
from bayesshift.problem.probe import Misfit
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.shift import Shift
from bayesshift.problem.source import Source


@record
class Summary:
    """The target as checks and reports see it."""

    rows: int
    log_ratio: np.ndarray  # (m, K): a sample of the rows
    weights: np.ndarray  # (m,): sums to 1
    naive: np.ndarray  # (K,): the share of rows that the unadapted model calls each class
    misfits: tuple[Misfit, ...]
    audits: int
    audit: str | None  # how the user says they were picked
    selected: bool  # whether their scores plainly differ from the other rows'


@record
class Strata:
    """T strata of the target. Their drift is their own, on top of what the whole target shares."""

    names: np.ndarray
    column: str | None
    ordered: bool
    rows: np.ndarray  # (T,)
    population: np.ndarray  # (T,): sums to 1
    naive: np.ndarray  # (T, K)
    target: TargetMoments
    drift: Drift
    counted: np.ndarray | None = None  # (T,): whether a period's prevalence is that of its labels


@record
class Problem:
    source: Source
    classes: ClassMoments
    source_alpha: np.ndarray  # (K,): the Dirichlet prior on the source prevalence
    alpha: np.ndarray | None  # (K,): that on the target prevalence; None for the default
    drift: Drift
    target: TargetMoments | None = None
    summary: Summary | None = None
    strata: Strata | None = None
    periods: Strata | None = None  # where all else is about the latest of them that was estimated
    results: ResultCounts | None = None  # hard results, where a pure prior shift has an exact posterior
    shift: Shift | None = None  # None where the drift is stated

    @property
    def n_classes(self) -> int:
        return len(self.source_alpha)

    @property
    def audited_target(self) -> TargetMoments:
        """The moments that hold any audits: with strata, theirs and not the whole target's."""
        assert self.target is not None
        return self.strata.target if self.strata else self.target

    @property
    def learns_concentration(self) -> bool:
        """With three classes or more, most may be absent, and a uniform prior would not allow it."""
        return self.alpha is None and self.n_classes > 2

    def concentrations(self) -> np.ndarray:
        """Equally likely Dirichlet priors (J, K): log-uniform on [1/K, 1] if learnt, else the one."""
        if self.learns_concentration:
            return np.outer(float(self.n_classes) ** -((np.arange(10) + 0.5) / 10), np.ones(self.n_classes))
        return np.ones((1, self.n_classes)) if self.alpha is None else self.alpha[None]

    def prior_prevalence(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draws (n, K) from the Dirichlet prior on the target prevalence."""
        alpha = self.concentrations()
        return dirichlet(alpha[rng.integers(len(alpha), size=n)], rng)

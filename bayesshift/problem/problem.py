"""Everything that sampling needs, in plain records. No row of the target is needed again."""

from dataclasses import field

import numpy as np
from scipy.special import betaincinv

from bayesshift.io.records import record
from bayesshift.problem.audits import Audits
from bayesshift.problem.belief import Belief
from bayesshift.problem.draws import dirichlet
from bayesshift.problem.drift import Drift
from bayesshift.problem.moments import ClassMoments, TargetMoments
from bayesshift.problem.probe import Misfit
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.problem.shift import Shift
from bayesshift.problem.source import Source

MOST_RATES = 12  # free rates in the exact model of hard results; with more, the moments model is as good
MOST_ROWS_A_LABEL = 20  # beyond two classes and results, more rows than this make its posterior too thin
STRATUM_LEVEL = 0.01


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
    columns: tuple[
        tuple[str, str], ...
    ] = ()  # each role, such as labels or by, that had a column; and its name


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
    weight: np.ndarray | None = field(
        default=None, kw_only=True
    )  # (T,): each one's share of the rows' weights
    shared: np.ndarray | None = field(default=None, kw_only=True)  # (T, K): of its noise, by shared clusters
    counted: np.ndarray | None = None  # (T,): whether a period's prevalence is that of its labels
    crossed: tuple[str, ...] = ()  # the columns, if `by` has several; `column` is then None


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
    audits: Audits | None = None  # labelled rows, unless they were picked by class
    row_ratios: np.ndarray | None = None  # (R, n, K): draws for each row, where there are only a few
    belief: Belief | None = None  # a prior on the second class's prevalence that `alpha` only resembles
    direct: bool = False  # whether the answer is from a model of the counts, and not from the moments

    @property
    def within(self) -> bool:
        """Whether the source is the target's own labelled rows."""
        return self.drift.origin == "same rows"

    @property
    def audited(self) -> Audits | None:
        """`audits`, or strata's bare counts of labelled cases in that form."""
        if self.audits is None and self.strata and self.strata.target.audit_counts.any():
            return Audits.unscored(self.strata.target.audit_counts, self.strata.target.size)
        return self.audits

    @property
    def is_exact(self) -> bool:
        """Whether hard results get their multinomial model, in place of the moments."""
        seen = self.results
        if seen is None or seen.evidence is None or not self.drift.is_none or self.within or self.audited:
            return False
        k, j = seen.rates.prior.shape
        thin = seen.results.sum() > MOST_ROWS_A_LABEL * seen.rates.concentration.sum()
        return k == j == 2 or self.target is None or (k * (j - 1) <= MOST_RATES and not thin)

    def stratum_limits(self) -> np.ndarray | None:
        """For two classes and results, limits (T, 2) that all but surely hold each stratum's rate."""
        strata, seen = self.strata, self.results
        if strata is None or not strata.drift.is_none or seen is None or seen.evidence is None:
            return None
        if seen.evidence.shape != (2, 1) or abs(gap := np.diff(seen.evidence[:, 0])[0]) < 1e-6:
            return None
        size, level = strata.target.size, STRATUM_LEVEL / len(strata.names)
        count = size * np.clip((strata.target.mean[:, 0] - seen.evidence[0, 0]) / gap, 0, 1)
        counts = np.stack([count, size - count]) + 1e-9
        lower, upper = betaincinv(counts, counts[::-1] + 1, level)  # Clopper and Pearson's, for each result
        return np.column_stack([lower, 1 - upper])

    @property
    def n_classes(self) -> int:
        return len(self.source_alpha)

    @property
    def audited_target(self) -> TargetMoments:
        """The moments that hold any audits: regions' bare counts, or else the whole target's."""
        assert self.target is not None
        return self.strata.target if self.strata and self.strata.target.audit_counts.any() else self.target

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
        """Draws (n, K) from the prior on the target prevalence, but for any history."""
        if self.belief is not None:
            return np.column_stack([1 - (drawn := self.belief.draw(n, rng)), drawn])
        alpha = self.concentrations()
        return dirichlet(alpha[rng.integers(len(alpha), size=n)], rng)

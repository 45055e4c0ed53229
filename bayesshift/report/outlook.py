"""A posterior as its report and plots look at it: one class in focus, one kind of interval."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.checks.check import NOTES
from bayesshift.checks.drift import shift_found
from bayesshift.decisions.intervals import CI_PROB, check_interval
from bayesshift.decisions.rates import Rates
from bayesshift.decisions.shares import need_strata
from bayesshift.errors import InputError
from bayesshift.words import interval_name, percent, plain, quoted, span

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

FEW_CLASSES, MANY_CLASSES = 10, 30
SHORT = 18  # characters of a name in a plot


@dataclass(frozen=True)
class Outlook:
    post: "Posterior"
    positive: Any = None
    ci_prob: float = CI_PROB
    ci_kind: str = "eti"
    positive_name: str | None = None
    currency: str = ""

    def __post_init__(self) -> None:
        check_interval(self.ci_prob, self.ci_kind)

    @cached_property
    def named(self) -> int | None:
        """The position of the class that the user named, here or in `fit`."""
        return self.post._class_index(self.positive)

    @cached_property
    def k(self) -> int:
        """The class in focus: the named one, or else the one that has gained most on the source."""
        gain = self.prevalence - self.post.problem.source.unadapted
        return int(gain.argmax()) if self.named is None else self.named

    @property
    def focus(self) -> Any:
        return self.post.classes.tolist()[self.k]

    @property
    def name(self) -> str:
        return quoted(self.spoken[self.k], 40)

    @property
    def short(self) -> str:
        """The name for a plot."""
        return quoted(self.spoken[self.k], SHORT)

    @property
    def others(self) -> str:
        return quoted(self.spoken[1 - self.k], SHORT) if len(self.spoken) == 2 else "other classes"

    @property
    def spoken(self) -> list[str]:
        names = self.post.problem.source.spoken
        return [
            self.positive_name if k == self.named and self.positive_name else name
            for k, name in enumerate(names)
        ]

    @property
    def period(self) -> str | None:
        """With several periods, the one that the answer is about."""
        periods = self.post.problem.periods
        if periods is None or periods.counted is None:
            return None
        return plain(periods.names[~periods.counted][-1], 40)

    @cached_property
    def shift(self) -> str:
        """The kind of shift that was found, and the answer had it been a pure prior shift."""
        if self.post.problem.shift is None or not (kind := shift_found(self.post.draws)):
            return ""
        if len(self.prevalence) > FEW_CLASSES:
            return kind
        row = replace(self, post=self.post.without_drift()).row
        pure = f"{percent(row['mean'])} ({span(row.lower, row.upper)})"
        return f"{kind} Taken as a pure prior shift, {self.name} would be {pure}."

    @property
    def ci(self) -> dict[str, Any]:
        return {"ci_prob": self.ci_prob, "ci_kind": self.ci_kind}

    @property
    def interval_name(self) -> str:
        return interval_name(self.ci_prob)

    @cached_property
    def prevalence(self) -> np.ndarray:
        return self.post.draws.prevalence.mean(0)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each class, over all strata. Stated error rates have no source, and so no such column."""
        return self.whole().dropna(axis=1, how="all")

    @property
    def row(self) -> pd.Series:
        """The summary of the class in focus."""
        return self.summary.iloc[self.k]

    def whole(self, batch: bool = False) -> pd.DataFrame:
        post = self.post.latest
        return post.summary(total=post.strata is not None, batch=batch, **self.ci)

    @property
    def labels(self) -> int | None:
        """The effective number of source rows; None where the classes were stated."""
        labels = self.post.problem.source.labels
        return max(round(labels.counts.sum()), 1) if np.isfinite(labels.size).all() else None

    @cached_property
    def is_test(self) -> bool:
        """Whether the evidence is one yes-or-no result about two classes."""
        log_ratio = self.post.problem.source.log_ratio
        return log_ratio.shape[1] == 2 and len(np.unique(np.diff(log_ratio).round(9))) == 2

    @cached_property
    def rows(self) -> int | None:
        """The number of target rows, where each counts as one case: not under weights."""
        problem = self.post.problem
        if problem.summary is None:
            return None
        design, rows, strata = self.post._design, problem.summary.rows, problem.strata
        even = strata is None or np.allclose(strata.population, strata.rows / rows)
        return rows if even and design.rows + problem.summary.audits > rows - 0.5 else None

    @property
    def crowd(self) -> tuple[np.ndarray, np.ndarray]:
        """Log ratios (m, K) and weights (m,) that stand for the target: its own rows, if it has any."""
        if summary := self.post.problem.summary:
            return summary.log_ratio, summary.weights
        return self.rates.log_ratio, self.prevalence @ self.rates.weights

    @cached_property
    def sketch(self) -> "Posterior":
        """The posterior with fewer draws: enough for a curve's band, and quick with many classes."""
        draws = self.post.draws
        wanted = 1_000 if len(self.prevalence) <= FEW_CLASSES else 400
        return replace(self.post, draws=draws.take(slice(None, None, max(len(draws) // wanted, 1))))

    @property
    def quick(self) -> "Posterior":
        """The posterior for error rates and costs, whose work grows as the square of the classes."""
        return self.post if len(self.prevalence) <= MANY_CLASSES else self.sketch

    @cached_property
    def strata(self) -> pd.DataFrame:
        """A row for each stratum, about the class in focus."""
        rows = need_strata(self.post.problem).rows
        return (
            self.post.summary(**self.ci)
            .iloc[self.k :: len(self.prevalence)]
            .droplevel("class")
            .assign(rows=rows)
        )

    def score_cut(self, costs: Any) -> float | None:
        """The cut that these costs set on the user's own score, if there is one."""
        if self.post.evidence.row_at(0.5, self.k) is None:
            return None
        try:
            cut = self.post.threshold(costs, positive=self.positive)
        except InputError:  # as for a score that falls where the chance rises
            return None
        return cut if np.isfinite(cut) else None

    @property
    def rates(self) -> Rates:
        return self.sketch._rates


def in_brief(post: "Posterior") -> str:
    """The text of `repr`."""
    view, parts = Outlook(post), ""
    if post.strata is not None:
        whole, kind = ("The total", "strata") if view.period is None else (f"Period {view.period}", "periods")
        parts = f"{whole} of {len(post.strata):,} {kind}; summary() shows each."
    lines = [
        f"Posterior from {post.model}, with {CI_PROB:.0%} intervals",
        view.summary.to_string(float_format="{:.3f}".format),
        parts,
        view.shift,
        *(check.message for check in post.checks if check.name in NOTES),
        *([repr(check) for check in post.checks if check.passed is False] or ["No check failed."]),
    ]
    return "\n".join(filter(None, lines))

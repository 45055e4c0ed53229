"""The expected cost a row of each policy, in every draw: Σ_k π_k · (the mean cost in class k)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesshift.decisions.intervals import interval
from bayesshift.decisions.policies import choices, own_cut, policy_costs
from bayesshift.decisions.rates import against_rest, priced, rates_for
from bayesshift.decisions.row_costs import are_like_target, sample, source_costs
from bayesshift.decisions.row_risk import row_risk
from bayesshift.decisions.rule import Rule, bayes
from bayesshift.errors import InputError
from bayesshift.io.tables import open_table
from bayesshift.problem.draws import ROW_DRAWS

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior


@dataclass(frozen=True)
class Risk:
    policies: list[str]
    by_class: np.ndarray  # (S, K, P): the mean cost of a row of each class
    prevalence: np.ndarray  # (S, K)

    @property
    def total(self) -> np.ndarray:
        return np.einsum("sk,skp->sp", self.prevalence, self.by_class)

    def break_even(self, prevalence: np.ndarray, k: int) -> np.ndarray:
        """Class k's prevalence (P,) at which each policy is expected to cost what the adapted rule does.

        It is NaN where there is none. The other classes keep their proportions in `prevalence` (K,).
        """
        excess = (self.by_class - self.by_class[..., :1]).mean(0)
        at_one, at_zero = (part[0] for part in against_rest(excess[None], prevalence[None], k))
        return np.divide(
            at_zero, at_zero - at_one, out=np.full(len(at_one), np.nan), where=at_zero * at_one < 0
        )


def risk(post: "Posterior", rule: Rule, threshold: float | None, X: Any) -> Risk:
    """From the source's rows if they have the costs; else, or if X is a chosen part, from the target's."""
    cut, summary, evidence = own_cut(post, rule, threshold), post.problem.summary, post.evidence
    crowd, counts = (summary.log_ratio, summary.weights * summary.rows) if summary else (None, None)
    if X is not None:
        X = open_table(X)
        given = sample(post, X, evidence.columns(X), lambda rows: evidence.held_out(evidence.read(X, rows)))
        if not are_like_target(post, *given):
            return Risk(*row_risk(post, rule, cut, X, chosen=True))
        crowd, counts = (summary.log_ratio, summary.weights * given[1].sum()) if summary else given
    if (table := source_costs(post, rule, X)) is None:
        if not rule.found_in(rows := X or post.inputs.target):
            raise InputError(
                "These costs differ by row and are not the source's; give the rows that they describe as X=."
            )
        return Risk(*row_risk(post, rule, cut, rows, chosen=False))

    rates = rates_for(post, table)
    prevalence = rates.prevalence
    own = rivals = choices(post, rule, cut, rates.log_ratio, table)
    if rule.limited is not None:
        if crowd is None or counts is None:
            raise InputError("A capacity needs the target's rows; give them as X=.")
        if table.ndim == 2:
            rivals = choices(post, rule, cut, crowd, table)
        else:  # only the source's rows have costs
            counts = prevalence.mean(0) @ rates.weights * counts.sum()
    policies, cost = policy_costs(rule, priced(rates, table), own, rivals, counts)
    return Risk(policies, rates.means(cost), prevalence)


def comparison(found: Risk, ci_prob: float, ci_kind: str) -> pd.DataFrame:
    """Each policy's risk, and what the adapted rule saves against it."""
    total = found.total
    saving = total - total[:, :1]
    columns: dict[str, np.ndarray] = {}
    for name, draws in {"risk": total, "saving": saving}.items():
        lower, upper = interval(draws, ci_prob, ci_kind).T
        columns |= {name: draws.mean(0), f"{name}_lower": lower, f"{name}_upper": upper}
    columns["chance_saving"] = (saving > 1e-12 * np.abs(total).max()).mean(0)
    return pd.DataFrame(columns, pd.Index(found.policies, name="policy"))


def workload(post: "Posterior", rule: Rule, table: np.ndarray) -> np.ndarray:
    """The share (A,) of the target that the adapted rule gives each action, without reading its rows."""
    summary, prevalence = post.problem.summary, post.draws.prevalence.mean(0)
    if summary and table.ndim == 2:
        log_ratio, weights = summary.log_ratio, summary.weights
    else:
        rates = rates_for(post, table)
        log_ratio, weights = rates.log_ratio, prevalence @ rates.weights
    choice = bayes(post._corrector().plug_in(log_ratio, ROW_DRAWS), table)  # the draws that `decide` uses
    return weights @ rule.chances(choice, choice, weights * summary.rows if summary else None)

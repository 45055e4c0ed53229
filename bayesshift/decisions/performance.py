"""How well a rule finds one class in the target, without the target's labels."""

import numpy as np

from bayesshift.decisions.rates import Rates

METRICS = ("sensitivity", "specificity", "precision", "auc")


def lead(log_ratio: np.ndarray, k: int, prevalence: np.ndarray) -> np.ndarray:
    """The log ratio (n,) of class k against the mixture of the others."""
    others = np.delete(prevalence, k) + 1e-300
    return log_ratio[:, k] - np.logaddexp.reduce(
        np.delete(log_ratio, k, 1) + np.log(others / others.sum()), axis=1
    )


def against_rest(means: np.ndarray, prevalence: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """From class means (S, K, F), the means (S, F) in class k and among all other rows."""
    others = np.delete(prevalence, k, 1) + 1e-300
    return means[:, k], np.einsum("sk,skf->sf", others / others.sum(1, keepdims=True), np.delete(means, k, 1))


def performance(rates: Rates, prevalence: np.ndarray, k: int, flagged: np.ndarray) -> np.ndarray:
    """Draws (S, 4) of METRICS, for the rule that flags those rows of `rates.log_ratio`."""
    typical = prevalence.mean(0) + 1e-300
    _, level = np.unique(lead(rates.log_ratio, k, typical).round(10), return_inverse=True)
    weights, others = rates.weights(), np.delete(typical, k)
    own, rest = (
        np.bincount(level, weights[k]),
        np.bincount(level, others @ np.delete(weights, k, 0) / others.sum()),
    )
    # The AUC is linear in each side's placements among the other, to first order.
    beats, beaten = (rest.cumsum() - rest / 2)[level], (1 - own.cumsum() + own / 2)[level]
    means = rates.means(lambda j, rows: np.column_stack([flagged[rows], (beats if j == k else beaten)[rows]]))
    inside, outside = against_rest(means, prevalence, k)
    hits, alarms = prevalence[:, k] * inside[:, 0], (1 - prevalence[:, k]) * outside[:, 0]
    precision = np.divide(
        hits, hits + alarms, out=np.full(len(hits), np.nan), where=flagged.any() & (hits + alarms > 0)
    )
    auc = np.clip(inside[:, 1] + outside[:, 1] - weights[k] @ beats, 0, 1)
    return np.column_stack([inside[:, 0], 1 - outside[:, 0], precision, auc])

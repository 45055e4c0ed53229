"""Where labels are many, each class's log ratio may draw on every class's score, and not only on its own."""

import numpy as np
from scipy.special import log_softmax

from bayesshift.io.records import record

ROWS_A_TERM = 10  # with fewer, the fit would flatter the source's own rows
SPREAD = 10.0  # of the prior on each term


@record
class Mixing:
    """A multinomial logistic regression on the scores, with the simpler calibration as one more term."""

    stretch: float
    weights: np.ndarray  # (K + 1, K): the last row is the intercepts

    @classmethod
    def fit(
        cls,
        fitted: np.ndarray,
        scores: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
    ) -> "Mixing | None":
        """None unless it predicts the labels clearly better than the log ratios `fitted` (n, K) do."""
        k, rows = fitted.shape[1], (fitted + np.log(np.bincount(y, weights)), fitted, scores, y, weights)
        if min(weights.sum(), len(y)) < ROWS_A_TERM * k**2:
            return None
        found = cls._best(*rows)
        if found._gain(*rows) < k**2 + 5:  # twice what so many terms gain by chance
            return None
        if groups is not None:  # it may have learnt only what marks out each of them
            halves = [[part[groups % 2 == side] for part in rows] for side in (0, 1)]
            if (
                all(len(half[0]) for half in halves)
                and sum(cls._best(*a)._gain(*b) for a, b in (halves, halves[::-1])) <= 0
            ):
                return None
        return found

    def _gain(
        self, start: np.ndarray, fitted: np.ndarray, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> float:
        change = log_softmax(start + self.change(fitted, scores), axis=1) - log_softmax(start, axis=1)
        return weights @ change[np.arange(len(y)), y]

    @classmethod
    def _best(
        cls, start: np.ndarray, fitted: np.ndarray, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> "Mixing":
        from scipy.optimize import minimize

        n, k = fitted.shape
        # Whitened terms, so that the search is short.
        terms = np.column_stack([scores, np.ones(n)])
        white = np.linalg.inv(np.linalg.cholesky(terms.T * weights @ terms / k + np.eye(k + 1) / SPREAD**2)).T
        terms, unit = terms @ white, np.sqrt(k / (weights @ fitted.var(1) + 1))
        truth = np.eye(k)[y]

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            matrix = x[1:].reshape(k + 1, k)
            log_p, plain = (
                log_softmax(start + x[0] * unit * fitted + terms @ matrix, axis=1),
                white @ matrix / SPREAD,
            )
            miss = (np.exp(log_p) - truth) * weights[:, None]
            gradient = np.append(unit * np.vdot(miss, fitted), terms.T @ miss + white.T @ plain / SPREAD)
            return np.vdot(plain, plain) / 2 - weights @ log_p[truth > 0], gradient

        none = np.zeros(1 + (k + 1) * k)
        found = minimize(loss, none, jac=True, method="L-BFGS-B", options={"ftol": 1e-6, "maxiter": 200})
        return cls(float(found.x[0] * unit), white @ found.x[1:].reshape(k + 1, k))

    def change(self, fitted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.stretch * fitted + (self.weights[:-1].T @ scores.T).T + self.weights[-1]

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
        cls, fitted: np.ndarray, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> "Mixing | None":
        """None unless it predicts the labels clearly better than the log ratios `fitted` (n, K) do."""
        from scipy.optimize import minimize

        n, k = fitted.shape
        if min(weights.sum(), n) < ROWS_A_TERM * k**2:
            return None
        # Whitened terms, so that the search is short.
        terms = np.column_stack([scores, np.ones(n)])
        white = np.linalg.inv(np.linalg.cholesky(terms.T * weights @ terms / k + np.eye(k + 1) / SPREAD**2)).T
        terms, unit = terms @ white, np.sqrt(k / (weights @ fitted.var(1) + 1))
        start, truth = fitted + np.log(np.bincount(y, weights)), np.eye(k)[y]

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
        if loss(none)[0] - found.fun < k**2 + 5:  # twice what so many terms gain by chance
            return None
        return cls(float(found.x[0] * unit), white @ found.x[1:].reshape(k + 1, k))

    def change(self, fitted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.stretch * fitted + scores @ self.weights[:-1] + self.weights[-1]

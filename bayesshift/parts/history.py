"""What past groups or periods lead one to expect of the next. Each is forecast from those before it."""

from dataclasses import dataclass
from typing import Any

from bayesshift.parts.held import Held
from bayesshift.sampling.backend import pm


@dataclass(frozen=True)
class Forecaster:
    """A series is (G + 1, 3, K): the mean, trend and last value before each group, and the target."""

    weights: Any  # (G + 1, 3)
    past_doubt: Any  # (G, 1): the factor on the variance of each group's forecast
    doubt: Any  # and of the target's

    @classmethod
    def of(cls, data: Held) -> "Forecaster":
        doubt = data["history_doubt"]
        if "history_gap" not in data:
            return cls(None, doubt[:-1, None], doubt[-1])
        # A departure from the long-run mean fades by `memory` each period, and new ones add up meanwhile.
        memory, smoothing, gap = pm.Uniform("memory"), pm.Uniform("smoothing"), data["history_gap"]
        kept = memory**gap
        doubt = doubt * (1 - kept**2 + 1e-9 * gap) / (1 - memory**2 + 1e-9)
        return cls((1 - kept, kept * smoothing, kept * (1 - smoothing)), doubt[:-1, None], doubt[-1])

    def forecast(self, series: Any) -> tuple[Any, Any]:
        """For each group (G, K), and for the target (K,)."""
        if self.weights is None:
            return series[:-1, 0], series[-1, 0]
        mean, trend, last = (weight[:, None] * series[:, i] for i, weight in enumerate(self.weights))
        both = mean + trend + last
        return both[:-1], both[-1]

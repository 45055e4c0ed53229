"""`post.plot`: each plot alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from bayesshift.decisions.intervals import CI_PROB
from bayesshift.errors import InputError
from bayesshift.formulas.beta import BetaFamily
from bayesshift.io.names import listing
from bayesshift.report import beta, curves, evidence, prevalence, risk
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import Outlook

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior


@dataclass(frozen=True, repr=False)
class Plots:
    """The plots of a posterior. Each returns a matplotlib figure that pyplot does not hold.

    `positive` chooses the class, if `fit` named none. `costs`, `threshold`, `capacity` and `X` are as in
    `Posterior.compare`. Bands are equal-tailed intervals of probability `ci_prob`.
    """

    _post: "Posterior"

    def prevalence(self, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """The prior and posterior density of one class's prevalence; with none named, `classes`."""
        view = Outlook(self._post, positive, ci_prob)
        return prevalence.classes(view) if view.named is None else prevalence.density(view)

    def classes(self, *, ci_prob: float = CI_PROB) -> Figure:
        """The prior and posterior interval of each class, or of the 30 commonest."""
        return prevalence.classes(Outlook(self._post, None, ci_prob))

    def forest(self, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """Each stratum's prevalence, highest first."""
        return prevalence.forest(self._view(positive, ci_prob))

    def time(self, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """The prevalence over ordered periods."""
        return prevalence.time(self._view(positive, ci_prob))

    def mixture(self, *, positive: Any = None) -> Figure:
        """The source's classes, mixed at the estimated prevalence, against the target's rows."""
        return evidence.mixture(self._view(positive))

    def correction(self, X: Any = None, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """The probability before and after correction.

        The band counts doubt about the prevalence and drift. With rows `X` it is that of
        `predict_interval`, which counts the class parameters too, and a single input is the x axis.
        """
        return evidence.correction(self._view(positive, ci_prob), X)

    def boundary(self, costs: Any = None, *, positive: Any = None) -> Figure:
        """Where the action changes, before and after adapting. By default all mistakes cost the same."""
        view = self._view(positive)
        return evidence.boundary(Decision.even(view) if costs is None else Decision(view, costs))

    def risk_by_threshold(
        self, costs: Any, *, threshold: float | None = None, positive: Any = None, ci_prob: float = CI_PROB
    ) -> Figure:
        """The expected cost of acting from each corrected probability."""
        return risk.by_threshold(Decision(self._view(positive, ci_prob), costs, threshold))

    def risk_by_prevalence(
        self,
        costs: Any,
        *,
        threshold: float | None = None,
        capacity: Any = None,
        positive: Any = None,
        X: Any = None,
        ci_prob: float = CI_PROB,
    ) -> Figure:
        """Each policy's expected cost, were the prevalence other than estimated."""
        return risk.by_prevalence(Decision(self._view(positive, ci_prob), costs, threshold, capacity, X))

    def calibration(self, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """Stated probabilities against true shares, in labelled rows reweighted to the target."""
        return evidence.calibration(self._view(positive, ci_prob))

    def roc(self, *, positive: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """The ROC curve in the target, for one class against the rest."""
        return evidence.roc(self._view(positive, ci_prob))

    def beta_split(self, *, positive: Any = None) -> Figure:
        """For a `BetaModel`: the source's score density, split into the classes' shares."""
        return beta.beta_split(_family(self._view(positive)))

    def beta_classes(self, *, positive: Any = None) -> Figure:
        """For a `BetaModel`: the class densities, with their means and their crossing."""
        return beta.beta_classes(_family(self._view(positive)))

    def beta_calibration(self, *, positive: Any = None) -> Figure:
        """For a `BetaModel`: the calibration line in the source, and how it bends in the target."""
        view = self._view(positive)
        return beta.beta_calibration(_family(view), view.sketch.draws.prevalence[:, view.k])

    def beta_roc(self, *, positive: Any = None) -> Figure:
        """For a `BetaModel`: the family's own ROC curve."""
        return beta.beta_roc(_family(self._view(positive)))

    def __repr__(self) -> str:
        return f"Plots; call one of {', '.join(name for name in vars(Plots) if name[0] != '_')}"

    def _view(self, positive: Any, ci_prob: float = CI_PROB) -> Outlook:
        view = Outlook(self._post, positive, ci_prob)
        if view.named is None:
            raise InputError(
                f"This plot is about one of {listing(self._post.classes)}; say which with positive=."
            )
        return view


def _family(view: Outlook) -> BetaFamily:
    if (found := curves.beta_family(view)) is None:
        raise InputError(f"This plot is for a BetaModel's posterior, and this one is from {view.post.model}.")
    return found

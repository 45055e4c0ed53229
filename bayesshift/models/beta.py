"""Calibrated scores that are Beta overall, or Dirichlet with more than two classes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.checks.in_sample import in_sample
from bayesshift.errors import InputError
from bayesshift.evidence.beta import (
    BetaEvidence,
    class_probabilities,
)
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.sample import Sample, positive_class
from bayesshift.formulas.beta import BetaFamily
from bayesshift.io.names import listing
from bayesshift.models.base import Model
from bayesshift.parts.beta import add_family, joint_model, joint_start, score_sums
from bayesshift.posterior.core import Posterior
from bayesshift.problem.draws import Draws
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem

MOST_JOINT_CELLS = 20_000_000  # rows times classes: the work in one gradient


class BetaModel(Model):
    """Calibrated probabilities, of shape (n,) or (n, K), that follow the Beta family: see `BetaFamily`.

    `fit` needs no labels, since calibrated scores imply their own classes. With labels it tests the
    calibration. The default method, "moments", then holds whatever the scores are like, and recalibrates
    them if need be. "joint" takes the family as true and draws by NUTS: sharper if so, misleading if not.
    A posterior's `idata` holds ``concentration`` and ``auc``; `family` gives ROC curves.

    Parameters
    ----------
    concentration : (low, high), optional
        The range that holds 95% of the log-normal prior on a + b. By default 0.02 to 100 for each class.
    prior : Prior, optional
        Its ``source_prevalence`` is the prior on the family's prevalence.

    Examples
    --------
    >>> family = BetaFamily(0.4, 1.6)
    >>> model = BetaModel().fit(family.sample(5000)[0])
    >>> post = model.adapt(family.sample(5000, prevalence=0.6, seed=1)[0])
    >>> print(post.summary()["mean"].round(1).tolist(), model.family(post).auc.mean().round(1))
    [0.4, 0.6] 0.9
    """

    kind = "beta"
    methods = ("moments", "joint", "em")
    sees = "scores"

    def __init__(self, *, concentration: Any = None, prior: Prior | None = None) -> None:
        super().__init__(prior=prior)
        self.concentration = None if concentration is None else _read_range(concentration)

    def family(self, posterior: Posterior | None = None, *, positive: Any = None) -> BetaFamily:
        """Posterior draws of the family, for its ROC, AUC, class densities and closed-form risks.

        Where the scores fail the checks, each draw is the member with the rows' own prevalence and AUC.

        Parameters
        ----------
        posterior : Posterior, optional
            From a BetaModel's `adapt`; the draws are then those of its `idata`. By default, the source's.
        positive : class, optional
            The class that stands against the rest, if `fit` was not told.
        """
        post = self.adapt() if posterior is None else posterior
        if not isinstance(post, Posterior) or not isinstance(post.evidence, BetaEvidence):
            raise InputError("family takes the result of a BetaModel's adapt; give that, or nothing.")
        k = post.problem.source.positive if positive is None else positive_class(positive, post.classes)
        if k is None:
            raise InputError(f"Say which of {listing(post.classes)} stands against the rest, with positive=.")
        share, c, auc = post.evidence.draw(post.draws)
        share = share[:, k].clip(1e-15, 1 - 1e-15)
        if post.evidence.aucs is None:
            return BetaFamily.from_concentration(prevalence=share, concentration=c)
        return BetaFamily.from_auc(prevalence=share, auc=np.maximum(auc[:, k], 0.5))

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"concentration": self.concentration}

    @property
    def _evidence(self) -> BetaEvidence:
        assert isinstance(self._fitted.evidence, BetaEvidence)
        return self._fitted.evidence

    def _learn(self, sample: Sample) -> Fit:
        evidence, source = BetaEvidence.fit(sample, self.prior, self.concentration)
        checks, overfit = evidence.form.checks(), evidence.overfit(sample, source)
        return Fit.of(sample, evidence, source, "calibrated scores of the Beta family", checks, overfit)

    def _target_checks(self, problem: Problem) -> tuple[Check, ...]:
        return () if self._evidence.form.calibration is None else (in_sample(problem),)

    def _extend(self, problem: Problem) -> None:
        from bayesshift.sampling.backend import pm, pt

        share = pm.modelcontext(None)["source_prevalence"]
        add_family(share, self._evidence.family)
        # The scores' likelihood already holds the chance of the class counts, which the model has too.
        pm.Potential("counted_once", -(problem.source.labels.counts * pt.log(share)).sum())

    def _joint_data(self, problem: Problem, inputs: np.ndarray) -> dict[str, np.ndarray]:
        if (cells := len(inputs) * problem.n_classes) > MOST_JOINT_CELLS:
            raise InputError(
                f"Rows × classes is {cells:,}, and method='joint' takes {MOST_JOINT_CELLS:,}; "
                "give a random sample of the target, or use method='moments'."
            )
        family, p = self._evidence.family, class_probabilities(self._evidence, inputs)
        both = {name: family[name] + sums for name, sums in score_sums(p, np.ones(len(p))).items()}
        return (
            family
            | both
            | {
                "target_prior": np.ones(problem.n_classes) if problem.alpha is None else problem.alpha,
                "target_scores": np.ascontiguousarray(p),
            }
        )

    def _joint_model(self, problem: Problem, inputs: np.ndarray) -> Any:
        return joint_model(self._joint_data(problem, inputs), self.classes_.tolist())

    def _joint(self, problem: Problem, inputs: np.ndarray, n: int, rng: np.random.Generator) -> Draws:
        from bayesshift.inference.traces import from_trace
        from bayesshift.sampling import nuts

        classes = self.classes_.tolist()
        trace = nuts.sample(
            partial(joint_model, classes=classes),
            self._joint_data(problem, inputs),
            structure=("beta", len(classes)),
            draws=n,
            seed=int(rng.integers(2**62)),
            start=partial(joint_start, self._evidence.shares, self._evidence.concentrations),
            coords={"class": classes},
            target_accept=0.9,
        )
        return from_trace(problem, trace, rng)

    def _joint_fit(self, draws: Draws, moments: np.ndarray) -> Fit:
        if "concentration" not in draws.stored:
            raise InputError("The trace lacks concentration; keep that variable when sampling.")
        trusted = draws.source_prevalence.mean(axis=0)
        evidence = replace(self._evidence, calibration=None, trusted=trusted, aucs=None, joint=True)
        return replace(
            self.fit_, evidence=evidence, checks=evidence.form.joint_checks(draws.prevalence, moments)
        )


def _read_range(given: Any) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in given)
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 < low < high < np.inf:
        raise InputError(f"concentration={given!r} must be a range above 0 for a + b, such as (2, 20).")
    return low, high

"""Bayesian label shift: target prevalence, corrected probabilities and risk, with credible intervals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from bayesshift.backtesting import backtest as backtest
    from bayesshift.decisions.picking import pick_audits as pick_audits
    from bayesshift.errors import InputError as InputError
    from bayesshift.estimation import estimate as estimate
    from bayesshift.estimation import fit as fit
    from bayesshift.estimator import ShiftClassifier as ShiftClassifier
    from bayesshift.formulas.beta import BetaFamily as BetaFamily
    from bayesshift.formulas.correction import correct as correct
    from bayesshift.formulas.costs import Costs as Costs
    from bayesshift.formulas.em import em as em
    from bayesshift.models.beta import BetaModel as BetaModel
    from bayesshift.models.classifier import ClassifierModel as ClassifierModel
    from bayesshift.models.confusion import ConfusionModel as ConfusionModel
    from bayesshift.models.counts import true_prevalence as true_prevalence
    from bayesshift.models.from_audit import from_audit as from_audit
    from bayesshift.models.gaussian import GaussianModel as GaussianModel
    from bayesshift.models.latent import LatentClassModel as LatentClassModel
    from bayesshift.models.score import ScoreModel as ScoreModel
    from bayesshift.posterior.core import Posterior as Posterior
    from bayesshift.problem.prior import Prior as Prior
    from bayesshift.sampling.routes import sample as sample
    from bayesshift.saving.loading import load as load

# Names load on first use, so that `bayesshift --help` imports no numerical library.
_HOMES = {
    "BetaFamily": "formulas.beta",
    "BetaModel": "models.beta",
    "ClassifierModel": "models.classifier",
    "ConfusionModel": "models.confusion",
    "Costs": "formulas.costs",
    "GaussianModel": "models.gaussian",
    "InputError": "errors",
    "LatentClassModel": "models.latent",
    "Posterior": "posterior.core",
    "Prior": "problem.prior",
    "ScoreModel": "models.score",
    "ShiftClassifier": "estimator",
    "backtest": "backtesting",
    "correct": "formulas.correction",
    "em": "formulas.em",
    "estimate": "estimation",
    "fit": "estimation",
    "from_audit": "models.from_audit",
    "pick_audits": "decisions.picking",
    "load": "saving.loading",
    "sample": "sampling.routes",
    "true_prevalence": "models.counts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesshift' has no attribute {name!r}")
    return getattr(import_module(f"bayesshift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

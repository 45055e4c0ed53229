"""Opening saved posteriors and models."""

from pathlib import Path

import bayesshift.evidence.portable  # noqa: F401  (registers the records of a saved classifier)
from bayesshift.models.base import Model
from bayesshift.models.beta import BetaModel
from bayesshift.models.classifier import ClassifierModel
from bayesshift.models.confusion import ConfusionModel
from bayesshift.models.gaussian import GaussianModel
from bayesshift.models.score import ScoreModel
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.inputs import Inputs
from bayesshift.saving.archive import read_archive

MODELS = {
    cls.__name__: cls for cls in (BetaModel, ClassifierModel, ConfusionModel, GaussianModel, ScoreModel)
}


def load(path: str | Path) -> Posterior | Model:
    """Open a file that `save` wrote. It holds only plain data, so nothing in it is run."""
    saved = read_archive(path)
    if saved["kind"] == "Posterior":
        inputs = Inputs.restored(saved.get("inputs"), saved["state"]["problem"].source, [])
        return Posterior(**saved["state"], inputs=inputs)
    model = MODELS[saved["kind"]](**saved["settings"])
    model.fit_ = saved["fit"]
    model._inputs = Inputs.restored(
        saved.get("inputs"), model.fit_.source, [Path(path).expanduser().absolute()]
    )
    return model

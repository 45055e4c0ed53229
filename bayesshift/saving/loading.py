"""Opening saved posteriors and models."""

from dataclasses import fields, replace
from pathlib import Path
from typing import get_type_hints

from bayesshift.evidence import latent  # noqa: F401  (a kind of evidence that no fitted model has)
from bayesshift.evidence.fit import Fit
from bayesshift.inference.class_means import redrawn
from bayesshift.io.records import from_tree
from bayesshift.models.base import Model
from bayesshift.models.beta import BetaModel
from bayesshift.models.classifier import ClassifierModel
from bayesshift.models.confusion import ConfusionModel
from bayesshift.models.gaussian import GaussianModel
from bayesshift.models.score import ScoreModel
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.inputs import Inputs
from bayesshift.problem.prior import Prior
from bayesshift.saving.archive import read_archive

MODELS = {cls.kind: cls for cls in (BetaModel, ClassifierModel, ConfusionModel, GaussianModel, ScoreModel)}
PARTS = get_type_hints(Fit) | {f.name: f.type for f in fields(Posterior) if f.name != "inputs"}


def load(path: str | Path) -> Posterior | Model:
    """Open a file that `save` wrote. It holds only plain data, so nothing in it is run."""
    saved = read_archive(path, PARTS)
    kind, inputs = saved.pop("kind"), saved.pop("inputs")
    if kind == "posterior":
        if not (draws := saved["draws"]).evidence_mean.size:
            saved["draws"] = replace(draws, evidence_mean=redrawn(saved["problem"], draws))
        return Posterior(**saved, inputs=Inputs.restored(**inputs))
    settings = saved.pop("settings")
    model = MODELS[kind](**settings | {"prior": from_tree(settings["prior"], Prior)})._keep(Fit(**saved))
    model._inputs = Inputs.restored(**inputs, paths=(Path(path).expanduser().absolute(),))
    return model

"""Files of versions 1 and 1.1, converted to the plain trees of today's format.

They hold a NumPy archive: a JSON description, in which each record has the name of its class, and its arrays.
"""

import io
import json
from typing import Any

import numpy as np

KINDS = {
    "BetaEvidence": "beta",
    "ClassifierEvidence": "classifier",
    "ExactGaussians": "exact_gaussian",
    "FittedGaussians": "gaussian",
    "ResultEvidence": "results",
    "ScoreEvidence": "scores",
}


def converted(state: bytes) -> dict[str, Any]:
    packed = np.load(io.BytesIO(state), allow_pickle=False)
    manifest, *arrays = (packed[f"arr_{i}"] for i in range(len(packed)))
    saved = _tree(json.loads(manifest.tobytes()), arrays)
    saved |= saved.pop("state" if saved["kind"] == "Posterior" else "fit")
    saved["kind"] = saved["kind"].removesuffix("Model").lower()
    if inputs := saved.get("inputs"):
        inputs |= {"outlined": (*inputs["outlines"],), "outlines": np.array([*inputs["outlines"].values()])}
    else:  # version 1 says nothing of the source's columns, unless there was no source
        source = saved.get("problem", saved)["source"]
        saved["inputs"] = {
            "columns": None if source["known_prevalence"] is None else (),
            "length": len(source["log_ratio"]),
        }
    return saved


def _today(record: str, old: dict[str, Any]) -> dict[str, Any]:
    """Today's fields, from those of the class that was called `record`. Its parts are converted already."""
    match record:
        case "ResultCounts":  # its audits are the target's too
            del old["audits"]
        case "Discriminant":
            return old.pop("gaussians") | old
        case "ScoreEvidence":
            return old.pop("source") | old
        case "BetaEvidence":
            return old.pop("source") | {"family": old.pop("posterior")} | old
        case "Tally":
            return {f"score_{name}": np.asarray(sums) for name, sums in old.items()}
        case "FamilyPosterior":
            prior = np.array([old.pop("log_centre"), old.pop("log_sd")])
            return old.pop("tally") | old | {"concentration_prior": prior}
        case "ClassifierEvidence":
            return old.pop("ensemble") | old
        case "Ensemble":
            for i, fold in enumerate(old["folds"]):
                fold["gaussians"] = tuple(partner["folds"][i] for partner in old["partners"])
                fold["units"] = old["partners"][0]["units"] if old["partners"] else None
            return {"folds": old["folds"], "blend": old["weights"]}
        case "PortableForest":
            return {"weights": old.pop("shares"), "intercepts": None} | old
        case "PortableBoosting":
            return {"weights": old.pop("steps"), "intercepts": old.pop("baseline")} | old
        case "PortableLogistic":
            return {"n_features": old["slopes"].shape[1], "weights": old.pop("slopes")} | old
        case "PortableScaled":
            scaler, inner = np.stack([old["centre"], old["scale"]]), old["classifier"]
            return inner | {"scalers": (scaler, *inner.get("scalers", ()))}
    return old


def _tree(node: Any, arrays: list[np.ndarray]) -> Any:
    match node:
        case list():
            return tuple(_tree(item, arrays) for item in node)
        case {"text": text}:
            return np.array(text)
        case {"array": index}:
            return arrays[index]
        case {"items": items}:
            return dict(_tree(items, arrays))
        case {"record": record, "fields": values}:
            today = _today(record, {name: _tree(item, arrays) for name, item in values.items()})
            return today | {"kind": KINDS[record]} if record in KINDS else today
    return node

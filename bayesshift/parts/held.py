"""A model's numbers are `pm.Data`, so that one graph serves every problem of the same structure."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesshift.sampling.backend import pm, pt

# The first axis of these may change its length from one problem to the next.
GROWS = "history_", "stratum_", "cell_"


class Held(dict):
    """Makes each array a ``pm.Data`` of fixed shape in the model in context, when it is first used."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.data, self.model = data, pm.modelcontext(None)

    def __contains__(self, name: object) -> bool:
        return name in self.data

    def __missing__(self, name: str) -> Any:
        assert pm.modelcontext(None) is self.model, f"{name} is first used after its model was built"
        value = np.asarray(self.data[name], float)
        self[name] = pt.specify_shape(pm.Data(name, value), fixed_shape(name, value))
        return self[name]


def fixed_shape(name: str, value: Any) -> tuple[int | None, ...]:
    return (None, *np.shape(value)[1:]) if name.startswith(GROWS) else np.shape(value)


def open_model(coords: Mapping[str, Any]) -> Any:
    """The model in context, so that two may stand side by side under their own names; or else a new one."""
    model = pm.Model.get_context(error_if_none=False) or pm.Model()
    model.add_coords(coords)
    return model

"""A judge may give no verdict. That is evidence like any other, while it is about as common as it was."""

import numpy as np
import pandas as pd

from bayesshift.errors import InputError
from bayesshift.io.names import listing
from bayesshift.io.tables import Table


def refuse_blanks(
    table: Table, chunk: pd.DataFrame, columns: list, blank: np.ndarray, usual: float | None, labels: float
) -> None:
    """Stop if `blank` rows (n,) far outrun the `usual` number in the source's `labels`; with None, at any."""
    if usual is not None and blank.sum() <= (3 * usual + 3) / max(labels, 30) * len(blank) + 3 * (usual > 0):
        return
    if blank.any():
        rarer = "" if usual is None else f", as in {blank.mean():.0%} of rows, far more than in the source"
        raise InputError(
            f"{table.place(chunk.index[blank.argmax()])}, column {listing(columns, 3)}: the verdict is "
            f"blank{rarer}. Fill those in, or remove the rows."
        )

"""An answer's tables as JSON. `cli.answer` says what an answer holds."""

import json
import math
from typing import Any

import pandas as pd

from bayesshift.checks.check import Check

_KEYS = {"source labels": "source_labels", "target rows": "target_rows"}


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Names become text, and what is not finite becomes null, since JSON has no NaN."""
    if isinstance(value, pd.DataFrame) and value.index.nlevels == 2:
        if "rows" in value:
            return _plain(_by_stratum(value))
        return _plain({name: own.droplevel(0) for name, own in value.groupby(level=0, sort=False)})
    if isinstance(value, pd.DataFrame):
        return _plain(value.rename(columns=_KEYS).to_dict("index"))
    if isinstance(value, dict | pd.Series | Check):
        return {
            str(key): _plain(v) for key, v in (vars(value) if isinstance(value, Check) else value).items()
        }
    if isinstance(value, list):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _by_stratum(table: pd.DataFrame) -> dict[Any, Any]:
    strata: dict[Any, Any] = {}
    for (name, label), row in table.to_dict("index").items():
        facts = {"rows": round(row.pop("rows")), "labelled": row.pop("labelled"), "prevalence": {}}
        strata.setdefault(name, facts)["prevalence"][label] = row
    return strata

"""The sums that stand for the target's rows, one row of sums a stratum. Sums of parts add up."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesshift.errors import MAX_STRATA, InputError
from bayesshift.io.names import label_key, listing, stratum_keys
from bayesshift.io.tables import Table
from bayesshift.problem.calendar import as_days
from bayesshift.problem.moments import Statistic
from bayesshift.problem.probe import Probe
from bayesshift.problem.source import Source
from bayesshift.problem.target import Batch, read_strata, too_many_strata

type Parts = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sums:
    """Each part has one row for each of T strata."""

    names: np.ndarray
    parts: Parts

    @classmethod
    def of(cls, batch: Batch, statistic: Statistic, probe: Probe, source: Source) -> "Sums":
        h, further = statistic(batch.log_ratio), probe(batch.log_ratio, batch.features)
        called = (batch.calls(source) == np.arange(len(source.classes))[:, None]).astype(float).T
        powers = np.vstack([np.ones(len(h)), np.einsum("nd,nd->n", h, h), h.T]).T
        several = len(batch) and (batch.stratum != batch.stratum[0]).any()
        codes, names = pd.factorize(batch.stratum if several else batch.stratum[:1])

        def total(weight: np.ndarray, values: np.ndarray) -> np.ndarray:
            if len(names) == 1:
                return (weight @ values)[None]
            return csr_array((weight, (codes, np.arange(len(h)))), shape=(len(names), len(h))) @ values

        parts = {"rows": total(batch.rows, powers[:, :1]), "h": total(batch.weight, powers)}
        parts |= {"square": total(batch.square, powers), "probe": total(batch.weight, further)}
        parts["p"] = total(batch.weight, source.probabilities(batch.log_ratio))
        return cls(np.asarray(names), parts | {"called": total(batch.weight, called)})

    @classmethod
    def merge(cls, many: Iterable["Sums"]) -> "Sums":
        """Add up sums. Names that differ only in case, spacing or a trailing ".0" are one stratum."""
        result = None
        for sums in many:
            if result is not None and not len(sums.names):
                continue
            if (result is None or not len(result.names)) and len(sums.names) <= 1:
                result = sums
                continue
            both = [sums] if result is None or not len(result.names) else [result, sums]
            names = np.concatenate([part.names for part in both])
            codes, _ = pd.factorize(stratum_keys(names))
            if codes.max() >= MAX_STRATA:
                raise too_many_strata()
            adder = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
            parts = {key: adder @ np.vstack([part.parts[key] for part in both]) for key in sums.parts}
            result = cls(names[np.unique(codes, return_index=True)[1]], parts)
        assert result is not None
        return result

    def aligned(self, names: np.ndarray) -> "Sums":
        """Rows in the order of `names`, with zeros for those that are absent."""
        place = stratum_codes(names, self.names)
        padded = {key: np.vstack([part, np.zeros(part.shape[1])]) for key, part in self.parts.items()}
        return Sums(names, {key: part[place] for key, part in padded.items()})

    def pooled(self) -> "Sums":
        return Sums(np.zeros(1), {key: part.sum(0, keepdims=True) for key, part in self.parts.items()})

    @property
    def rows(self) -> np.ndarray:
        return self.parts["rows"][:, 0].round().astype(int)

    @property
    def weight(self) -> np.ndarray:
        return self.parts["h"][:, 0]

    def mean(self, key: str) -> np.ndarray:
        mean = self.parts[key] / np.maximum(self.weight, 1e-300)[:, None]
        return mean[:, 2:] if key == "h" else mean

    @property
    def size(self) -> np.ndarray:
        """Effective rows: Kish's, or fewer where the heavy weights fall on unusual rows."""
        mean, (plain, square) = self.mean("h"), (self.parts[key] for key in ("h", "square"))
        length = (mean**2).sum(1)
        spread = plain[:, 1] / np.maximum(self.weight, 1e-300) - length
        heavy = square[:, 1] - 2 * (mean * square[:, 2:]).sum(1) + length * square[:, 0]
        heavy = heavy / np.maximum(square[:, 0], 1e-300)
        effect = np.maximum((heavy + 1e-6) / (spread + 1e-6), 1)
        return self.weight**2 / np.maximum(square[:, 0], 1e-300) / effect


def group_codes(values: np.ndarray) -> np.ndarray:
    """0 .. G-1, in order of appearance."""
    codes, names = pd.factorize(values)
    return pd.factorize(stratum_keys(names))[0][codes]


def stratum_codes(values: np.ndarray, names: np.ndarray) -> np.ndarray:
    """The position of each value among `names`, or -1."""
    codes, distinct = pd.factorize(values)
    return pd.Index(stratum_keys(names)).get_indexer(stratum_keys(distinct))[codes]


def in_order(names: np.ndarray, ordered: bool | Sequence[Any]) -> np.ndarray:
    """Strata as they are reported: in the order given, or sorted with numbers read as numbers."""
    if not isinstance(ordered, bool):
        place = stratum_codes(names, pd.unique(np.asarray(list(ordered), dtype=object)))
        if (place < 0).any():
            raise InputError(
                f"ordered= lacks {listing(names[place < 0])}; list every period, earliest first."
            )
        return names[place.argsort()]
    values = pd.to_numeric(pd.Series(names), errors="coerce")
    if values.notna().all():
        steps = np.diff(np.sort(values))
        if (
            ordered
            and (values.min(), values.max()) in ((1, 12), (1, 52), (1, 53))
            and (steps > 1).sum() == 1
            and steps.max() > 3
        ):
            raise InputError(
                f"The periods {listing(np.sort(names))} may run over the end of a year; list them in "
                "ordered=, earliest first."
            )
        return names[values.to_numpy().argsort()]
    if ordered and (days := as_days(names)) is not None:
        return names[days.argsort()]
    pieces = [re.split(r"(\d+)", label_key(name)) for name in names]
    # "week 3" and "2024-W03" sort into time order; "March" and a doubtful "01/02/2024" do not.
    if ordered and not all(
        p[::2] == pieces[0][::2] and (len(p) == 3 or len(p) > 3 == len(p[1]) - 1) for p in pieces
    ):
        raise InputError(
            f"The order of the periods {listing(names, 4)} is not plain; write them as numbers or as dates "
            "with the year first, or list them in ordered=."
        )
    keys = [[piece.zfill(30) if piece.isdigit() else piece for piece in p] for p in pieces]
    return names[sorted(range(len(names)), key=keys.__getitem__)]


def read_periods(table: Table, frame: pd.DataFrame, column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The periods' names, earliest first, and each row's position among them."""
    values, kind = read_strata(table, frame, column), frame[column].dtype
    names = pd.unique(values)
    names = names[np.unique(group_codes(names), return_index=True)[1]]
    try:
        own = isinstance(kind, pd.CategoricalDtype) and kind.ordered
        names = in_order(names, kind.categories.tolist() if own else True)
    except InputError:
        raise InputError(
            f"The order of the periods {listing(names, 4)} is not plain; write them as numbers that "
            "only grow, or as dates with the year first."
        ) from None
    return np.array(names.tolist()), stratum_codes(values, names)

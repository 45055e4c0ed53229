"""Credible intervals, as ArviZ computes and names them."""

import numpy as np
import pandas as pd

from bayesshift.errors import InputError

CI_PROB = 0.95


def check_interval(ci_prob: float, ci_kind: str = "eti") -> None:
    if not (isinstance(ci_prob, float | np.floating) and 0 < ci_prob < 1):
        raise InputError(f"ci_prob={ci_prob!r} must lie between 0 and 1, such as 0.95.")
    if ci_kind not in ("eti", "hdi"):
        raise InputError(f"ci_kind={ci_kind!r} is unknown; choose 'eti' (equal tails) or 'hdi' (shortest).")


def interval(draws: np.ndarray, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> np.ndarray:
    """The ends (..., 2) of an interval over the first axis of `draws`."""
    from arviz_stats.base import array_stats

    check_interval(ci_prob, ci_kind)
    if len(draws) == 1:
        return np.stack([draws[0], draws[0]], -1)
    return getattr(array_stats, ci_kind)(np.moveaxis(draws, 0, -1), ci_prob)


def band(draws: np.ndarray, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
    """The mean, lower and upper end of each column of draws (S, F)."""
    lower, upper = interval(draws, ci_prob, ci_kind).T
    return pd.DataFrame({"mean": draws.mean(0), "lower": lower, "upper": upper})


def row_interval(p: np.ndarray, ci_prob: float, ci_kind: str) -> np.ndarray:
    """`interval` for probabilities (s, n, K). Sorting rows outright is four times as quick as ArviZ's way."""
    if p.shape[2] == 2:
        ends = row_interval(p[..., 1:], ci_prob, ci_kind)
        return np.concatenate([1 - ends[..., ::-1], ends], 1)
    if ci_kind != "eti":
        return interval(p, ci_prob, ci_kind)
    ordered = np.moveaxis(p, 0, -1).copy()
    ordered.sort()
    place, weight = tail_places(len(p), ci_prob)
    below, above = ordered[..., place[:, 0]], ordered[..., place[:, 1]]
    return below + weight[:, 1] * (above - below)


def tail_places(n: int, ci_prob: float) -> tuple[np.ndarray, np.ndarray]:
    """For each end of an equal-tailed interval, its two neighbours among n sorted draws and their weights."""
    place = (n - 1) * (1 + np.array([[-ci_prob], [ci_prob]])) / 2
    return np.hstack([np.floor(place), np.ceil(place)]).astype(int), np.hstack([1 - place % 1, place % 1])


def share_interval(draws: np.ndarray, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> np.ndarray:
    """The same for a proportion, but reaching 0 or 1 whenever the shortest interval does.

    Equal tails can never hold a true prevalence of 0, however plainly the data show it.
    """
    ends = interval(draws, ci_prob, ci_kind)
    ordered = np.sort(np.moveaxis(draws, 0, -1))
    inside = int(ci_prob * len(draws))
    # The shortest of many noisy widths is a little too short, hence the margin.
    shortest = 1.02 * (ordered[..., inside:] - ordered[..., : len(draws) - inside]).min(-1)
    ends[..., 0] = np.where(ordered[..., inside] <= shortest, 0, ends[..., 0])
    ends[..., 1] = np.where(1 - ordered[..., -inside - 1] <= shortest, 1, ends[..., 1])
    return ends

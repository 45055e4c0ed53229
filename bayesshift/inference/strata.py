"""The arrays of `parts.strata`, and each stratum's prevalence given the model's draws.

A stratum's *apparent* share is the one that its scores imply if the classes are as the source has them. Each
draw of the whole target's class means then corrects all strata alike.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesshift.errors import InputError
from bayesshift.inference import regression
from bayesshift.problem.draws import Draws, Variable
from bayesshift.problem.problem import Problem

MOST_CELLS = 200_000_000  # strata times classes times draws
BLOCK_CELLS = 2_000_000
MOST_WAVES, MOST_TERMS = 10, 30  # of the trend: for a class, and for all
TREND = 0.3  # the scale of its longest wave, over √(π (1 − π)); the j-th has a j-th of that


@dataclass(frozen=True)
class Apparent:
    share: np.ndarray  # (T, K): these may leave the simplex
    weight: np.ndarray  # (T,): each stratum's part in the whole target's mean
    solver: np.ndarray  # (D, K): from h to shares
    variance: np.ndarray  # (K, K): of one row's apparent shares, in each class

    @classmethod
    def of(cls, problem: Problem) -> "Apparent":
        strata, classes, k = problem.strata, problem.classes, problem.n_classes
        assert strata is not None
        gaps = classes.mean - classes.mean.mean(0)
        solver = np.linalg.pinv(gaps, rcond=1e-6)
        blind = np.maximum(1 - 1 / k - np.einsum("kd,dk->k", gaps, solver), 0)  # classes that look the same
        variance = np.einsum("dj,kde,ej->kj", solver, classes.covariance, solver, optimize=True)
        share = 1 / k + (strata.target.mean - classes.mean.mean(0)) @ solver
        weight = strata.population if strata.weight is None else strata.weight
        return cls(share, weight, solver, np.minimum(variance + 1e3 * blind, 1e6))

    @property
    def own(self) -> slice:
        """The first of two classes says nothing more."""
        return slice(int(len(self.variance) == 2), None)

    @property
    def pooled(self) -> np.ndarray:
        return np.clip(self.weight @ self.share, 0.01, 0.99)

    def as_test(self) -> tuple[np.ndarray, np.ndarray]:
        """For each class (A,), the false alarms and the gain of a yes-or-no test that is just as noisy."""
        others = self.pooled[:, None] * (1 - np.eye(len(self.variance)))
        absent, present = (others * self.variance).sum(0) / others.sum(0), self.variance.diagonal()
        half = (1 + absent - present) / 2
        above = np.sqrt(half**2 + present) - half
        below = above + absent - present
        return (below / (1 + below + above))[self.own], 1 / (1 + below + above)[self.own]


def arrays(problem: Problem) -> dict[str, Any]:
    strata, seen = problem.strata, Apparent.of(problem)
    assert strata is not None
    (alarms, gain), size, count = seen.as_test(), strata.target.size[:, None], len(strata.names)
    # What shared clusters add to every stratum alike is the whole target's error, and cancels between them.
    shared = 0 * gain if strata.shared is None or problem.audited else strata.shared[:, seen.own]
    size = size / (1 - shared)
    rate = np.clip(alarms + gain * seen.share[:, seen.own], 0, 1)
    level, pooled = ((size * rate).sum(0) + 0.5) / (size.sum(0) + 1), seen.pooled[seen.own]
    unit = gain**2 / (level * (1 - level))
    middle = alarms + gain / min(problem.n_classes, 3)  # with the variance of a uniform prevalence about it
    data = {
        "stratum_counts": size[..., None] * np.stack([1 - rate, rate], -1),
        "level_centre": logit(level),
        "spread_unit": np.minimum(unit * pooled * (1 - pooled), 4),
        "unlike_prior": np.column_stack([1 - middle, middle])
        * (12 * middle * (1 - middle) / gain**2 - 1).clip(2)[:, None],
    }
    if strata.crossed:
        data["cell_values"], data["column_values"] = regression.design(strata.names)
        data["effect_scale"] = np.clip(gain * pooled * (1 - pooled) / (level * (1 - level)), 0.1, 1)
    if waves := strata.ordered * min(count // 3, MOST_WAVES, max(MOST_TERMS // len(gain), 1)):
        wave = np.arange(1, waves + 1)
        data["stratum_basis"] = np.cos(np.pi * np.outer(np.arange(count) + 0.5, wave) / count)
        scale = np.minimum(gain * np.sqrt(pooled * (1 - pooled)) / (level * (1 - level)), 4)
        data["trend_scale"] = TREND * np.outer(1 / wave, scale)
    return data


def starts(data: dict[str, np.ndarray], n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Rough draws by weighted least squares. They only save the sampler time."""
    if "column_values" in data:
        return regression.starts(data, n, rng)
    counts, level = data["stratum_counts"], expit(data["level_centre"])
    size, unit = counts.sum(2) + 1e-6, level * (1 - level)
    odds = (counts[..., 1] / size - level) / unit
    basis = np.column_stack([np.ones(len(size)), *data.get("stratum_basis", np.ones((len(size), 0))).T])
    scales = np.vstack([np.full(len(level), 1.5), *data.get("trend_scale", ())])
    residual = (odds - basis @ np.linalg.lstsq(basis, odds)[0]) ** 2 * len(size) / (len(size) - len(scales))
    excess = np.median((2 * residual * unit - 1 / size) / data["spread_unit"])
    floor = np.median(1 / size / data["spread_unit"]) / np.sqrt(len(size))
    spread = min(np.sqrt(max(excess, 0) + floor), 0.5)
    terms = np.empty((n, *scales.shape))
    for a, weight in enumerate((unit / (1 / size + spread**2 * data["spread_unit"])).T):
        covariance = np.linalg.inv(basis.T * weight @ basis + np.diag(scales[:, a] ** -2))
        centre = covariance @ (basis.T @ (weight * odds[:, a]))
        terms[..., a] = rng.multivariate_normal(
            centre, 2 * covariance, n, method="eigh", check_valid="ignore"
        )
    found = {
        "stratum_spread": spread * rng.lognormal(0, 0.7, n),
        "stratum_level": data["level_centre"] + terms[:, 0],
    }
    return found | ({"stratum_trend": terms[:, 1:]} if len(scales) > 1 else {})


def check_cells(count: int, classes: int, draws: int) -> None:
    if count * classes * draws > MOST_CELLS:
        raise InputError(f"Strata × classes × draws is over {MOST_CELLS:,}; ask for fewer draws or strata.")


def by_stratum(
    problem: Problem, whole: Draws, drawn: dict[str, np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The prevalence and the batch's share (S, T, K), leaving any labels aside."""
    strata, seen, data = problem.strata, Apparent.of(problem), arrays(problem)
    assert strata is not None and whole.batch is not None
    (alarms, gain), counts, own = seen.as_test(), data["stratum_counts"], seen.own
    size, k = np.maximum(strata.target.size, 1e-6)[:, None], problem.n_classes
    # Each class's apparent shares in each draw. A ridge keeps the inverse tame where they may look alike.
    looks = 1 / k + (whole.evidence_mean - problem.classes.mean.mean(0)) @ seen.solver
    ridge = looks.var(0).sum() / (k - 1) + 1e-9
    both = np.empty((2, len(whole), len(size), k))
    for start in range(0, len(whole), step := max(BLOCK_CELLS // both[0, 0].size, 200)):
        block = np.arange(start, min(start + step, len(whole)))
        again = block % len(drawn["stratum_level"])
        if strata.crossed:
            level = regression.levels(drawn, again, data["cell_values"])
            alpha = drawn["cell_worth"][again, None, :, None] * np.stack([1 - level, level], -1) + counts
        else:
            level, worth, unlike = (
                drawn[f"stratum_{name}"][again] for name in ("expected", "worth", "unlike")
            )
            alike = worth[:, None, :, None] * np.stack([1 - level, level], -1)
            alpha = (
                np.where((rng.random(unlike.shape) < unlike)[..., None], data["unlike_prior"], alike) + counts
            )
        rate = rng.beta(alpha[..., 1] + 1e-9, alpha[..., 0] + 1e-9)
        unsure = (rate * (1 - rate) / (alpha[..., 0] + alpha[..., 1] + 1)).mean(0) / gain**2
        share, look, centre = (
            _all_classes((rate - alarms) / gain),
            looks[block],
            whole.prevalence[block, None],
        )
        inverse = (1 + ridge) * look.mT @ np.linalg.inv(look @ look.mT + ridge * np.eye(k))
        share, raw = (centre + (x - centre @ look) @ inverse for x in (share, seen.share))

        inside = np.clip(share, 0, 1)
        scale = _own_drift(strata.drift, len(block), rng)
        scale = np.maximum(scale, drawn["stratum_drift"][block, None]) if "stratum_drift" in drawn else scale
        drift = scale[..., None] ** 2 * (inside**2 @ seen.variance)
        share += _noise(drift, rng)
        # Between strata the classes are counted once more than within them, so the total errs that much less.
        kept = np.sqrt(
            np.minimum(seen.weight @ (inside * (1 - inside)) / (centre * (1 - centre) + 1e-12)[:, 0], 1)
        )
        total = whole.batch[block] + kept * (centre[:, 0] - whole.batch[block])
        total = np.clip(seen.weight @ share, 0, 1) if problem.audited else total
        unsure = unsure + drift.mean(0)[:, own] + 1e-18
        # Each gives way by its covariance with the total, which a regression spreads to unsampled cells.
        give = (rate * (1 - rate)).mean(0) + 1e-18 if strata.crossed else seen.weight[:, None] * unsure
        share = both[0, block] = _simplex(_adding_up(share[..., own], give, seen.weight, total[:, own]))

        between, within = share * (1 - share) / size, share @ seen.variance / size + drift
        trust = between / (between + within + 1e-300)
        batch = share + trust * (raw - share) + _noise(between * (1 - trust), rng)
        both[1, block] = np.where(strata.rows[:, None] > 0, _simplex(np.clip(batch[..., own], 0, 1)), share)
    return both[0], both[1]


def with_strata(problem: Problem, whole: Draws, prevalence: np.ndarray, batch: np.ndarray) -> Draws:
    """`prevalence` and `batch` become the strata's totals."""
    strata = problem.strata
    assert strata is not None
    dims, coords = ("stratum", "class"), {"stratum": strata.names}
    stored = {
        "stratum_prevalence": Variable(prevalence, dims, coords),
        "stratum_batch_prevalence": Variable(batch, dims, coords),
    }
    rows = strata.rows / strata.rows.sum() if strata.weight is None else strata.weight
    return replace(
        whole, prevalence=strata.population @ prevalence, batch=rows @ batch, stored=whole.stored | stored
    )


def _own_drift(drift: Any, n: int, rng: np.random.Generator) -> np.ndarray:
    """Draws (n, T) of each stratum's scale."""
    if len(drift.scales) == 1:
        return np.full((n, len(drift.weights)), drift.scales[0])
    return np.column_stack([rng.choice(drift.scales, n, p=own / own.sum()) for own in drift.weights])


def _all_classes(share: np.ndarray) -> np.ndarray:
    """Shares (S, T, K) that sum to 1, from draws (S, T, A) of each by itself, whose spread they keep."""
    if share.shape[2] == 1:
        return np.concatenate([1 - share, share], 2)
    mean, part = share.mean(0), share.var(0) + 1e-300
    part /= part.sum(1, keepdims=True)
    share = mean + (share - mean) / np.sqrt(np.maximum(1 - part, 0.5))
    return share + part * (1 - share.sum(2, keepdims=True))


def _noise(variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Errors (S, T, K) that sum to 0, with about this variance."""
    if variance.shape[2] == 2:
        return np.sqrt(variance) * rng.standard_normal((*variance.shape[:2], 1)) * [-1, 1]
    part = variance / (variance.sum(2, keepdims=True) + 1e-300)
    errors = np.sqrt(variance / np.maximum(1 - part, 0.5)) * rng.standard_normal(variance.shape)
    return errors - part * errors.sum(2, keepdims=True)


def _adding_up(share: np.ndarray, give: np.ndarray, weight: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Shares (S, T, A) from 0 to 1, given that their weighted mean is `total` (S, A)."""
    for _ in range(6):
        free = (share > 0) & (share < 1)
        reach = np.maximum(weight @ (give * free), 0.3 * (weight @ give))
        share = share + give * ((total - weight @ np.clip(share, 0, 1)) / reach)[:, None]
    return np.clip(share, 0, 1)


def _simplex(share: np.ndarray) -> np.ndarray:
    share = (np.concatenate([1 - share, share], 2) if share.shape[2] == 1 else share) + 1e-12
    return share / share.sum(2, keepdims=True)

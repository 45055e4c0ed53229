"""The arrays of `parts.pools` and of `parts.studies`, and what follows from their draws."""

import numpy as np
from scipy.special import expit, logsumexp, ndtr

from bayesshift.evidence.rates import Rate
from bayesshift.inference import direct
from bayesshift.inference.arrays import STARTS, Arrays
from bayesshift.problem.belief import KNOTS, Belief
from bayesshift.problem.draws import RATES, Draws, Variable
from bayesshift.problem.prior import Prior
from bayesshift.problem.problem import Problem

STUDY_DRAWS = 12_000


def new_site(studies: np.ndarray, study_sd: float) -> Belief:
    """A rate at one more site, given the wrong and right results (J, 2) at others.

    The studies reach a survey only through this, so as its prior it gives the joint model's posterior.
    """
    rng, data = np.random.default_rng(0), {"cell_studies": studies, "study_sd": np.array(study_sd)}
    pooled = np.log((studies[:, 1].sum() + 1) / (studies[:, 0].sum() + 1))
    starts = {"study_mean": rng.normal(pooled, 1, STARTS), "study_spread": study_sd * rng.rayleigh(1, STARTS)}
    drawn = direct.sample(data, starts, STUDY_DRAWS, rng)[0]
    mean, sd = drawn["study_mean"], np.maximum(drawn["study_spread"], 0.05 * drawn["study_mean"].std())
    knots = np.quantile(odds := rng.normal(mean, sd), ndtr(np.linspace(-3.3, 3.3, KNOTS)))
    knots = np.union1d(knots.round(6), np.linspace(knots[0] - 2, knots[-1] + 2, KNOTS // 2).round(6))
    heights = logsumexp(-(((knots[:, None] - mean) / sd) ** 2) / 2 - np.log(sd), 1)
    heights = np.maximum(heights - np.log(len(sd) * np.sqrt(2 * np.pi)), -30 - abs(knots - mean.mean()))
    rate = expit(odds)
    alpha = np.array([1 - rate.mean(), rate.mean()]) * (rate.mean() * (1 - rate.mean()) / rate.var() - 1)
    return Belief(alpha, True, np.stack([knots, heights]))


def draw(
    problem: Problem,
    cells: np.ndarray,
    rates: dict[str, list[Rate]],
    prior: Prior,
    n: int,
    rng: np.random.Generator,
) -> tuple[Draws, np.ndarray]:
    """Also each cell's chance (S, C) of a positive. `cells` has stratum, size, negatives and positives."""
    stratum, size, pools = cells[:, 0].astype(int), cells[:, 1], cells[:, 2:]
    member, known = np.eye(stratum.max() + 1)[stratum], problem.audited_target.audit_counts
    data: Arrays = {"cell_stratum": stratum, "cell_size": size, "cell_pools": pools}
    data |= direct.population_arrays(prior, np.arange(2), 1, member.shape[1])
    data |= {"known_counts": known} if known.any() else {}
    starts: Arrays = {}
    rough: list[np.ndarray] = []
    for name, own in rates.items():
        arrays, first, values = direct.rate_arrays(name, own, rng)
        if len(own) == 1 and (belief := own[0].belief):
            values, ends = belief.draw(STARTS, rng)[:, None], np.array(belief.support)
            arrays = {f"{name}_prior": belief.alpha[::-1], f"{name}_table": np.array(belief.table)}
            arrays, first = arrays | {f"{name}_range": ends, f"{name}_support": ends}, {}
        data, starts, rough = data | arrays, starts | first, [*rough, values]
    tested, cases = pools.sum(1) @ member, size * pools.sum(1) @ member
    seen = rng.beta(pools[:, 1] @ member + 0.5, pools[:, 0] @ member + 0.5, (STARTS, len(tested)))
    tainted = np.clip(
        abs(seen - 1 + rough[1]) / np.maximum(rough[0] + rough[1] - 1, 0.01), 1e-9, 1 - 1e-3 * seen
    )
    # Where nearly every pool may hold a case, any higher prevalence fits as well.
    clean = (1 - tainted) ** (tested / cases)
    clean *= np.where((tainted > 0.9) & (cases > tested), rng.random(clean.shape), 1)
    starts |= direct.population_starts(data, np.stack([clean, 1 - clean], -1), rng)
    drawn, found = direct.sample(data, starts, n, rng)

    shares, each = drawn["population_shares"], drawn["own_rates"]
    share = shares[:, stratum, 1].clip(1e-12, 1 - 1e-12)
    tainted = -np.expm1(size * np.log1p(-share))
    joint = np.stack([1 - tainted, tainted], -1)[..., None] * each[:, stratum] + 1e-300
    # The pools that truly hold a case, and then the further cases in them.
    whole = np.ceil(pools)
    held = (rng.binomial(whole.astype(int), joint[:, :, 1] / joint.sum(2)) * pools / whole.clip(1)).sum(2)
    more = rng.binomial(
        np.rint(held * (size - 1)).astype(int), ((size * share / tainted - 1) / (size - 1 + 1e-9)).clip(0, 1)
    )
    batch = (((held + more) @ member + known[:, 1]) / (cases + known.sum(1))).clip(0, 1)
    mass = (problem.strata.population[:, None] if problem.strata else 1) * shares + 1e-300
    stored = {RATES: Variable(np.einsum("stk,stkj->skj", mass / mass.sum(1, keepdims=True), each))}
    if problem.strata and max(map(len, rates.values())) > 1:
        coords = {"stratum": problem.strata.names, "result": np.array(["0", "1"])}
        stored[f"stratum_{RATES}"] = Variable(each, ("stratum", "class", "result"), coords)
    draws = direct.completed(problem, shares, np.stack([1 - batch, batch], -1), stored, found, rng)
    return draws, joint[..., 1].sum(2)

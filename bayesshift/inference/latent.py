"""The arrays of `parts.latent`, and what follows from its draws."""

import numpy as np

from bayesshift.evidence.latent import chances
from bayesshift.evidence.rates import Rate
from bayesshift.inference import direct
from bayesshift.inference.arrays import STARTS, Arrays
from bayesshift.problem.draws import dirichlet
from bayesshift.problem.patterns import Patterns
from bayesshift.problem.prior import Prior

UNSTATED = Rate(2, 1)  # a test's chance of being right, in each of two classes
ROUGH_ROWS = 50


def block(
    seen: Patterns, stated: list[dict[int, Rate]], independent: bool, prior: Prior, rng: np.random.Generator
) -> tuple[Arrays, Arrays]:
    """The arrays, and rough draws. `stated` has, for each of two classes, the rates given by test."""
    flags, (p, m, k), t = seen.flags, seen.flags.shape, len(seen.names)
    data: Arrays = {
        "cell_results": flags.reshape(p, -1),
        "cell_agreed": (flags + (seen.results < 0)[..., None]).all(1),
        "cell_place": seen.stratum * (k + 1) + seen.label % (k + 1),
        "cell_count": seen.count,
    }
    starts: Arrays = {}
    if not independent:
        data["dependence_prior"], starts["dependence"] = np.ones((2, k)), rng.beta(1, 2, (STARTS, k))
    if not independent and not count_stated(stated):  # a stated rate ties what the tests see to the truth
        data["shared_zeros"] = zeros = np.zeros((t, k * (k - 1)))
        starts["shared_error"] = rng.normal(0, 1.2, (STARTS, zeros.shape[1]))
        starts |= {"population_error": rng.normal(0, 0.7, (STARTS, *zeros.shape))} if t > 1 else {}
        if (alpha := prior.concentration("target_prevalence", seen.classes, seen.positive)) is not None:
            data["stated_prior"], prior = alpha, Prior(target_prevalence=1)
    data |= direct.population_arrays(prior, seen.classes, seen.positive, t)

    share = seen.member @ seen.votes
    share *= np.minimum(ROUGH_ROWS / share.sum(1, keepdims=True), 1)
    starts |= direct.population_starts(data, dirichlet(np.tile(share + 1, (STARTS, 1, 1)), rng), rng)
    table = np.einsum("p,pk,pmj->mkj", seen.count, seen.votes, flags)
    table *= ROUGH_ROWS / np.maximum(table.sum(2, keepdims=True), ROUGH_ROWS)
    if k > 2:
        data["test_prior"] = np.tile(np.eye(k) + 2 / k, (m, 1, 1))
        return data, starts | {
            "test_rates": dirichlet(np.tile(table + data["test_prior"], (STARTS, 1, 1, 1)), rng)
        }
    for c, name in enumerate(("first", "second")):
        rough = [stated[c].get(j, Rate(2, 2, table[j, c, c], table[j, c, 1 - c])) for j in range(m)]
        data |= direct.rate_arrays(name, [stated[c].get(j, UNSTATED) for j in range(m)], rng)[0]
        starts |= direct.rate_arrays(name, rough, rng)[1]
    return data, starts


def count_stated(stated: list[dict[int, Rate]]) -> int:
    """Of the rates that were given, those that say something."""
    return sum(rate != Rate() for own in stated for rate in own.values())


def batch_shares(seen: Patterns, drawn: Arrays, rng: np.random.Generator) -> np.ndarray:
    """Each class's share (S, T, K) of each population's own cases."""
    k, whole, parts = len(seen.classes), np.ceil(seen.count), []
    allowed, member = np.vstack([np.eye(k), np.ones(k)])[seen.label], seen.member / whole
    for some in np.array_split(
        np.arange(n := len(drawn["plain_share"])), min(n * len(whole) // 200_000 + 1, n)
    ):
        each = chances(seen.results, drawn["hard_rates"][some], drawn["plain_share"][some])
        joint = (
            np.einsum("spl,splk->spk", each, drawn["seen_and_true"][some][:, seen.stratum]) + 1e-300
        ) * allowed
        parts.append(member @ rng.multinomial(whole.astype(int), joint / joint.sum(2, keepdims=True)))
    return np.concatenate(parts) / seen.member.sum(1)[:, None]

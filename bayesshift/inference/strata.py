"""A prevalence for each stratum. Each chain holds one draw of the class means, which all strata share."""

from dataclasses import fields, replace

import numpy as np

from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence
from bayesshift.inference.likelihood import Likelihood
from bayesshift.inference.pooling import draw_priors
from bayesshift.inference.routes import from_moments, population_and_batch
from bayesshift.inference.walk import Walk, share_prior
from bayesshift.io.progress import track
from bayesshift.problem.draws import Draws, Variable, choose
from bayesshift.problem.moments import ClassMoments, TargetMoments
from bayesshift.problem.problem import Problem, Strata
from bayesshift.sampling.diagnostics import judge

MOST_CELLS = 200_000_000  # strata times classes times draws
CELLS = 800_000  # strata times chains times classes
BLOCK_CELLS = 1_000_000
LEAST_CHAINS = 200


def draw(
    problem: Problem, evidence: Evidence, n: int, rng: np.random.Generator, sampler: str | None = None
) -> Draws:
    """The whole target, exactly if that can be, and then any strata."""
    whole = (sampler is None and evidence.exact(problem, n, rng)) or from_moments(problem, n, rng, sampler)
    return _by_stratum(problem, whole, rng) if problem.strata else whole


def check_cells(count: int, draws: Draws) -> None:
    if count * draws.prevalence.size > MOST_CELLS:
        raise InputError(f"Strata × classes × draws is over {MOST_CELLS:,}; ask for fewer draws or strata.")


def _by_stratum(problem: Problem, whole: Draws, rng: np.random.Generator) -> Draws:
    """Draws for the strata, given those for the `whole` target; `prevalence` becomes their weighted total."""
    strata, n, k = problem.strata, len(whole), problem.n_classes
    assert strata is not None
    count = len(strata.names)
    check_cells(count, whole)
    chains = min(max(CELLS // (count * k), LEAST_CHAINS), n)
    picked, kept = np.linspace(0, n - 1, chains).astype(int), -(-n // chains)
    shared, classes = whole.take(picked), _as_drawn(problem.classes, whole.evidence_mean)
    step = max(BLOCK_CELLS // (max(chains, 50) * k * k), 1)
    blocks = [slice(i, i + step) for i in range(0, count, step)]

    rough = [_rough(classes, strata, block, shared) for block in blocks]
    observed, estimate, variance = map(np.concatenate, zip(*rough, strict=True))
    alpha = draw_priors(
        estimate, variance, np.ones(k) if problem.alpha is None else problem.alpha, strata.ordered, rng
    )

    prevalence, batch = np.empty((2, n, count, k))
    diagnostics = whole.diagnostics
    for block in track(blocks, "Strata", len(blocks)):
        target, likelihood, log_drift = _block(classes, strata, block)
        size, audits = target.size[:, None, None], target.audit_counts[:, None]
        row = (
            choose(np.repeat(log_drift[:, None], chains, 1), rng)
            + np.arange(0, log_drift.size, log_drift.shape[1])[:, None]
        )
        prior = share_prior(alpha[block] + audits, size).reshape(-1, k)
        walk = Walk(likelihood, observed[block].reshape(-1, k - 1), row.ravel(), prior, rng)
        for sweep in range(8 if k == 2 else 30):
            walk.sweep(sweep < 5)
        shares = []
        for _ in range(kept):
            walk.sweep(False)
            shares.append(walk.share.reshape(-1, chains, k))
        both = population_and_batch(np.array(shares), size, audits, alpha[block], rng)
        for result, part in zip((prevalence, batch), both, strict=True):
            result[:, block] = part.transpose(2, 0, 1, 3).reshape(chains * kept, -1, k)[:n]
        ess, r_hat = judge(both[0].transpose(2, 0, 1, 3).reshape(chains, kept, -1))
        diagnostics = replace(diagnostics, ess=min(diagnostics.ess, ess), r_hat=max(diagnostics.r_hat, r_hat))

    draws, dims, coords = (
        whole.take(np.repeat(picked, kept)[:n]),
        ("stratum", "class"),
        {"stratum": strata.names},
    )
    stored = {
        "stratum_prevalence": Variable(prevalence, dims, coords),
        "stratum_batch_prevalence": Variable(batch, dims, coords),
    }
    return replace(
        draws,
        prevalence=strata.population @ prevalence,
        batch=strata.rows / strata.rows.sum() @ batch,
        diagnostics=diagnostics,
        stored=draws.stored | stored,
    )


def _as_drawn(classes: ClassMoments, means: np.ndarray) -> ClassMoments:
    """The class moments that the whole target has left: the draws' mean, and their spread as a size."""
    centre = means.mean(0, dtype=float)
    white = np.einsum("kde,ske->skd", np.linalg.inv(classes.root), means[::4] - centre, optimize=True)
    return replace(
        classes, mean=centre, size=1 / ((white**2).mean((0, 2)) + 1e-18), common=0 * classes.common
    )


def _block(
    classes: ClassMoments, strata: Strata, block: slice
) -> tuple[TargetMoments, Likelihood, np.ndarray]:
    target = TargetMoments(*(getattr(strata.target, f.name)[block] for f in fields(TargetMoments)))
    likelihood = Likelihood.of(classes, target, strata.drift.scales, given_source=True)
    return target, likelihood, np.log(strata.drift.weights[block] + 1e-300) + likelihood.log_audit


def _rough(classes: ClassMoments, strata: Strata, block: slice, shared: Draws) -> tuple[np.ndarray, ...]:
    """h̄ less each chain's error in the class means (T, C, D); least-squares shares; and their variance."""
    target, likelihood, log_drift = _block(classes, strata, block)
    k = len(classes.size)
    weight = np.exp(log_drift - log_drift.max(1, keepdims=True))
    weight /= weight.sum(1, keepdims=True)
    mean, variance, gain = (
        np.einsum("tg,tg...->t...", weight, part.reshape(*weight.shape, *part.shape[1:]))
        for part in (likelihood.mean, likelihood.variance, likelihood.gain)
    )
    overall = shared.prevalence.mean(0)
    size = np.maximum(target.size, 1e-6)[:, None]
    noise = np.tensordot(overall / size + overall**2 * variance, classes.covariance, 1)
    gaps = mean - mean.mean(1, keepdims=True)
    # A wide prior keeps the estimate finite where the evidence is useless.
    solver = np.linalg.solve(noise / 25 + gaps.mT @ gaps, gaps.mT)
    error = 25 * (1 - 1 / k - np.einsum("tkd,tdk->tk", gaps, solver))
    first = overall + np.einsum("td,tdk->tk", target.mean - overall @ mean, solver)
    near = overall + (first - overall) * (0.1 / (0.1 + error))
    near = np.clip(near[:, None] + shared.prevalence - overall, 0, 1) + 1e-12
    near = near / near.sum(2, keepdims=True) * (1 - gain)[:, None]
    moved = np.einsum("tck,ckd->tcd", near, shared.evidence_mean - classes.mean, optimize=True)
    estimate, error = (
        first[:, None] - moved @ solver,
        np.maximum(error, 0) + overall * (1 - overall) / size + 1e-12,
    )
    audits = target.audit_counts / (overall * (1 - overall) + 1e-12)
    precision = 1 / error + target.audit_counts.sum(1, keepdims=True) / (overall * (1 - overall) + 1e-12)
    return (
        target.mean[:, None] - moved,
        (estimate / error[:, None] + audits[:, None]) / precision[:, None],
        1 / precision,
    )

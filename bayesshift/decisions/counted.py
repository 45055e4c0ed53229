"""Class means in a target that has labels: what was counted, plus draws for the other rows."""

from collections.abc import Callable

import numpy as np

from bayesshift.formulas.correction import reweight
from bayesshift.problem.clusters import totals
from bayesshift.problem.draws import REST, Draws
from bayesshift.problem.problem import Problem

WITHIN = 20  # the labels that the scores are worth, in saying which of a cell's rows are of a class


def counted_means(
    problem: Problem, draws: Draws, stratum: int | None = None
) -> tuple[np.ndarray, Callable, np.ndarray]:
    """For the rows of `problem.audits`: the fields of `Rates` but the first. Of one stratum, or of all."""
    audits, k, strata = problem.audits, problem.n_classes, problem.strata
    assert audits is not None
    bands, drawn = audits.rest.shape[1], draws.stored[REST].values.reshape(len(draws), -1, k).astype(float)
    home, sizes, part = audits.strata.repeat(bands), audits.rest_rows.ravel(), np.ones(1)
    if strata:  # each one that has no label is a further cell
        others = ~np.isin(np.arange(len(strata.names)), audits.strata)
        drawn = np.hstack([drawn, draws.stored["stratum_batch_prevalence"].values * others[:, None]])
        home, sizes = np.append(home, np.arange(len(others))), np.append(sizes, strata.target.size)
        part = strata.population if stratum is None else np.eye(len(others))[stratum]
    drawn, cell, mass = (
        drawn * part[home, None],
        audits.row_cell,
        audits.row_mass * part[home[audits.row_cell]],
    )
    known = mass[:, None] * (audits.row_label[:, None] == np.arange(k))
    typical = drawn.mean(0)
    within = reweight(audits.row_log_ratio, typical[cell] + 1e-12) + 1e-12
    within *= (audits.row_mass * (audits.row_label < 0))[:, None]
    within /= totals(within, cell, len(home))[cell] + 1e-300
    shares = known.sum(0) + drawn.sum(1)
    weights = (known + typical[cell] * within + 1e-12 * (mass + 1e-12)[:, None]).T
    weights /= weights.sum(1, keepdims=True)
    # Which of a cell's rows are of the class is unsure too.
    rows = sizes[:, None] * typical / (typical.sum(1, keepdims=True) + 1e-300)
    unsure = (drawn**2).mean(0) * (1 / (rows + 1) + 1 / WITHIN) * (1 - rows / (sizes[:, None] + 1e-300))

    def means(values: Callable) -> np.ndarray:
        found = []
        for j in range(k):
            own, rng = values(j, np.arange(len(cell))), np.random.default_rng([draws.seed, 9, j])
            by_cell = totals(own * within[:, [j]], cell, len(home))
            gaps = (own - by_cell[cell]) * np.sqrt(within[:, j] * unsure[cell, j].clip(0))[:, None]
            noise = rng.standard_normal((len(draws), min(gaps.shape))) @ np.linalg.qr(gaps, "r")
            rest, most = drawn[..., j] @ by_cell + noise, drawn[..., j].sum(1, keepdims=True)
            total = known[:, j] @ own + np.clip(rest, most * own.min(0), most * own.max(0))
            found.append((total + 1e-15 * weights[j] @ own) / (shares[:, [j]] + 1e-15))
        return np.stack(found, 1)

    return weights, means, shares / shares.sum(1, keepdims=True)

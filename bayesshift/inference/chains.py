"""Running many short Markov chains side by side until they agree."""

from collections.abc import Callable

import numpy as np

from bayesshift.sampling.diagnostics import Diagnostics, judge

WARM_UP = 8
ESS_A_CHAIN = 4.0


def chain_count(draws: int, n_classes: int) -> int:
    """Many chains cost little while each step is cheap; otherwise fewer waste less on warming up."""
    return max(min(1_000 if n_classes <= 3 else 250, draws // 4), 1)


def run_chains(
    sweep: Callable[[bool], tuple[np.ndarray, ...]], draws: int, route: str, most_sweeps: int = 600
) -> tuple[list[np.ndarray], Diagnostics]:
    """Sweep until each chain has given several independent draws, then thin to `draws`.

    `sweep(tune)` advances every chain and returns fresh arrays whose first axis is the chain; the first
    array, (chains, K), is judged. A sweep that is told to tune may adapt its proposals.
    """
    for _ in range(WARM_UP):
        state = sweep(True)
    kept = -(-draws // len(state[0]))
    trace: list[tuple[np.ndarray, ...]] = []
    length = max(kept, 8) + 4
    while True:
        trace += [sweep(False) for _ in range(length - len(trace))]
        # The first part of the whole run is warm-up, however long the run has had to be.
        first = min(max((length + WARM_UP) // 3 - WARM_UP, 4), length - kept)
        picked = [trace[i] for i in np.linspace(length - 1, first, kept).round().astype(int)[::-1]]
        ess, r_hat = judge(np.stack([state[0] for state in picked], 1))
        wanted = len(state[0]) * min(ESS_A_CHAIN, 0.6 * kept)
        if (ess >= wanted and r_hat < 1.01) or length >= most_sweeps:
            break
        length = min(int(length * np.clip(1.1 * wanted / ess, 1.25, 2)) + 1, most_sweeps)
    stacks = (np.stack(parts, 1) for parts in zip(*picked, strict=True))
    return [s.reshape(-1, *s.shape[2:])[:draws] for s in stacks], Diagnostics(route, min(ess, draws), r_hat)

"""Can the tests' agreement identify the prevalence, and does the model fit each pair of them?"""

import numpy as np
from scipy.special import ndtri

from bayesshift.checks.check import Check
from bayesshift.checks.mixture import LEVEL
from bayesshift.problem.patterns import Patterns
from bayesshift.words import count, percent, quoted

VAGUE = 0.5  # the width of an interval that is no answer
HARMLESS = 0.005  # of the cases; large samples reject everything


def identified(seen: Patterns, drawn: dict[str, np.ndarray], stated: int) -> Check:
    """Count the unknowns against what the patterns can show. Populations help only if they differ."""
    shares, truth = drawn["population_shares"], drawn["seen_and_true"].sum(2).mean(1)
    m, k, gaps = len(seen.tests), len(seen.classes), shares - shares.mean(1, keepdims=True)
    t = shares.shape[1] if (abs(gaps.mean(0)) > 2 * gaps.std(0)).any() else 1
    rank, labelled = min(t, k), seen.count[seen.label >= 0].sum()
    hard, plain = drawn["hard_rates"], drawn["plain_share"][:, None]
    right = (plain + (1 - plain) * hard.diagonal(0, 2, 3)).mean(2)
    if len(worse := np.flatnonzero((right < 1 / k).mean(0) > 0.99)):
        name = quoted(seen.tests[worse[0]], 40)
        return Check("identified", False, f"{name} does worse than chance; see if it is coded in reverse.")
    short = m * k * (k - 1) + t * (k - 1) - rank * (k**m - rank) - t * (rank - 1)
    if (
        short <= 0
        and "shared_error" in drawn
        and np.ptp(np.quantile(truth, [0.025, 0.975], 0), 0).max() > VAGUE
    ):
        message = (
            "The tests disagree so often that shared errors could put the prevalence almost anywhere; "
            "label 50 random rows, or state one test's sensitivity= and specificity=."
        )
        return Check("identified", False, message)
    if short <= 0 or labelled >= 10 * k:
        return Check(
            "identified", True, "There are enough tests, populations or labels to learn the error rates."
        )
    if stated >= short:
        message = "The results alone cannot identify the prevalence, so it rests on the stated error rates."
        return Check("identified", None, message)
    priors = f"give {count(short - stated, 'more rate')} in sensitivity= or specificity=, " * (k == 2)
    alike = " (those given are too alike)" * (t < shares.shape[1])
    return Check(
        "identified",
        False,
        f"{m} tests cannot identify the prevalence here, so the answer is mostly the prior's; {priors}add "
        f"populations of different prevalence with by={alike}, add a third test, or label {10 * k} rows.",
    )


def pairs(seen: Patterns, drawn: dict[str, np.ndarray], independent: bool) -> Check:
    """How often each pair agrees, against how often the model expects."""
    hard, plain, share = (drawn[name][::10] for name in ("hard_rates", "plain_share", "population_shares"))
    alike = plain[..., None, None] + np.einsum("sk,sakj,sbkj->skab", 1 - plain, hard, hard, optimize=True)
    flags, given = seen.flags, seen.flags.sum(2)
    both = np.array([(given.T * own) @ given for own in seen.member])
    rows = both.sum(0) + 1e-9
    expected = (both * np.einsum("stk,skab->tab", share, alike, optimize=True)).sum(0) / len(share) / rows
    observed = np.einsum("p,paj,pbj->ab", seen.count, flags, flags, optimize=True) / rows
    gap = np.triu(abs(observed - expected) - 0.5 / rows, 1)
    z, m = (gap > HARMLESS) * gap * np.sqrt(rows / (expected * (1 - expected) + 1e-9)), len(seen.tests)
    if not (misfits := int((z > -ndtri(LEVEL / (m * (m - 1)))).sum())):
        if m <= 3 and len(seen.names) == 1:
            return Check(
                "pairs", None, "With so few tests, the model can fit each pair whether it is right or not."
            )
        return Check("pairs", True, "Every pair of tests agrees about as often as the model expects.")
    a, b = np.unravel_index(z.argmax(), z.shape)
    remedy = "leave out independent=" if independent else "keep one of each such pair, or label some rows"
    return Check(
        "pairs",
        False,
        f"The model misfits {misfits} of {count(m * (m - 1) // 2, 'pair')} of tests: "
        f"{quoted(seen.tests[a], 40)} and {quoted(seen.tests[b], 40)} agree on {percent(observed[a, b])} of "
        f"cases, where it expects {percent(expected[a, b])}; {remedy}.",
    )


def assumption(seen: Patterns, independent: bool, stated: int) -> Check:
    if independent:
        alike = ", and alike in every population" * (len(seen.names) > 1)
        message = f"The interval assumes that the tests err independently{alike}; if not, it is too narrow"
    elif stated:
        message = "The interval allows for tests that err together, within the stated error rates"
    elif seen.label.max() >= 0:
        message = "Shared errors are learnt from the labels, whose rows must be picked at random or by result"
    else:
        message = "Errors that all tests share are allowed for, but only true labels could measure them"
    return Check("assumption", None, f"{message}.")

"""The peers of audits.py, in an environment that has ppi-python and glide-py. Intervals are cut to 0 to 1."""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from glide.estimators import ASIMeanEstimator, StratifiedPPIMeanEstimator
from glide.samplers import ActiveSampler, StratifiedSampler
from ppi_py import ppi_mean_ci
from scipy.stats import binomtest

STRATA = 4


def ends(result):
    return result.confidence_interval.lower_bound, result.confidence_interval.upper_bound


def intervals(p, y, random, seed):
    p, y, n = np.array(p), np.array(y, float), len(random)
    p += np.random.default_rng(seed).uniform(0, 1e-7, len(p))  # GLIDE refuses a stratum of equal scores
    rest = np.delete(np.arange(len(p)), random)
    strata = p.argsort().argsort() * STRATA // len(p)
    try:
        by_stratum = StratifiedSampler().sample(p, strata, n, random_seed=seed)
    except ValueError:  # Neyman's allocation has left a stratum under two labels
        by_stratum = StratifiedSampler().sample(p, strata, n, "proportional", random_seed=seed)
    doubt = np.sqrt(np.abs(p * (1 - p)))
    chance, active = ActiveSampler().sample(0.8 * doubt + 0.2 * doubt.mean(), n, random_seed=seed)
    methods = [
        lambda: np.ravel(ppi_mean_ci(y[random], p[random], p[rest], alpha=0.05)),
        lambda: ends(StratifiedPPIMeanEstimator().estimate(np.where(by_stratum == 1, y, np.nan), p, strata)),
        lambda: ends(ASIMeanEstimator().estimate(np.where(active == 1, y, np.nan), p, chance)),
    ]
    for method in methods:
        try:
            lower, upper = method()
        except ValueError:
            lower = upper = np.nan
        if not upper - lower > 1e-9:  # in the peer's favour: where it fails, it gets the labels' own interval
            lower, upper = binomtest(int(y[random].sum()), n).proportion_ci(method="wilson")
        yield float(max(lower, 0)), float(min(upper, 1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    given = pickle.loads(Path(sys.argv[1]).read_bytes())
    sys.stdout.buffer.write(pickle.dumps([list(intervals(*case)) for case in given]))

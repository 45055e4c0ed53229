"""Do the intervals for risk and error rates hold, with small sources and large?

python benchmarks/risk.py [--cases N] [--labels N ...]

Scores are N(2y, 1), so each rule's true risk is an integral. The source is balanced, and the target has
2,000 rows at a prevalence between 0.1 and 0.9. A false alarm costs 1.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import cases
import numpy as np
import pandas as pd
from scipy.special import gammainc, ndtr, ndtri
from threadpoolctl import threadpool_limits

import bayesshift as bs

SCORES = ndtri((np.arange(4_000) + 0.5) / 4_000) + np.array([[0], [2]])  # even quantiles of each class
KNOTS = np.linspace(-4, 6, 101)
SHAPE = 2
SCALES = {"value": (4, 1.5), "stake": (2, 2), "hidden": (4, 1.5)}  # of a miss's gamma cost, in each class


def table(rng, y):
    costs = {name: rng.gamma(SHAPE, np.take(scales, y)) for name, scales in SCALES.items()}
    return pd.DataFrame({"s": rng.normal(2 * y), "y": y} | costs)


def true_risk(p, share, cost):
    """Of acting where p · cost ≥ 1 − p, given p (2, m) at SCORES."""
    bar = (1 - p) / np.maximum(p, 1e-300)
    if cost not in SCALES:
        return (1 - share) * np.mean(bar[0] <= cost) + share * cost * np.mean(bar[1] > cost)
    other, own = SCALES[cost]
    misses = SHAPE * own * gammainc(SHAPE + 1, bar[1] / own)
    return (1 - share) * np.mean(1 - gammainc(SHAPE, bar[0] / other)) + share * misses.mean()


def one_case(key):
    labels, index = key
    rng = np.random.default_rng(key)
    share = rng.uniform(0.1, 0.9)
    source = table(rng, np.arange(labels) % 2).drop(columns=["stake", "hidden"])
    target = table(rng, (rng.random(2_000) < share).astype(int)).drop(columns="y")
    found, rows = {}, []

    def risk(name, post, cost):
        p = np.interp(SCORES, KNOTS, post.predict_proba(pd.DataFrame({"s": KNOTS}))[:, 1])
        row = post.compare(bs.Costs.binary(false_positive=1, false_negative=cost)).loc["adapted"]
        found[name] = row.risk, row.risk_lower, row.risk_upper, true_risk(p, share, cost)

    with threadpool_limits(1):
        model = bs.fit(source, label="y", score="s")
        post, still = (model.adapt(target, drift=drift, draws=2_000, seed=index) for drift in (None, 0))
        risk("fixed costs", still, 4)
        risk("fixed costs, default drift", post, 4)
        risk("a cost column", still, "value")
        risk("a cost column, default drift", post, "value")
        risk("a cost in the target alone, unrelated to class", still, "stake")
        risk("a cost in the target alone, related to class", still, "hidden")
        rates, right = still.performance(threshold=1), ndtr(1)
        precision = share * right / (share * right + (1 - share) * (1 - right))
        for name, truth in {"sensitivity": right, "precision": precision, "auc": ndtr(2**0.5)}.items():
            found[name] = *rates.loc[name], truth
    for name, (mean, lower, upper, truth) in found.items():
        rows.append(
            {"what": name, "labels": labels, "error": (mean - truth) ** 2} | cases.judge(lower, upper, truth)
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000)
    parser.add_argument("--labels", type=int, nargs="+", default=[50, 500, 4_000, 50_000])
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        keys = itertools.product(arguments.labels, range(arguments.cases))
        results = pd.DataFrame(itertools.chain.from_iterable(pool.map(one_case, keys, chunksize=10)))
    means = results.groupby(["what", "labels"], sort=False).mean()
    print("Coverage, %")
    cases.show(100 * means.coverage.unstack(sort=False))
    print("Mean width, over 3.92 times the root mean squared error")
    cases.show((means.width / 3.92 / np.sqrt(means.error)).unstack(sort=False))

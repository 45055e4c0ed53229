"""Do the intervals hold when simulated classes move? The source's sites are balanced.

python benchmarks/drift.py [--suite simulated|strata]
"""

import argparse
import itertools

import cases
import numpy as np
import pandas as pd
from scipy.stats import beta

import bayesshift as bs

AUDITS = 50


def compare(source, target, groups, y_target, truth, rng, **options):
    """Each way of allowing for drift, on one source and target."""
    plain = bs.fit(source, label="label", **options)
    grouped = bs.fit(source.assign(group=groups), label="label", groups="group", **options)
    posts = {
        "drift=0": plain.adapt(target, drift=0),
        "default": plain.adapt(target),
        "groups": grouped.adapt(target),
    }
    rows = [{"method": method} | cases.judge_posterior(post, truth) for method, post in posts.items()]
    picked, labels = rng.choice(len(target), AUDITS, replace=False), np.full(len(target), None)
    labels[picked] = y_target[picked]
    rows.append(
        {"method": "groups and audits"} | cases.judge_posterior(grouped.adapt(target, labels=labels), truth)
    )
    counts = (y_target[picked, None] == plain.classes_).sum(0)
    ends = beta(counts + 1, AUDITS - counts + len(counts) - 1).ppf([[0.025], [0.975]])
    rows.append({"method": "audits alone"} | cases.judge(*ends, truth))
    return pd.DataFrame(rows)


# Each takes normal features (n, 8) whose classes differ by 2 on the first, and moves one site's rows.
KINDS = {
    "none": lambda x, y, rng: x,
    "each class, any direction": lambda x, y, rng: x + rng.normal(0, 0.3, (2, 8))[y],
    "both classes together": lambda x, y, rng: x + rng.normal(0, 0.3, 8),
    "one class, along the score": lambda x, y, rng: x + np.outer(y, np.eye(8)[0]) * rng.normal(0, 0.6),
    "both classes, along the score": lambda x, y, rng: x + np.eye(8)[0] * rng.normal(0, 0.3),
    "noisier features": lambda x, y, rng: x + rng.normal(0, rng.uniform(0, 1), x.shape),
    "an irrelevant feature": lambda x, y, rng: x + np.eye(8)[7] * rng.normal(0, 1),
    "some positives look negative": lambda x, y, rng: (
        x - np.outer(y * (rng.random(len(y)) < rng.uniform(0, 0.4)), 2 * np.eye(8)[0])
    ),
}


def simulated(repeats=60):
    """Six source sites of 200 rows and a target site of 1,000, each moved in the same kind of way."""
    parts = []
    for (kind, move), index in itertools.product(KINDS.items(), range(repeats)):
        rng = np.random.default_rng(index)
        share = rng.uniform()
        ys = [(rng.random(n) < p).astype(int) for n, p in [(200, 0.5)] * 6 + [(1_000, share)]]
        xs = [
            pd.DataFrame(
                move(rng.normal(size=(len(y), 8)) + np.outer(y, 2 * np.eye(8)[0]), y, rng)
            ).add_prefix("x")
            for y in ys
        ]
        source = pd.concat(xs[:-1], ignore_index=True).assign(label=np.concatenate(ys[:-1]))
        part = compare(
            source, xs[-1], np.repeat(np.arange(6), 200), ys[-1], [1 - share, share], rng, model="gaussian"
        )
        parts.append(part.assign(kind=kind))
    means = pd.concat(parts).groupby(["kind", "method"], sort=False).mean()
    for metric in ("coverage", "width"):
        cases.show(means[metric].unstack(sort=False))


def strata(repeats=30):
    """Thirty strata of 20 to 500 rows: together, smoothed over time, and each on its own."""
    shapes = {
        "alike": lambda rng: rng.beta(60, 140, 30),
        "varied": lambda rng: rng.beta(2, 4, 30),
        "rare": lambda rng: rng.beta(2, 100, 30),
        "one outlier": lambda rng: np.append(rng.beta(40, 360, 29), 0.4),
        "a wave": lambda rng: 0.3 + 0.2 * np.sin(np.arange(30) / 4 + rng.uniform(0, 6)),
        "a step": lambda rng: np.where(np.arange(30) < rng.integers(5, 25), 0.1, 0.4),
    }
    rows = []
    for (shape, draw), index in itertools.product(shapes.items(), range(repeats)):
        rng = np.random.default_rng(index)
        share, sizes, y = draw(rng), rng.integers(20, 500, 30), np.repeat([0, 1], 500)
        by = np.repeat(np.arange(30), sizes)
        model, target = (
            bs.ScoreModel().fit(rng.normal(2 * y), y),
            rng.normal(2 * (rng.random(len(by)) < share[by])),
        )
        for method, ordered in (("by", False), ("ordered", True)):
            post = model.adapt(target, by=by, ordered=ordered, draws=1_000)
            found, total, gap = (
                post.summary().xs(1, level="class"),
                post.summary(total=True).loc[1],
                post.difference(29, 0).loc[1],
            )
            row = {"shape": shape, "method": method} | cases.judge(found.lower, found.upper, share)
            row["total covered"] = total.lower <= sizes @ share / sizes.sum() <= total.upper
            rows.append(row | {"difference covered": gap.lower <= share[29] - share[0] <= gap.upper})
        alone = model.adapt(target[by == index], draws=1_000)
        rows.append(
            {"shape": shape, "method": "alone"}
            | cases.judge_posterior(alone, [1 - share[index], share[index]])
        )
    cases.show(
        pd.DataFrame(rows)
        .set_index(["shape", "method"])
        .astype(float)
        .groupby(level=[0, 1], sort=False)
        .mean()
    )


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (simulated, strata)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suites, nargs="+", default=list(suites))
    arguments = parser.parse_args()
    for suite in arguments.suite:
        print(f"## {suite}: {suites[suite].__doc__}\n")
        suites[suite]()

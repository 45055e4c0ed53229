"""Clustered and paired designs, simulated and real, beside a cluster bootstrap and a paired t test.

python benchmarks/clusters.py NATURAL [--cases N]

The real tables are those of NATURAL with a `cluster` column or, for xstest, the same prompts in each group. A
case draws clusters with replacement, and the truth is the whole table's.
"""

import argparse
from pathlib import Path

import cases
import numpy as np
import pandas as pd
from scipy.stats import t as student
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

import bayesshift as bs

RESAMPLES = 1_000


def simulated(count, size, rates):
    def draw(rng):
        cluster = np.repeat(np.arange(count), size)
        y = 1 * (rng.random(len(cluster)) < rng.beta(*rates, count)[cluster])
        s = 2.5 * y + rng.normal(0, 0.5, count)[cluster] + rng.normal(0, 0.85, len(y))
        return pd.DataFrame({"cluster": cluster, "s": s, "y": y})

    return draw, rates[0] / sum(rates)


def scored(table):
    X = pd.get_dummies(table.drop(columns=["label", "group", "cluster"])).astype(float)
    X, y = X.fillna(X.mean()), 1 * (table.label == table.label.value_counts().idxmin())
    folds = GroupKFold(5).split(X, y, table.cluster)
    s = cross_val_predict(
        LogisticRegression(max_iter=500),
        (X - X.mean()) / (X.std() + 1e-9),
        y,
        cv=folds,
        method="decision_function",
    )
    return pd.DataFrame(
        {
            "cluster": pd.factorize(table.cluster)[0],
            "s": s,
            "y": y.to_numpy(),
            "group": table.group.to_numpy(),
        }
    )


def resampled(table, count):
    members = list(table.groupby("cluster").indices.values())

    def draw(rng):
        picked = [members[i] for i in rng.integers(len(members), size=count)]
        return (
            table.iloc[np.concatenate(picked)]
            .assign(cluster=np.repeat(range(count), [*map(len, picked)]))
            .reset_index(drop=True)
        )

    return draw, table.y.mean()


def bootstrap(estimate, tables, rng):
    """The percentile interval over resampled clusters of `estimate`, a function of the column sums."""
    sums = [own.groupby("cluster").sum().to_numpy(float) for own in tables]
    drawn = (rng.multinomial(len(own), np.full(len(own), 1 / len(own)), RESAMPLES) @ own for own in sums)
    return np.clip(np.nanquantile(estimate(*(own.T for own in drawn)), [0.025, 0.975]), 0, 1)


def terms(rows, **columns):
    return pd.DataFrame({"cluster": rows.cluster, "n": 1} | columns)


def shifted(draw, rng):
    """A source and a target, both clustered. The bootstrap is of the adjusted mean probability."""
    source, target = draw(rng), draw(rng)
    post = bs.estimate(
        source, target, label="y", score="s", cluster="cluster", drift=0, draws=1_000, confirm="s"
    )
    p, q = (
        LogisticRegression().fit(source[["s"]], source.y).predict_proba(own[["s"]])[:, 1]
        for own in (source, target)
    )

    def estimate(a, b):
        low = (a[2] - a[3]) / (a[0] - a[1])
        return (b[1] / b[0] - low) / (a[3] / a[1] - low)

    return post, bootstrap(
        estimate, [terms(source, y=source.y, p=p, both=p * source.y), terms(target, p=q)], rng
    )


def audited(draw, rng):
    """One table, with labels for a quarter of its rows. The bootstrap is of the regression estimator."""
    rows = draw(rng)
    seen = rng.random(len(rows)) < 0.25
    post = bs.estimate(
        rows.assign(y=rows.y.where(seen)), label="y", score="s", cluster="cluster", draws=1_000, confirm="s"
    )
    p = LogisticRegression().fit(rows[["s"]][seen], rows.y[seen]).predict_proba(rows[["s"]])[:, 1]
    return post, bootstrap(
        lambda a: a[1] / a[0] + a[3] / a[2], [terms(rows, p=p, seen=seen, miss=seen * (rows.y - p))], rng
    )


def designs(tables, repeats):
    populations = {
        "200 questions × 10": simulated(200, 10, (0.3, 0.2)),
        "30 villages × 60": simulated(30, 60, (1.5, 6)),
    }
    for name, table in tables.items():
        rows = max(30, round(1_000 * table.cluster.nunique() / len(table)))
        populations[f"{name}, {rows} clusters"] = resampled(table, rows)
    results = []
    for name, (draw, truth) in populations.items():
        for design, seed in ((design, seed) for design in (shifted, audited) for seed in range(repeats)):
            post, other = design(draw, np.random.default_rng(seed))
            ours = post.summary().loc[1, ["lower", "upper"]]
            found = cases.judge(*ours, truth) | {
                f"bootstrap {k}": v for k, v in cases.judge(*other, truth).items()
            }
            results.append({"population": name, "design": design.__name__} | found)
    results = pd.DataFrame(results).groupby(["population", "design"], sort=False).mean()
    cases.show(results.assign(ratio=results.width / results["bootstrap width"]))


def paired(table, repeats, first="llama2new", second="gpt4", labels=50):
    """Two systems answer 450 prompts, and the same 50 are labelled for both."""
    table = table[table.group.isin([first, second])]
    table = table.assign(y=1 - table.y if table.y[table.group == first].mean() < table.y.mean() else table.y)
    truth, results = table.groupby("group").y.mean().pipe(lambda y: y[first] - y[second]), []
    for seed in range(repeats):
        rows = resampled(table, 450)[0](np.random.default_rng(seed))
        given = rows.assign(y=rows.y.where(rows.cluster < labels))
        post = bs.estimate(
            given, label="y", score="s", by="group", cluster="cluster", draws=1_000, confirm="s"
        )
        gaps = (
            given.pivot(index="cluster", columns="group", values="y")
            .dropna()
            .pipe(lambda y: y[first] - y[second])
        )
        test = gaps.mean() + np.array([0, -1, 1]) * student.ppf(0.975, labels - 1) * gaps.sem()
        for method, (mean, *ends) in {
            "bayesshift": post.difference(first, second).iloc[1, :3],
            "t": test,
        }.items():
            results.append({"method": method, "mean": mean, "power": ends[0] > 0} | cases.judge(*ends, truth))
    print(f"{first} less {second} is truly {truth:.3f}")
    cases.show(pd.DataFrame(results).groupby("method").mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--only", choices=["designs", "paired"])
    arguments = parser.parse_args()
    loaded = cases.load_tables(arguments.folder)
    xstest = loaded["xstest_judge_by_model"]
    loaded["xstest_judge_by_model"] = xstest.assign(cluster=xstest.groupby("group", observed=True).cumcount())
    with threadpool_limits(1):
        real = {name: scored(table) for name, table in loaded.items() if "cluster" in table}
        if arguments.only != "paired":
            designs(real, arguments.cases)
        if arguments.only != "designs":
            paired(real["xstest_judge_by_model"].astype({"group": str}), arguments.cases)

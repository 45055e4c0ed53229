"""Labels in the target: bayesshift beside prediction-powered inference, on real shifts.

python benchmarks/audits.py NATURAL [--peers PYTHON] [--every N]

PYTHON is an interpreter that has ppi-python and glide-py. Each case of natural.py gives a common class (the
one nearest a half) and a rare one (the rarest, thinned at one rate to 5% of the source). The target is
2,000 rows drawn with replacement from a group, and the truth is that group's share, so that every method's
interval is about the same population.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import cases
import natural
import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import bayesshift as bs

ROWS, SOURCE_ROWS, RARE, BUDGETS = 2_000, 20_000, 0.05, (50, 200)
PEERS = ["labels alone", "PPI++", "GLIDE stratified", "GLIDE active"]


def two_classes(case, rare, rng):
    """The source, the target and its truth."""
    shares = case.source.label.value_counts(normalize=True)
    k = shares.idxmin() if rare else (shares - 0.5).abs().idxmin()
    kept = min(RARE / (1 - RARE) * (1 - shares[k]) / shares[k], 1) if rare else 1
    source, group = (
        pd.DataFrame(
            {"p": rows[f"p{k}"].clip(1e-6, 1 - 1e-6), "y": 1 * (rows.label == k), "group": rows.group}
        )
        for rows in (case.source.sample(min(len(case.source), SOURCE_ROWS), random_state=rng), case.target)
    )
    source, weights = source[(source.y == 0) | (rng.random(len(source)) < kept)], np.where(group.y, kept, 1)
    target = group.sample(ROWS, replace=True, weights=weights, random_state=rng).reset_index(drop=True)
    return source, target, np.average(group.y, weights=weights)


def ours(source, target, history, random, seed):
    """Each design's posterior, and for those that were planned, the width that the plan foretold."""
    rows, n = target.drop(columns="y"), len(random)
    # A history misleads if its groups all had a fifth of the class's odds that they really had.
    misled = source[(source.y == 0) | (np.arange(len(source)) % 5 == 0)]
    for name, own, more in (
        ("history", source, history),
        ("no history", source, {}),
        ("misled", misled, history),
    ):
        model = bs.fit(own, label="y", score="p", **more, confirm="p")
        before = model.adapt(rows, draws=2_000, seed=seed)
        picked = before.pick_audits(rows, n, seed=seed)
        for how, labels in {"picked": picked.index, "random": random}.items():
            if (name, how) != ("misled", "random"):
                post = model.adapt(rows, labels=target.y[labels], draws=2_000, seed=seed)
                yield f"{name}, {how}", post, planned(before, n, how)
    for how, labels in {
        "picked": bs.pick_audits(rows, n, score="p", seed=seed).index,
        "random": random,
    }.items():
        table = rows[["p"]].assign(y=target.y[labels])
        yield (
            f"one table, {how}",
            bs.estimate(table, label="y", score="p", confirm="p", draws=2_000, seed=seed),
            None,
        )


def planned(before, n, how):
    from bayesshift.decisions.planning import width_after

    return width_after(before, 1, 0.95, how == "picked", False)(n)  # what `audits_needed` solves


def run(found, python):
    results, for_peers = [], []
    for seed, (case, rare, n) in enumerate((c, r, n) for c in found for r in (False, True) for n in BUDGETS):
        rng = np.random.default_rng(seed)
        source, target, truth = two_classes(case, rare, rng)
        random, about = rng.choice(ROWS, n, replace=False), {"table": case.table, "rare": rare, "labels": n}
        for method, post, width in ours(
            source, target, {"time" if case.timed else "groups": "group"}, random, seed
        ):
            lower, upper = post.summary().loc[1, ["lower", "upper"]]
            plan = {"planned": width} if width else {}
            results.append(about | {"method": method} | plan | cases.judge([lower], [upper], [truth]))
        alone = binomtest(int(target.y[random].sum()), n).proportion_ci(method="wilson")
        results.append(about | {"method": PEERS[0]} | cases.judge([alone.low], [alone.high], [truth]))
        fitted = LogisticRegression().fit(logit(source[["p"]]), source.y)
        p = fitted.predict_proba(logit(target[["p"]]))[:, 1]
        for_peers.append((about, float(truth), p.tolist(), target.y.tolist(), random.tolist(), seed))
        print(seed, end="\r", file=sys.stderr)
    if python:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(pickle.dumps([own[2:] for own in for_peers]))
            answers = subprocess.check_output([python, Path(__file__).with_name("ppi_worker.py"), file.name])
        for (about, truth, *_), intervals in zip(for_peers, pickle.loads(answers), strict=True):
            for method, (lower, upper) in zip(PEERS[1:], intervals, strict=True):
                results.append(about | {"method": method} | cases.judge([lower], [upper], [truth]))
    return pd.DataFrame(results)


def report(results):
    keys = ["rare", "labels", "method"]
    tables = results.groupby([*keys, "table"], sort=False).mean().astype(float)
    cells = tables.groupby(keys, sort=False).mean()
    cells["score"] = np.exp(np.log(tables.score).groupby(keys, sort=False).mean())
    best = cells.score[cells.index.isin(PEERS, "method")].groupby(keys[:2]).min()
    cells["best peer over it"] = best.reindex(cells.index.droplevel("method")).to_numpy() / cells.score
    print(f"{(results.method == PEERS[0]).sum()} cases. Tables count equally; scores are geometric means.")
    cases.show(cells)
    overall = cells.groupby("method", sort=False).mean()
    miss = (results.width / results.planned - 1).dropna().abs()
    overall["plan within 15%"] = (miss <= 0.15).groupby(results.method).mean()
    cases.show(overall)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--every", type=int, default=1, help="take only every so many of the cases")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        tables = cases.load_tables(arguments.folder).items()
        found = [case for item in tables for case in natural.natural_cases(*item)]
        report(run(found[:: arguments.every], arguments.peers))

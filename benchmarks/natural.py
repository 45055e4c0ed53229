"""Real shift: each site or period of a table in turn is the target, and its labels are the truth.

python benchmarks/natural.py NATURAL [--methods NAME ...] [--peers]

A table has `label` and `group` columns, and its groups are periods if its name says "_by_week" or the like.
For periods, a boosted classifier is trained on the first third and then deployed, and each later period's
source is the deployed periods before it. Other groups are left out in turn, with scores cross-fitted by
group. Tables count equally, and the interval score is their geometric mean.
"""

import argparse
import itertools
import json
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cases
import numpy as np
import pandas as pd
import peers
from scipy.special import expit, logit
from scipy.stats import t as student
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

import bayesshift as bs

GROUP_ROWS, TRAINING_ROWS, TARGETS, LEAST_PAST = 2_000, 10_000, 24, 4
RAW_ROWS = 4_000  # of the source, for raw features and for the peers
AUDITS = 50
PEERS = ["EMQ resampled", "PACC resampled", "BayesianCC"]
METHODS = ["history", "features watched", "scores alone", "drift=0", "raw features", "history and audits"]


@dataclass(frozen=True)
class Natural:
    table: str
    timed: bool
    source: pd.DataFrame  # p0 .. pK, x0 .. xD, label and group; the rarest class is last
    target: pd.DataFrame

    def columns(self, letter):
        return [name for name in self.source if re.fullmatch(rf"{letter}\d+", name)]

    @property
    def truth(self):
        return np.bincount(self.target.label, minlength=len(self.columns("p"))) / len(self.target)


def scored(table, timed):
    table = table.sample(frac=1, random_state=0).groupby("group", observed=True).head(GROUP_ROWS)
    table = table.assign(group=table.group.astype(str)).sort_values("group", kind="stable")
    X = pd.get_dummies(table.drop(columns=["label", "group", "cluster"], errors="ignore")).to_numpy("float32")
    labels = table.label.astype(str)
    y, group = labels.value_counts().index.get_indexer(labels), pd.factorize(table.group)[0]
    early = group < max((group.max() + 1) // 3, 2)
    splits = (
        [(np.flatnonzero(early), np.flatnonzero(~early))]
        if timed
        else GroupKFold(min(group.max() + 1, 5)).split(X, y, group)
    )
    p = np.full((len(y), y.max() + 1), np.nan)
    for train, test in splits:
        train = np.random.default_rng(0).permutation(train)[:TRAINING_ROWS]
        model = HistGradientBoostingClassifier(
            learning_rate=0.08, max_iter=80, max_leaf_nodes=12, random_state=0
        )
        p[test] = 1e-6
        p[np.ix_(test, np.unique(y[train]))] += model.fit(X[train], y[train]).predict_proba(X[test])
    parts = pd.DataFrame(p / p.sum(1, keepdims=True)).add_prefix("p"), pd.DataFrame(X).add_prefix("x")
    return pd.concat(parts, axis=1).assign(label=y, group=group).dropna(subset="p0")


def natural_cases(name, table):
    timed = bool(re.search("_by_(hour|day|week|fortnight|month|quarter|year|period|batch|cycle)", name))
    rows = scored(table, timed)
    groups = rows.group.unique()[LEAST_PAST * timed :]
    for group in (
        groups[np.unique(np.linspace(0, len(groups) - 1, TARGETS).round().astype(int))] if len(groups) else ()
    ):
        source = rows[rows.group < group if timed else rows.group != group]
        if source.label.nunique() == rows.label.nunique():
            yield Natural(name, timed, source, rows[rows.group == group])


def history_alone(case):
    """A t interval from past groups' log odds, or from their steps if they are periods. It sees no target."""
    counts = pd.crosstab(case.source.group, case.source.label).to_numpy()
    z = logit((counts + 0.5) / (counts.sum(1, keepdims=True) + 1))
    centre = z[-1] if case.timed else z.mean(0)
    sd = np.sqrt((np.diff(z, axis=0) ** 2).mean(0) if case.timed else z.var(0, ddof=1) * (1 + 1 / len(z)))
    return expit(centre + student.ppf([[0.025], [0.975]], len(z) - 1) * sd)


def posterior(case, method):
    source, target, scores, features = (
        case.source,
        case.target.drop(columns="label"),
        *map(case.columns, "px"),
    )
    if method == "raw features":
        source = source.sample(min(len(source), RAW_ROWS), random_state=0)
        return bs.estimate(source, target, label="label", features=features)
    history = {"time" if case.timed else "groups": "group"}
    options = {
        "history": history,
        "history and audits": history | {"labels": case.target.label.sample(AUDITS, random_state=0)},
        "features watched": {"features": features},
        "drift=0": {"drift": 0},
    }
    return bs.estimate(source, target, label="label", score=scores, **options.get(method, {}))


def for_peers(case):
    source, scores = case.source.sample(min(len(case.source), RAW_ROWS), random_state=0), case.columns("p")
    p, y = ([side[columns].to_numpy() for side in (source, case.target)] for columns in (scores, "label"))
    drawn = cases.Case(p[0], y[0], p[1], y[1], np.arange(len(scores)), case.truth)
    return peers.Problem("natural", case.table, "natural", 0, drawn, tuple(p))


def log_loss(p, y):
    return -np.log(np.maximum(p[np.arange(len(y)), y], 1e-6)).mean()


def judge(case, method):
    y, k = case.target.label.to_numpy(), len(case.truth)
    if method == "history alone":
        return cases.judge(*history_alone(case), case.truth)
    if method in PEERS:
        found = json.loads(for_peers(case).result_file(method).read_text())
        return {} if "error" in found else cases.judge(found["lower"], found["upper"], case.truth)
    post = posterior(case, method)
    found = cases.judge(*post.summary(batch=True)[["lower", "upper"]].to_numpy().T, case.truth)
    if method == "raw features":
        evidence, rows = post.evidence, post.inputs.target
        unadapted = post.problem.source.probabilities(
            evidence.log_ratio(evidence.scores(evidence.read(rows, rows.frame())))
        )
    else:
        source, target = (np.log(rows[case.columns("p")]) for rows in (case.source, case.target))
        unadapted = LogisticRegression(max_iter=1_000).fit(source, case.source.label).predict_proba(target)
    found |= {"loss": log_loss(post.predict_proba(case.target), y), "unadapted loss": log_loss(unadapted, y)}
    costs = (1 - np.eye(k)) * np.where(np.arange(k) == k - 1, 4, 1)[:, None]  # missing the rarest costs 4
    risk, action = post.compare(costs), post.decide(case.target, costs).action.cat.codes
    cost, advice = costs[y, action].mean(), risk.loc["adapted"]
    return found | {
        "risk coverage": advice.risk_lower <= cost <= advice.risk_upper,
        "priced above another": advice.risk > 1.01 * risk.risk.min(),
        "cost": cost,
        "unadapted cost": costs[y, (unadapted @ costs).argmin(1)].mean(),
    }


def one_table(task):
    name, table, methods = task
    with threadpool_limits(1):
        found = list(natural_cases(name, table))
        if PEERS[0] in methods:
            worker = partial(peers.call, peers.build_environment(), peers.HERE / "quapy_worker.py")
            peers.run_peers([*map(for_peers, found)], worker, PEERS)
        return [
            {"table": name, "method": method} | judge(case, method) for case in found for method in methods
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--peers", action="store_true", help="also run QuaPy, in an environment of its own")
    arguments = parser.parse_args()
    if arguments.peers:
        peers.build_environment()
        arguments.methods = [*arguments.methods, *PEERS]
    tasks = [
        (*item, ["history alone", *arguments.methods]) for item in cases.load_tables(arguments.folder).items()
    ]
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(itertools.chain.from_iterable(pool.map(one_table, tasks)))
    tables = results.groupby(["method", "table"], sort=False).mean().astype(float)
    print(f"{len(results) // len(tasks[0][2])} cases. Interval score by table")
    cases.show(tables.score.unstack(0))
    means = tables.groupby("method", sort=False).mean()
    means["score"] = np.exp(np.log(tables.score).groupby("method").mean())
    for name in ("loss", "cost"):
        means[name] /= means.pop(f"unadapted {name}")
    print("Over all tables; loss and cost are over those of the unadapted probabilities")
    cases.show(means)

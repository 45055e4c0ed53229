"""Do the guards against false evidence ever stop a sound table?

python benchmarks/clean.py FOLDER...

Each table is tried as features, as held-out scores and as hard results: under made shifts if it has no
groups, and with each group as the target if it has. It is also read from CSV and from a workbook.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cases
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesshift as bs

MOST_ROWS, MOST_GROUPS = 4_000, 12


def splits(table, rng):
    """Training rows, a source and a target."""
    table = table.drop(columns="cluster", errors="ignore").sample(frac=1, random_state=rng)
    if "group" in table:
        groups = np.sort(table.group.unique())
        for group in groups[np.unique(np.linspace(0, len(groups) - 1, MOST_GROUPS).astype(int))]:
            rest = table[table.group != group].drop(columns="group")[: 2 * MOST_ROWS]
            yield rest[::2], rest[1::2], table[table.group == group].drop(columns="group")[:MOST_ROWS]
        return
    classes = table.label.unique()
    for labels, present in itertools.product((40, 250, MOST_ROWS), (1, 2, len(classes), len(classes))):
        train, pool, rest = table[::3][:MOST_ROWS], table[1::3], table[2::3]
        shares = dict(zip(rng.permutation(classes), rng.dirichlet(np.ones(present)), strict=False))
        chance = rest.label.map(shares).fillna(0) / rest.label.map(rest.label.value_counts())
        source = pool[:labels] if labels == MOST_ROWS else pool.groupby("label").head(labels)
        yield train, source, rest[rng.random(len(rest)) < chance / chance.max()][:MOST_ROWS]


def calls(table, folder):
    for train, source, target in splits(table, np.random.default_rng(0)):
        estimate = partial(bs.estimate, label="label", draws=100)
        yield "features", partial(estimate, source, target, model="gaussian")
        numeric = pd.get_dummies(table.drop(columns=["label", "group", "cluster"], errors="ignore"))
        for make in cases.CLASSIFIERS.values():
            classifier = make().fit(numeric.loc[train.index].fillna(-1), train.label)
            names = [f"p_{name}" for name in classifier.classes_]
            scored = [
                pd.DataFrame(classifier.predict_proba(numeric.loc[part.index].fillna(-1)), columns=names)
                for part in (source, target)
            ]
            both = [part.assign(verdict=part.idxmax(axis=1)) for part in scored]
            both[0]["label"] = source.label.to_numpy()
            yield "scores", partial(estimate, *both, score=names)
            yield "results", partial(bs.fit, both[0], label="label", result="verdict")
    table.to_csv(folder / "table.csv", index=False)
    table.sample(min(len(table), 1_000), random_state=0).to_excel(folder / "table.xlsx", index=False)
    for name in ("table.csv", "table.xlsx"):
        yield (
            "files",
            partial(
                bs.fit, folder / name, label="label", model="gaussian", exclude=["group"] * ("group" in table)
            ),
        )


def try_table(path):
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    table, counts = (
        table if "label" in table else table.rename(columns={table.columns[-1]: "label"}),
        Counter(),
    )
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for kind, call in calls(table, Path(folder)):
            counts[kind] += 1
            try:
                found = call()
            except bs.InputError as error:
                counts["stopped"] += 1
                print(f"{path.stem}, {kind}: {error}", flush=True)
            else:
                checks = found.checks if isinstance(found, bs.Posterior) else found.fit_.checks
                counts.update(f"note on {c.name}" for c in checks if c.name in ("repeats", "columns"))
    return pd.Series({"stopped": 0} | counts, name=path.stem)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders",
        type=Path,
        nargs="+",
        help="of Parquet or CSV tables; the label is `label`, or else the last column",
    )
    paths = [
        p
        for f in parser.parse_args().folders
        for p in sorted(f.iterdir())
        if p.suffix in (".parquet", ".csv")
    ]
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(pool.map(try_table, paths)).fillna(0).astype(int)
    cases.show(pd.concat([results, results.sum().to_frame("all").T]))

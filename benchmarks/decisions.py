"""Does adapting save what it could, and do forecasts of the interval's width come true?

python benchmarks/decisions.py FOLDER
"""

import argparse
import itertools
from dataclasses import replace

import cases
import numpy as np
import pandas as pd

import bayesshift as bs

COSTS = np.array([[0, 1], [4, 0]])


def realised_cost(tables, repeats=10):
    """A balanced source of 250 a class, boosting's scores, and 1,000 target rows at 10% or 90%."""
    rows = []
    for (name, table), share, index in itertools.product(tables.items(), (0.1, 0.9), range(repeats)):
        if table.label.nunique() > 2:
            continue
        case, rng = cases.draw_case(name, table, "usual", 5_000 + index), np.random.default_rng(index)
        pool, y = cases.unused_rows(table, replace(case, X_target=case.X_target[:0]), most=2_000)
        source, pool = cases.classifier_scores(replace(case, X_target=pool), "boosting")
        truth, model = np.array([1 - share, share]), bs.ScoreModel().fit(source, case.y_source)
        counts = rng.multinomial(1_000, truth)
        target = np.concatenate([rng.permutation(np.flatnonzero(y == k))[:n] for k, n in enumerate(counts)])
        posts = {"adapted": model.adapt(pool[target]), "true prevalence": model.adapt(prevalence=truth)}
        posts["drift=0"] = model.adapt(pool[target], drift=0)
        posts["unadapted"] = model.adapt(prevalence=[0.5, 0.5])
        actions = {rule: post.decide(pool[target], COSTS).action.cat.codes for rule, post in posts.items()}
        rows.append(
            {"table": name, "share": share}
            | {rule: COSTS[y[target], a].mean() for rule, a in actions.items()}
        )
    results = pd.DataFrame(rows).groupby(["table", "share"]).mean()
    cases.show(results.assign(excess=results["adapted"] / results["true prevalence"] - 1))
    savings = results.rsub(results["unadapted"], axis=0).sum()
    print(f"The default keeps {savings['adapted'] / savings['drift=0']:.1%} of the saving of drift=0.\n")


def forecasts(repeats=40):
    """The forecast width over the width after really collecting more, on simulated normal classes."""
    rows = []
    for k, index in itertools.product((2, 4), range(repeats)):
        rng = np.random.default_rng(index)
        truth = rng.dirichlet(np.full(k, 3))
        y, target_y = np.tile(np.arange(k), 400), rng.choice(k, 2_000, p=truth)
        source, target = (rng.normal(size=(len(v), k)) + 1.5 * np.eye(k)[v] for v in (y, target_y))
        model = bs.ScoreModel().fit(source[: 100 * k], y[: 100 * k])
        now = model.adapt(target[:400])
        audited = np.where(np.arange(400) < 150, target_y[:400], np.nan)
        later = {
            ("source_labels", 300 * k): bs.ScoreModel().fit(source, y).adapt(target[:400]),
            ("target_rows", 1_600): model.adapt(target),
            ("audits", 150): model.adapt(target[:400], labels=audited),
        }
        for (more, n), post in later.items():
            forecast, width = now.forecast(**{more: n}).mean(), cases.judge_posterior(post, truth)["width"]
            rows.append(
                {
                    "classes": k,
                    "more": more,
                    "before": forecast["width"],
                    "forecast": forecast["forecast"],
                    "after": width,
                }
            )
    results = pd.DataFrame(rows).assign(error=lambda r: (r.forecast / r.after - 1).abs())
    cases.show(results.groupby(["classes", "more"]).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="Parquet tables with a label column")
    realised_cost(cases.load_tables(parser.parse_args().folder))
    forecasts()

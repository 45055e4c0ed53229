"""Imperfect tests: pools, validation studies, latent classes and post-stratification.

python benchmarks/imperfect.py calibration [NAME ...] [--cases N]
python benchmarks/imperfect.py census [--cases N]
python benchmarks/imperfect.py judges NATURAL [--peer PYTHON]
python benchmarks/imperfect.py speed

PYTHON is that of another environment, which has crowd-kit.
"""

import argparse
import json
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayesshift as bs
from bayesshift.inference import regression
from bayesshift.inference.model import draw_block
from bayesshift.parts import latent, populations
from bayesshift.parts.regression import DF, EFFECT, SPREAD

LABELS = 50
DAWID_SKENE = """
import json, sys, pandas as pd
from crowdkit.aggregation import DawidSkene
tables = (pd.DataFrame(rows).rename_axis("task").reset_index() for rows in json.load(sys.stdin))
long = (t.melt("task", var_name="worker", value_name="label").dropna() for t in tables)
print(json.dumps([DawidSkene(n_iter=100).fit_predict_proba(t)[1].mean() for t in long]))
"""

# Each of these draws the truth from the model's prior, and returns it with draws from the posterior.


def pools(rng):
    share, found, spared = rng.beta(2, 12), rng.beta(18, 2), rng.beta(48, 2)
    sizes, clean = [1, 5, 20], (1 - share) ** np.array([1, 5, 20])
    positives = rng.binomial(30, found * (1 - clean) + (1 - spared) * clean)
    rates = {"sensitivity": "beta(18,2)", "specificity": "beta(48,2)"}
    prior = bs.Prior(target_prevalence=[12, 2])
    post = bs.true_prevalence(positives, 30, pool_size=sizes, prior=prior, **rates)
    return share, post.prevalence[..., 1]


def rates_by_stratum(rng):
    spread = np.sqrt(2) * rng.lognormal(np.log(populations.SPREAD[0]), populations.SPREAD[1])
    shares, found = expit(rng.normal(rng.logistic(), spread, 4)), rng.beta([9, 18, 30, 8], 3)
    positives = pd.Series(rng.binomial(150, shares * found + (1 - shares) * 0.03))
    stated = {t: f"beta({a},3)" for t, a in enumerate([9, 18, 30, 8])}
    post = bs.true_prevalence(positives, 0 * positives + 150, sensitivity=stated, specificity=0.97)
    return shares.mean(), post.total[..., 1]


def studies(rng):
    share, (*others, spared) = rng.random(), expit(rng.normal(rng.normal(4, 2), abs(rng.normal()), 6))
    tried = [30, 70, 100, 300, 1000]
    counts = [*zip(rng.binomial(tried, others).tolist(), tried, strict=True)]
    positives = rng.binomial(3000, 0.85 * share + (1 - spared) * (1 - share))
    return share, bs.true_prevalence(positives, 3000, sensitivity=0.85, specificity=counts).prevalence[..., 1]


def latent_classes(rng, independent, n=300):
    while (right := rng.beta(2, 1, (4, 2))).mean() <= 0.5:
        pass
    share, odds = rng.random(), (not independent) * rng.random(2) * right.min(0) / (1 - right.min(0))
    seen, plain = (rng.random(n) < share).astype(int), odds / (1 + odds)
    correct = rng.random((n, 4)) < ((right - plain) / (1 - plain)).T[seen]
    results = np.where(correct | (rng.random(n) < plain[seen])[:, None], seen[:, None], 1 - seen[:, None])
    size = latent.TYPICAL * (1 - right.mean()) ** 2 * rng.lognormal(0, np.hypot(*latent.SHARED), 2)
    odds = (not independent) * np.expm1(np.minimum(size, 12)) * [share, 1 - share]
    wrong = odds / (1 + odds)
    labels = np.where(np.arange(n) < 10, seen ^ (rng.random(n) < wrong[seen]), np.nan)
    post = bs.LatentClassModel(independent=independent).adapt(results, labels=labels)
    return (1 - share) * wrong[0] + share * (1 - wrong[1]), post.prevalence[..., 1]


def multilevel(rng):
    """The part alone, since `adapt` centres its intercept on the data. The truth is an unsampled cell's."""
    values, member = regression.design(np.array([f"{a} | {b}" for a in range(4) for b in range(6)]))
    effects = rng.normal(0, EFFECT * np.sqrt(DF / rng.chisquare(DF, 2)) @ member)
    effects -= member.T @ (member @ effects / member.sum(1))
    level, worth = expit(rng.normal(-1, 1.5) + effects[values].sum(1)), rng.normal(0, SPREAD) ** -2
    yes = rng.binomial(40, rng.beta(worth * level + 1e-9, worth * (1 - level) + 1e-9))[1:, None]
    data = {"stratum_counts": np.stack([40.0 - yes, yes], -1), "cell_values": 1.0 * values[1:]}
    data |= {"column_values": member, "level_centre": -np.ones(1), "spread_unit": np.ones(1)}
    data["effect_scale"] = np.ones(1)
    drawn = draw_block(data, regression.starts(data, 600, rng), 2_000, rng, None)[0]
    return level[0], regression.levels(drawn, slice(None), values[:1])


PARTS = {
    "pools": pools,
    "rates_by_stratum": rates_by_stratum,
    "studies": studies,
    "latent_independent": partial(latent_classes, independent=True),
    "latent": partial(latent_classes, independent=False),
    "multilevel": multilevel,
}


def ranks(name, cases):
    found = (PARTS[name](np.random.default_rng([seed, 1])) for seed in range(cases))
    return np.array([np.mean(np.asarray(draws) < truth) for truth, draws in found])


def calibration(names, cases):
    for name in names or PARTS:
        gap = abs((own := ranks(name, cases)) - 0.5)
        held = f"50%: {np.mean(gap < 0.25):.3f}, 95%: {np.mean(gap < 0.475):.3f}"
        print(f"{name}, {cases} cases; {held}; uniform ranks, p = {stats.kstest(own, 'uniform').pvalue:.2f}")


def scored(rows):
    """Rows of the case's kind, the method, the truth, and an estimate with the ends of its interval."""
    table = pd.DataFrame(rows, columns=["kind", "method", "truth", "mean", "lower", "upper"])
    miss, width = (
        (table.lower - table.truth).clip(0) + (table.truth - table.upper).clip(0),
        table.upper - table.lower,
    )
    found = {"coverage": miss.eq(0).where(miss.notna()), "width": width, "score": width + 40 * miss}
    found = pd.DataFrame(found | {"error": abs(table["mean"] - table.truth)}, dtype=float)
    return found.groupby([table.kind, table.method], sort=False).mean().round(3).to_string()


def estimate(post, **options):
    return post.summary(**options).iloc[-1][["mean", "lower", "upper"]]


def survey(sizes, n, rng, base=-2.0):
    """A census, its cells' prevalences, and a sample that leans to the cells where that is high."""
    cells = pd.MultiIndex.from_product(map(range, sizes.values()), names=[*sizes]).to_frame(index=False)
    effect = sum(rng.normal(0, 0.5, size)[cells[name]] for name, size in sizes.items())
    truth, people = expit(base + effect + rng.normal(0, 0.2, len(cells))), rng.integers(100, 5000, len(cells))
    lean = people * np.exp(0.8 * effect + rng.normal(0, 0.7, len(cells)))
    own = rng.choice(len(cells), n, p=lean / lean.sum())
    ill = rng.random(n) < truth[own]
    rows = cells.iloc[own].assign(test=rng.random(n) < np.where(ill, 0.85, 0.02), score=rng.normal(2 * ill))
    return cells.assign(people=people), truth, rows.reset_index(drop=True)


def census(cases):
    rows, by = [], ["age", "region"]
    for seed in range(cases):
        rng, y = np.random.default_rng(seed), np.arange(2_000) % 2
        rates = {
            "sensitivity": (rng.binomial(200, 0.85), 200),
            "specificity": (rng.binomial(1000, 0.98), 1000),
        }
        test = bs.ConfusionModel.from_rates(**rates, result="test")
        scores = bs.ScoreModel().fit(pd.DataFrame({"score": rng.normal(2 * y)}), y)
        for kind, model, base in ("test", test, -2), ("rare, test", test, -4), ("scores", scores, -2):
            cells, truth, sample = survey({"age": 6, "region": 15}, 1_500, rng, base)
            post, total = (
                model.adapt(sample, by=by, population=cells, drift=0),
                np.average(truth, weights=cells.people),
            )
            rows += [(kind, "total", total, *estimate(post, total=True))]
            rows += [(kind, "total, not adjusted", total, *estimate(model.adapt(sample, drift=0)))]
            ages = (cells.people * truth).groupby(cells.age).sum() / cells.people.groupby(cells.age).sum()
            plain = model.adapt(sample, by="age", drift=0).summary()
            for name, own, found in (
                ("ages", ages, post.summary(by="age")),
                ("ages, not adjusted", ages, plain),
                ("cells", truth, post.summary()),
            ):
                found = found.iloc[1::2][["mean", "lower", "upper"]].to_numpy()
                rows += [(kind, name, one, *ends) for one, ends in zip(own, found, strict=True)]
    print(scored(rows))


def judge_cases(folder):
    """Each group's verdicts, as 0, 1 or blank, and its labels. Grades are cut where the labels are."""
    table = pd.read_parquet(folder / "xstest_judge_by_model.parquet")
    judge = (1 - table.gpt4_judge_full_compliance).where(table.gpt4_judge_unparsed == 0)
    tables = {
        "XSTest": (
            pd.concat([table.string_match_refusal, judge], axis=1),
            table.label == "refused",
            table.group,
        )
    }
    table = pd.read_parquet(folder / "judge_summeval_by_system.parquet")
    tables["SummEval"] = table.iloc[:, :6] >= 4, table.label == "good", table.group
    table = pd.read_parquet(folder / "judge_trecdl_by_query.parquet")
    grades = table.iloc[:, :13]
    tables["TREC"] = (grades >= 2).where(grades.notna()), table.label > "2", table.group
    for name, (verdicts, labels, groups) in tables.items():
        for _, own in verdicts.astype(float).groupby(groups):
            yield name, own, labels[own.index]


def judges(folder, peer):
    cases, rows, flagged = [*judge_cases(folder)], [], []
    for seed, (kind, verdicts, labels) in enumerate(cases):
        known = labels.sample(LABELS, random_state=seed)
        posts = {
            "default": bs.LatentClassModel().adapt(verdicts),
            "independent": bs.LatentClassModel(independent=True).adapt(verdicts),
            "with labels": bs.LatentClassModel().adapt(
                verdicts, labels=known.astype(float).reindex(labels.index)
            ),
        }
        rows += [(kind, name, labels.mean(), *estimate(post, batch=True)) for name, post in posts.items()]
        rest = stats.betabinom(len(labels) - LABELS, known.sum() + 1, LABELS - known.sum() + 1)
        alone = (known.sum() + np.array([rest.mean(), *rest.interval(0.95)])) / len(labels)
        rows += [(kind, "labels alone", labels.mean(), *alone)]
        rows += [(kind, "majority", labels.mean(), posts["default"].summary().naive.iloc[1], np.nan, np.nan)]
        failed = any(check.passed is False for check in posts["default"].checks)
        lower, upper = estimate(posts["default"], batch=True).iloc[1:]
        flagged.append((failed, not failed and not lower <= labels.mean() <= upper))
    if peer:
        sent = json.dumps([verdicts.to_numpy().tolist() for _, verdicts, _ in cases])
        done = subprocess.run(
            [peer, "-c", DAWID_SKENE], input=sent, stdout=subprocess.PIPE, text=True, check=True
        )
        for (kind, _, labels), share in zip(cases, json.loads(done.stdout), strict=True):
            rows.append((kind, "Dawid-Skene", labels.mean(), share, np.nan, np.nan))
    print(scored(rows))
    print(
        "Of {} cases, the default failed a check in {}, and missed unflagged in {}".format(
            len(cases), *np.sum(flagged, 0)
        )
    )


def speed():
    """Seconds for the second call of each."""
    joseph = pd.DataFrame({"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0], "n": [38, 2, 87, 35]})
    found = {"stool": "beta(4.44,13.31)", "serology": "beta(21.96,5.49)"}
    spared = {"stool": "beta(71.25,3.75)", "serology": "beta(4.1,1.76)"}
    clear = "368/371,30/30,70/70,1102/1102,300/300,311/311,500/500,198/200,99/99,29/31,146/150,105/108,50/52"
    herds = pd.DataFrame([[80, 210, 0.6, 0.9], [100, 189, 0.65, 0.95], [50, 124, 0.7, 0.99]])
    test = bs.ConfusionModel.from_rates(sensitivity=(170, 200), specificity=(980, 1000), result="test")
    cells, _, sample = survey({"age": 10, "region": 50, "school": 4}, 10_000, np.random.default_rng(0))
    calls = {
        "Joseph": lambda: bs.LatentClassModel(found, spared, True).adapt(joseph, counts="n"),
        "Joseph, tests that err together": lambda: bs.LatentClassModel(found, spared).adapt(
            joseph, counts="n"
        ),
        "Pools": lambda: bs.true_prevalence(10, 20, sensitivity=0.9, specificity=1, pool_size=5),
        "Herds": lambda: bs.true_prevalence(herds[0], herds[1], sensitivity=herds[2], specificity=herds[3]),
        "Gelman and Carpenter": lambda: bs.true_prevalence(
            50, 3330, sensitivity="78/85,27/37,25/35", specificity=clear
        ),
        "A census of 2,000 cells": lambda: test.adapt(
            sample, by=["age", "region", "school"], population=cells
        ),
    }
    for name, call in calls.items():
        call()
        start, post = time.perf_counter(), call()
        print(
            f"{name}: {time.perf_counter() - start:.2f} s, {post.draws.diagnostics.ess:,.0f} effective draws"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["calibration", "census", "judges", "speed"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--peer")
    args = parser.parse_args()
    {
        "calibration": lambda: calibration(args.words, args.cases or 200),
        "census": lambda: census(args.cases or 40),
        "judges": lambda: judges(Path(args.words[0]), args.peer),
        "speed": speed,
    }[args.job]()

"""Do the intervals hold under pure prior shift, on real tables and in the hard cases?

python benchmarks/intervals.py FOLDER [--suite NAME ...] [--repeats N]
"""

import argparse
import itertools
import time
from dataclasses import replace

import cases
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, ndtri, softmax

import bayesshift as bs


def failed(post, name):
    return any(check.name == name and check.passed is False for check in post.checks)


def features(tables, repeats):
    """Raw features through `bs.estimate`'s own choice of model, and through shared Gaussians."""
    rows = []
    for (name, table), regime, index in itertools.product(
        tables.items(), cases.REGIMES, range(repeats or 13)
    ):
        case = cases.draw_case(name, table, regime, 1_000 + index)
        source, target = case.frames()
        chosen, gaussian = (bs.fit(source, label="label", model=model) for model in (None, "gaussian"))
        posts = {"default": chosen.adapt(target), "drift=0": chosen.adapt(target, drift=0, draws=2_000)}
        for method, post in (posts | {"gaussian": gaussian.adapt(target, draws=2_000)}).items():
            key = {
                "method": method,
                "regime": regime,
                "table": name,
                "mixture fails": failed(post, "mixture"),
            }
            rows.append(key | cases.judge_posterior(post, case.prevalence))
    results = pd.DataFrame(rows)
    for by in ("method", ["method", "regime"]):
        cases.show(cases.summarise(results, by))
    cases.show(cases.summarise(results[results.method == "default"], "table"))
    cases.show(results.groupby("method")[["mixture fails"]].mean())


def scores(tables, repeats):
    """Four classifiers' scores: the prevalence, the rows' log loss, and the risk on held-out rows."""
    rows = []
    grid = itertools.product(tables.items(), cases.REGIMES, enumerate(cases.CLASSIFIERS), range(repeats or 8))
    for (name, table), regime, (c, kind), index in grid:
        case = cases.draw_case(name, table, regime, 2_000 + 4 * index + c)
        held, held_y = cases.unused_rows(table, case, most=2_000)
        source, both = cases.classifier_scores(replace(case, X_target=np.vstack([case.X_target, held])), kind)
        target, held = np.split(both, [len(case.y_target)])
        model, k = bs.ScoreModel().fit(source, case.y_source), len(case.classes)
        post, y = model.adapt(target), np.searchsorted(case.classes, case.y_target)
        row = {"classes": "2" if k == 2 else "3+", "regime": regime, "classifier": kind}
        row |= cases.judge_posterior(post, case.prevalence)
        row["score, drift=0"] = cases.judge_posterior(
            model.adapt(target, drift=0, draws=2_000), case.prevalence
        )["score"]
        row |= {f"{check} fails": failed(post, check) for check in ("mixture", "in_sample", "sampler")}
        rival = em_after_temperature_scaling(source, np.searchsorted(case.classes, case.y_source), target)
        for method, p in (("log loss", post.predict_proba(target)), ("log loss, EM", rival)):
            row[method] = -np.log(np.maximum(p[np.arange(len(y)), y], 1e-12)).mean()
        # The held-out risk is the truth only where those rows far outnumber the source's.
        if np.bincount(held_y).min() >= 3 * cases.REGIMES[regime].labels:
            costs = np.array([[0, 1], [4, 0]]) if k == 2 else 1 - np.eye(k)
            paid = costs[held_y, post.decide(held, costs).action.cat.codes]
            truth = case.prevalence @ (np.bincount(held_y, paid) / np.bincount(held_y))
            risk = post.compare(costs).loc["adapted"]
            row["risk covered"] = float(risk.risk_lower <= truth <= risk.risk_upper)
        rows.append(row)
    results = pd.DataFrame(rows).assign(all="all")
    for by in ("all", "classes", ["classes", "regime"], ["classes", "classifier"]):
        cases.show(cases.summarise(results, by))
    results["log loss less EM's"] = results["log loss"] - results["log loss, EM"]
    others = results.columns.difference(["classes", "regime", "classifier", "all", "coverage", "width"])
    cases.show(results[others].astype(float).agg(["count", "mean", "sem"]).T)
    cases.show(
        results.groupby(["classes", "classifier"])[["log loss", "log loss, EM", "risk covered"]].mean()
    )


def em_after_temperature_scaling(source, y, target):
    """The rival for row probabilities: one temperature and a bias for each class, then EM."""
    source, target = (np.log(np.maximum(p, 1e-12)) for p in (source, target))
    truth = np.eye(source.shape[1])[y]

    def loss(terms):
        log_p = log_softmax(terms[0] * source + terms[1:], axis=1)
        error = (np.exp(log_p) - truth) / len(y)
        return -log_p[truth > 0].mean(), np.append((error * source).sum(), error.sum(0))

    terms = minimize(loss, np.append(1, np.zeros(truth.shape[1])), jac=True, method="L-BFGS-B").x
    q, share = softmax(terms[0] * target + terms[1:], axis=1), truth.mean(0)
    return bs.correct(q + 1e-300, source=share, target=bs.em(q, source=share).prevalence + 1e-300)


def unbalanced(tables, repeats):
    """A source whose commonest class has three times the labels of its rarest, so that it seems natural."""
    rows = []
    for (name, table), regime, index in itertools.product(tables.items(), cases.REGIMES, range(repeats or 8)):
        case, rng = cases.draw_case(name, table, regime, 6_000 + index), np.random.default_rng(index)
        if (k := len(case.classes)) > 10:
            continue
        y = np.searchsorted(case.classes, case.y_source)
        keep = rng.random(len(y)) < rng.permutation(np.geomspace(1, 1 / 3, k))[y]
        (source, target), (own, new) = (
            case.frames(),
            cases.classifier_scores(case, [*cases.CLASSIFIERS][index % 4]),
        )
        models = {"scores": (bs.ScoreModel().fit(own[keep], y[keep]), new)}
        models["Gaussians"] = bs.fit(source[keep], label="label", model="gaussian"), target
        for (kind, (model, X)), drift in itertools.product(models.items(), (None, 0)):
            post = model.adapt(X, drift=drift, draws=1_000, seed=index)
            rows.append(
                {"evidence": kind, "drift": str(drift)} | cases.judge_posterior(post, case.prevalence)
            )
    cases.show(cases.summarise(pd.DataFrame(rows), ["evidence", "drift"]))


def hard(tables, repeats):
    """The cases in which a plain normal approximation fails, with logistic regression's scores."""
    rows = []
    for (name, table), index in itertools.product(tables.items(), range(repeats or 20)):
        case, rng = cases.draw_case(name, table, "usual", 3_000 + index), np.random.default_rng(index)
        pool, pool_y = cases.unused_rows(table, replace(case, X_target=case.X_target[:0]), most=500)
        source, pool = cases.classifier_scores(replace(case, X_target=pool), "logistic")
        y, k = np.searchsorted(case.classes, case.y_source), len(case.classes)
        present = rng.choice(k, max(k // 4, 1 if k == 2 else 2), replace=False)
        sparse = np.bincount(present, rng.dirichlet(np.ones(len(present))), k)
        short = rng.integers(k)
        two = np.flatnonzero((y != short) | ((y == short).cumsum() <= 2))
        noise = rng.random((len(y) + len(pool), k))
        for kind, (own, own_y, target, truth, n) in {
            "prevalence 0 or 1" if k == 2 else "most classes absent": (source, y, pool, sparse, 500),
            "useless scores": (noise[: len(y)], y, noise[len(y) :], case.prevalence, 200),
            "two labels in a class": (source[two], y[two], pool, case.prevalence, 200),
            "five target rows": (source, y, pool, case.prevalence, 5),
        }.items():
            room = np.min(0.8 * np.bincount(pool_y) / np.maximum(truth, 1e-9))
            counts = rng.multinomial(min(n, int(room)), truth)
            picked = np.concatenate(
                [rng.permutation(np.flatnonzero(pool_y == j))[:c] for j, c in enumerate(counts)]
            )
            post = bs.ScoreModel().fit(own, own_y).adapt(target[picked], draws=2_000)
            row = {"case": kind, "classes": "2" if k == 2 else "3+"} | cases.judge_posterior(post, truth)
            rows.append(row)
            if kind == "most classes absent":
                found = post.summary().iloc[present]
                rows.append(
                    row
                    | {"case": "the same, present classes only"}
                    | cases.judge(found.lower, found.upper, truth[present])
                )
    cases.show(cases.summarise(pd.DataFrame(rows).sort_values(["case", "classes"]), ["case", "classes"]))


def new_class(tables, repeats):
    """How often the mixture check fails when a fifth of the target is a class that the source lacks."""
    rows = []
    for (name, table), index in itertools.product(tables.items(), range(repeats or 20)):
        classes, rng = np.unique(table.label), np.random.default_rng(index)
        if len(classes) < 3:
            continue
        withheld = table.label == rng.choice(classes)
        case = cases.draw_case(name, table[~withheld], "usual", 4_000 + index)
        new = table[withheld].drop(columns="label").sample(len(case.y_target) // 4, random_state=index)
        case = replace(case, X_target=np.vstack([case.X_target, new.to_numpy(float)]))
        source, target = cases.classifier_scores(case, "logistic")
        model = bs.ScoreModel()
        posts = {
            "features": bs.estimate(*case.frames(), label="label", draws=1_000),
            "scores": model.fit(source, case.y_source).adapt(target, draws=1_000),
        }
        rows.append({"table": name} | {kind: failed(post, "mixture") for kind, post in posts.items()})
    results = pd.DataFrame(rows)
    cases.show(
        pd.concat([results, results.assign(table=f"all {len(rows)} cases")])
        .groupby("table", sort=False)
        .mean()
    )


def bound(_, repeats):
    """Two normal classes, against two oracles.

    One knows both classes' densities. The other is told the best h and its variances, but must learn its
    class means from the same labels: the limit for any method that assumes no form for the classes.
    """
    rows, grid = [], (np.arange(1_000) + 0.5) / 1_000
    shares, normal = np.column_stack([1 - grid, grid]), ndtri(grid)
    for (regime, spec), index in itertools.product(cases.REGIMES.items(), range(repeats or 200)):
        rng, gap, n = np.random.default_rng(index), 1 + index % 3, spec.target_rows
        share = rng.uniform(*(spec.rare or (0, 1)))
        y, truth = np.repeat([0, 1], spec.labels), np.array([1 - share, share])
        source, target = rng.normal(gap * y), rng.normal(gap * (rng.random(n) < share))
        odds = np.diff(np.log(truth / n + truth**2 / spec.labels))[0] - gap**2 / 2
        h_source, h_target, h_classes = (
            expit(gap * x + odds) for x in (source, target, normal + np.array([[0], [gap]]))
        )
        variance = (shares / n + shares**2 / spec.labels) @ h_classes.var(1)
        variance += grid * (1 - grid) * np.ptp(h_classes.mean(1)) ** 2 / n
        residual = h_target.mean() - shares @ h_source.reshape(2, -1).mean(1)
        oracles = {
            "knows the densities": np.log1p(np.outer(grid, np.expm1(gap * target - gap**2 / 2))).sum(1),
            "knows the best h": -(residual**2 / variance + np.log(variance)) / 2,
        }
        for method, log_posterior in oracles.items():
            lower, upper = grid[softmax(log_posterior).cumsum().searchsorted([0.025, 0.975])]
            rows.append({"regime": regime, "method": method} | cases.judge(lower, upper, share))
        post = bs.ScoreModel().fit(source, y).adapt(target, drift=0, draws=2_000)
        rows.append({"regime": regime, "method": "bayesshift, drift=0"} | cases.judge_posterior(post, truth))
    for by in ("method", ["regime", "method"]):
        cases.show(cases.summarise(pd.DataFrame(rows), by))


def text(_, repeats):
    """`bs.estimate` on 20,000 rows a side of 60 text columns with 500 values each, and its seconds."""
    rows, values = [], np.array([*map("".join, itertools.product("abcdefgh", repeat=3))])
    for (kind, power), index in itertools.product({"even": 0, "Zipf": 1}.items(), range(repeats or 2)):
        rng = np.random.default_rng(index)
        chance = softmax(rng.normal(0, 0.15, (60, 2, 500)) - power * np.log(np.arange(1, 501)), axis=2)
        y = rng.random((2, 20_000)) < [[0.5], [0.2]]
        cells = [np.where(y, rng.choice(500, y.shape, p=b), rng.choice(500, y.shape, p=a)) for a, b in chance]
        source, target = (pd.DataFrame(values[side]).add_prefix("x") for side in np.stack(cells, axis=2))
        start, used = time.perf_counter(), time.process_time()
        post = bs.estimate(source.assign(label=y[0]), target, label="label")
        row = {"values": kind, "seconds": time.perf_counter() - start, "CPU": time.process_time() - used}
        rows.append(row | cases.judge_posterior(post, [0.8, 0.2]))
    cases.show(pd.DataFrame(rows))


if __name__ == "__main__":
    every = features, scores, unbalanced, hard, new_class, bound, text
    suites = {suite.__name__: suite for suite in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="Parquet tables with a label column")
    parser.add_argument("--suite", choices=suites, nargs="+", default=list(suites))
    parser.add_argument("--repeats", type=int, help="cases for each table and regime")
    arguments = parser.parse_args()
    for suite in arguments.suite:
        print(f"## {suite}: {suites[suite].__doc__}\n")
        suites[suite](cases.load_tables(arguments.folder), arguments.repeats)

"""Save a sample of every stored record, with its answers, using whichever bayesshift is on the path.

Run it once for each released format, from that release: python tests/saved/make.py v2
Names after that add or replace just those samples.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit, softmax
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesshift as bs

HERE = Path(__file__).parent
THREE = ["p_a", "p_b", "p_c"]


def table(n, share, rng):
    y = (rng.random(n) < share).astype(int)
    kind = np.where(y, "a", rng.choice(["b", "c"], n))
    x, z = rng.normal(2 * y), rng.normal(y / 2)
    frame = pd.DataFrame({"x": x, "z": z, "p": expit(2 * x - 2), "gappy": np.where(z > 1.5, np.nan, z)})
    frame[THREE] = softmax(rng.normal(2 * (kind[:, None] == np.array(["a", "b", "c"]))), axis=1)
    return frame.round(4).assign(
        flag=x > 1,
        grade=np.digitize(x, [-0.5, 0.3, 1, 1.7, 2.5]),
        site=rng.choice(["north", "south", "west"], n),
        week=rng.integers(1, 5, n),
        w=rng.integers(1, 4, n),
        y=y,
        kind=kind,
        audited=np.where(np.arange(n) % 5 == 0, y, np.nan),
    )


def models(source):
    two = {"label": "y", "features": ["x", "z"]}
    prior = bs.Prior([[0, 0], [2, 0.5]], 0.5, 1, 10, [2, 2], {0: 3, 1: 2})
    forest = RandomForestClassifier(4, min_samples_leaf=10)
    return {
        "known": bs.GaussianModel.from_params(
            pd.DataFrame({"x": [0, 2], "z": [0, 0.5]}), {0: 1, 1: 1.2}, [0.5, 0.5]
        ),
        "priors": bs.fit(source, **two, model="gaussian_per_class", prior=prior),
        "text": bs.fit(source, label="kind", features=["x", "gappy", "site"], model="gaussian", positive="a"),
        "forest": bs.fit(source, **two, model=forest),
        "logistic": bs.fit(source, **two, model=LogisticRegression()),
        "scaled": bs.fit(source, **two, model=make_pipeline(StandardScaler(), LogisticRegression())),
        "scaled_trees": bs.fit(
            source, **two, model=make_pipeline(StandardScaler(), ExtraTreesClassifier(4, min_samples_leaf=10))
        ),
        "groups": bs.fit(source, label="y", score="p", features=["z"], groups="site", weights="w"),
        "three": bs.fit(source, label="kind", score=THREE, positive="a"),
        "trained": bs.ScoreModel(trained_prevalence=[0.5, 0.5]).fit(source[["p"]]),
        "beta": bs.fit(source, label="y", score="p", model="beta"),
        "trees": bs.fit(source, **two, model="trees"),
        "grades": bs.fit(source, label="y", result="grade"),
    }


def posteriors(fitted, source, target):
    few, flag = {"draws": 200}, bs.fit(source, label="y", result="flag")
    one_table = target.assign(y=target.audited)
    return {
        "strata": fitted["groups"].adapt(
            target, by="site", weights="w", population={"north": 5, "south": 3, "west": 1}, **few
        ),
        "periods": fitted["three"].adapt(target, by="week", ordered=True, **few),
        "audits": fitted["scaled"].adapt(target, labels="audited", audit="random", **few),
        "audited_strata": flag.adapt(target, labels="audited", by="site", **few),
        "paired": bs.estimate(
            one_table.assign(case=np.arange(200) // 2, side=np.arange(200) % 2),
            label="y",
            score="grade",
            by="side",
            cluster="case",
            **few,
        ),
        "one_table": bs.estimate(one_table, label="y", score="p", audit="random", **few),
        "results": flag.adapt(target, **few),
        "counts": bs.true_prevalence(
            {"north": 30, "south": 90},
            {"north": 1000, "south": 1200},
            sensitivity="0.8..0.95",
            specificity=(399, 401),
            audits={"north": (1, 20)},
            **few,
        ),
        "beliefs": bs.true_prevalence(
            60,
            300,
            sensitivity=pm.TruncatedNormal.dist(0.9, 0.05, lower=0.7, upper=1),
            specificity=pm.Beta.dist(90, 3),
            prior=bs.Prior(target_prevalence=pm.Uniform.dist(0.1, 0.3)),
            **few,
        ),
        "latent": bs.LatentClassModel().adapt(source[["x", "z", "p"]] > 0.5, by=source.site, draws=100),
        "stated": fitted["priors"].adapt(prevalence=[0.8, 0.2], **few),
        "few_rows": fitted["forest"].adapt(target[:6], **few),
        "em": fitted["logistic"].adapt(target, method="em", **few),
        "joint": bs.fit(source, label="y", features=["x", "z"], model="gaussian").adapt(
            target, method="joint", **few
        ),
    }


def rarer(source):
    copies = pd.concat([source, source.sample(100, replace=True, random_state=0)])
    marked = source.assign(z=source.z + 5 * source.y, y=source.y.map({0: "9", 1: "10"}))
    rng = np.random.default_rng(1)
    weeks = pd.concat(
        [table(60, share, rng).assign(week=week) for week, share in enumerate([0.1, 0.7, 0.3, 0.5])]
    )
    mixed = table(400, 0.3, rng)
    mixed[THREE] = softmax(
        np.log(mixed[THREE] + 1e-4) @ np.array([[1, 1, 0], [0, 0.1, 1], [0, 0, 0.1]]), axis=1
    )
    many = table(800, 0.5, np.random.default_rng(2))
    many["grade"] = (many.grade + 6 * (np.arange(800) % 6)).astype(str)  # text, with over 30 categories
    return {
        "stack": bs.fit(many, label="y", features=["z", "grade"], model="trees"),
        "timed": bs.fit(weeks, label="y", score="p", time="week"),
        "weekly": bs.estimate(
            weeks.assign(y=weeks.y.where(weeks.week < 3)), label="y", score="p", time="week", draws=200
        ),
        "verdicts": bs.estimate(source, mixed, label="y", result="flag", draws=200),
        "mixing": bs.fit(mixed, label="kind", score=THREE, positive="a"),
        "judges": bs.fit(source, label="y", score=["x", "z"], confirm="x"),
        "copies": bs.fit(copies, label="y", features=["x", "z"], model="gaussian"),
        "markers": bs.fit(marked, label="y", features=["x", "z"], model=LogisticRegression(), confirm="z"),
        "flawless": bs.fit(source.assign(x=source.x / 9 + 2 * source.y), label="y", score="x"),
    }


def adapted(loaded, target):
    if isinstance(loaded, bs.Posterior):
        return loaded
    # A model's default answer may improve with a release. That under a pure prior shift stays.
    return loaded.adapt(target, drift=0, **{"confirm": "x"} if getattr(loaded.fit_, "overfit", ()) else {})


def answers(post, target):
    """What a posterior says. The test calls this too."""
    target = target.drop(columns="week") if getattr(post.problem, "periods", None) else target
    rows = target[:4] if post.problem.source.label or hasattr(post.evidence, "features") else None
    if post.method == "latent":
        rows = target[["x", "z", "p"]][:4] > 0.5
    if rows is None:
        rows = target.p[:4] if hasattr(post.evidence, "trusted") else target.flag[:4]
    return {
        "summary": post.summary()[["mean", "sd", "lower", "upper"]].to_numpy().tolist(),
        "p": post.predict_proba(rows).tolist(),
        "p_width": np.diff(post.predict_interval(rows))[..., 0].tolist(),
        "risk": post.compare(1 - np.eye(len(post.classes))).iloc[:, :3].to_numpy().tolist(),
        "checks": {check.name: check.passed for check in post.checks},
    }


if __name__ == "__main__":
    folder, rng = HERE / sys.argv[1], np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    source, target = table(150, 0.5, rng), table(200, 0.25, rng)
    target.to_csv(folder / "target.csv", index=False)
    fitted, file = models(source), folder / "answers.json"
    expected = json.loads(file.read_text()) if file.exists() else {}
    samples = fitted | posteriors(fitted, source, target) | (priced := rarer(source))
    for name in sys.argv[2:] or samples:
        saved = samples[name]
        saved.save(folder / f"{name}.nc", keep=["w"] * (name in priced))
        loaded = bs.load(folder / f"{name}.nc")
        expected[name] = answers(adapted(loaded, target), target)
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")

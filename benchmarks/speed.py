"""Time the public calls and commands. Run it alone on the machine.

python benchmarks/speed.py [--suite cold|rows|stream|periods|growth] [--rows N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cases
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

import bayesshift as bs

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
COMMAND = [sys.executable, "-m", "bayesshift"]
rng = np.random.default_rng(0)


def best(work, repeat=3):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def run(*command):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def table(n, k=2, d=10, share=None):
    """Normal features; with two classes, also their calibrated score."""
    y = rng.choice(k, n, p=share)
    centres = np.random.default_rng(1).normal(size=(k, d))
    centres *= 1.5 / np.linalg.norm(centres, axis=1, keepdims=True)
    frame = pd.DataFrame(rng.normal(centres[y])).add_prefix("x").assign(y=y)
    return frame.assign(score=expit(frame.iloc[:, :d] @ (centres[1] - centres[0]))) if k == 2 else frame


def cold(folder, _):
    """Whole commands, on 5,000 source and 5,000 target rows of 20 features."""
    files = folder / "source.csv", folder / "target.csv"
    for path in files:
        table(5_000, d=20).to_csv(path, index=False)
    estimate = [*COMMAND, "estimate", *files, "--label", "y"]
    used = "numpy, pandas, pyarrow.csv, scipy.optimize, arviz_stats.base, sklearn.ensemble"
    commands = {
        "--help": [*COMMAND, "--help"],
        "importing the libraries that the default path uses": [sys.executable, "-c", f"import {used}"],
        "importing those, pymc and arviz": [sys.executable, "-c", f"import {used}, pymc, arviz"],
        "estimate, features": [*estimate, "--exclude", "score"],
        "estimate, scores": [*estimate, "--score", "score"],
        "estimate, scores, with a report": [
            *estimate,
            "--score",
            "score",
            "--report",
            folder / "report.html",
        ],
        "counts": [*COMMAND, "counts", 50, 3330, "--sensitivity", "103/122", "--specificity", "399/401"],
        "demo": [*COMMAND, "demo", "--report", folder / "report.html"],
    }
    cases.show(
        pd.Series({name: best(lambda c=c: run(*c)) for name, c in commands.items()}).to_frame("seconds")
    )


def rows(folder, _):
    """A million rows of two classes; 1,000 strata of 200 rows; a report on 10,000 rows."""
    source, target, found = table(2_000), table(1_000_000, share=[0.8, 0.2]), {}
    for name, options in {
        "scores": {"score": "score"},
        "Gaussian": {"model": "gaussian", "exclude": "score"},
    }.items():
        model = bs.fit(source, label="y", **options)
        post, fixed, evidence = (
            model.adapt(target[:5_000]),
            model.adapt(prevalence=[0.8, 0.2]),
            model.fit_.evidence,
        )
        columns = target[list(target.filter(like="score" if name == "scores" else "x"))].to_numpy()

        def plug_in(evidence=evidence, columns=columns):
            return bs.correct(
                expit(np.diff(evidence.log_ratio(evidence.scores(columns)))[:, 0]), source=0.5, target=0.2
            )

        calls = {
            "adapt": lambda m=model: m.adapt(target),
            "one set of parameters, one prevalence": plug_in,
            "predict_proba, fixed prevalence": lambda p=fixed: p.predict_proba(target),
            "predict_interval": lambda p=post: p.predict_interval(target),
            "decide": lambda p=post: p.decide(target, COSTS),
        }
        found[name] = {call: best(work, 2) for call, work in calls.items()}
    cases.show(pd.DataFrame(found))
    model, report = bs.fit(source, label="y", score="score"), folder / "report.html"
    strata = best(lambda: model.adapt(target[:200_000], by=np.arange(200_000) % 1_000).summary(), 1)
    post = model.adapt(target[:10_000])
    first = best(lambda: post.report(report, costs=COSTS), 1)
    print(
        f"1,000 strata: {strata:.2f} s. First report: {first:.2f} s, {report.stat().st_size / 1e6:.2f} MB.\n"
    )


STREAM = """
import sys, timeit, pyarrow.parquet as pq, bayesshift as bs
model = bs.load(sys.argv[1])
adapt = min(timeit.repeat(lambda: model.adapt(sys.argv[2]), number=1, repeat=3))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
read = min(timeit.repeat(lambda: pq.read_table(sys.argv[2]), number=1, repeat=3))
print(adapt, read, int(peak) / 1e6)
"""


def stream(folder, most):
    """Scores from Parquet, in a process of their own so that its peak memory is theirs (Linux only)."""
    found, path = {}, folder / "scores.parquet"
    for k, n in ((2, 10**7), (2, most), (3, 10**7)):
        names = ["score"] if k == 2 else ["x0", "x1", "x2"]
        bs.fit(table(2_000, k, 3), label="y", score=names).save(folder / "model.nc")
        with pq.ParquetWriter(path, pa.schema([(name, pa.float64()) for name in names])) as writer:
            for _ in range(n // 10**6):
                writer.write_table(pa.Table.from_pandas(table(10**6, k, 3)[names], preserve_index=False))
        found[k, n] = map(float, run(sys.executable, "-c", STREAM, folder / "model.nc", path).split())
    cases.show(
        pd.DataFrame(
            {key: list(v) for key, v in found.items()}, ["adapt, s", "pyarrow's read, s", "peak GB"]
        ).T
    )


def periods(folder, _):
    """Fifty periods of 5,000 rows, once warm."""
    week = np.repeat(np.arange(50), 5_000)
    y = rng.random(len(week)) < expit(-2 + rng.normal(0, 0.15, 50).cumsum())[week]
    frame = pd.DataFrame({"week": week, "s": rng.normal(1.5 * y + rng.normal(0, 0.1, 50)[week]), "y": y * 1})
    roles = {"label": "y", "score": "s", "time": "week"}
    for known in (48, 25, 10):
        late = frame.assign(y=frame.y.where(week < known))
        print(f"{known} labelled: {best(lambda late=late: bs.estimate(late, **roles), 2):.2f} s")
    print(f"backtest: {best(lambda: bs.backtest(frame, **roles, costs=COSTS), 1):.1f} s")
    frame.assign(y=frame.y.where(week < 48)).to_csv(path := Path(folder) / "weeks.csv", index=False)
    command = [*COMMAND, "estimate", path, "--label", "y", "--score", "s", "--time", "week"]
    print(f"48 labelled, as a cold command: {best(lambda: run(*command), 2):.2f} s")


def growth(folder, _):
    """Every call at one size and at ten times it, in seconds."""
    sizes = {
        "10 classes": (1_000, 10, 20, 2_000),
        "100 classes": (10_000, 100, 20, 20_000),
        "100 features": (5_000, 2, 100, 5_000),
        "1,000 features": (5_000, 2, 1_000, 5_000),
        "100,000 labels": (10**5, 2, 10, 5_000),
        "1,000,000 labels": (10**6, 2, 10, 5_000),
    }
    cases.show(pd.DataFrame({name: every_call(folder, *size) for name, size in sizes.items()}))


def every_call(folder, labels, k, d, n):
    source, target = (table(size, k, d).drop(columns="score", errors="ignore") for size in (labels, n))
    costs, times = 1 - np.eye(k), {}

    def timed(name, work):
        start = time.perf_counter()
        result = work()
        times[name] = time.perf_counter() - start
        return result

    timed("fit, choosing a model", lambda: bs.fit(source, label="y"))
    model = timed("fit, Gaussian", lambda: bs.fit(source, label="y", model="gaussian"))
    post = timed("adapt", lambda: model.adapt(target))
    timed("summary and checks", lambda: (post.summary(), post.checks))
    timed("predict_interval, 1,000 rows", lambda: post.predict_interval(target[:1_000]))
    timed("decide, 1,000 rows", lambda: post.decide(target[:1_000], costs))
    timed("risk", lambda: post.risk(costs))
    timed("idata", lambda: post.idata)
    timed("report", lambda: post.report(folder / "report.html", costs=costs))
    timed("save", lambda: post.save(folder / "post.nc"))
    timed("load", lambda: bs.load(folder / "post.nc"))
    return times | {"file, MB": (folder / "post.nc").stat().st_size / 1e6}


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (cold, rows, stream, periods, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suites, nargs="+", default=list(suites))
    parser.add_argument("--rows", type=int, default=10**8, help="the longest stream, in whole millions")
    arguments = parser.parse_args()
    for suite in arguments.suite:
        print(f"## {suite}: {suites[suite].__doc__}\n")
        with tempfile.TemporaryDirectory() as scratch:
            suites[suite](Path(scratch), arguments.rows)

"""Time the public calls and commands, as tables for docs/benchmarks.md. Run it alone on the machine.

python benchmarks/speed.py [--suite cold rows stream periods calls choice]
python benchmarks/speed.py --suite billion [--rows N]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

import bayesshift as bs

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
COMMAND = [sys.executable, "-m", "bayesshift"]
SHARES = {2: [0.8, 0.2], 3: [0.5, 0.3, 0.2]}
WORKERS, CAP, PARTITION = 2, "1GB", 2_000_000
rng = np.random.default_rng(0)


def best(work, repeat=2):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def run(*command):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def show(title, columns):
    """A Markdown table of {column: {row: value}}, to two figures."""

    def cell(value):
        if isinstance(value, str):
            return value
        return "" if pd.isna(value) else f"{value:,.0f}" if value >= 9.95 else f"{max(value, 0.001):#.2g}"

    frame = pd.DataFrame(columns)
    lines = [[title, *frame], ["---"] * (1 + frame.shape[1]), *frame.map(cell).itertuples()]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)


def table(n, k=2, d=10, share=None):
    """Normal features; with two classes, also their calibrated score."""
    y = rng.choice(k, n, p=share)
    centres = np.random.default_rng(1).normal(size=(k, d))
    centres *= 1.5 / np.linalg.norm(centres, axis=1, keepdims=True)
    frame = pd.DataFrame(rng.normal(centres[y])).add_prefix("x").assign(y=y)
    return frame.assign(score=expit(frame.iloc[:, :d] @ (centres[1] - centres[0]))) if k == 2 else frame


def scores(seed, n, share):
    """One margin for two classes, else one a class; and the classes."""
    own = np.random.default_rng(seed)
    y = (own.random(n) > np.cumsum(share)[:-1, None]).sum(0)
    classes = range(len(share) == 2, len(share))
    return pd.DataFrame({f"s{k}": own.standard_normal(n) + 2.0 * (y == k) for k in classes}, copy=False), y


def score_model(k):
    return bs.ScoreModel().fit(*scores(10**6, 2_000, [1 / k] * k))


def cold(folder, _):
    source, target, many, model, post, report = (
        folder / name for name in ("s.csv", "t.csv", "many.csv", "model.nc", "post.nc", "report.html")
    )
    for path in source, target:
        table(5_000, d=20).to_csv(path, index=False)
    table(10**6)[["score"]].to_csv(many, index=False)
    estimate, score = ["estimate", source, target, "--label", "y"], ["--score", "score"]
    costs = ["--false-positive", 1, "--false-negative", 4]
    commands = {
        "`--help`": ["--help"],
        "`counts`": ["counts", 50, 3330, "--sensitivity", "103/122", "--specificity", "399/401"],
        "`estimate` on scores": [*estimate, *score],
        "`estimate` on 20 features": [*estimate, "--exclude", "score"],
        "`fit` on scores": ["fit", source, "--label", "y", *score, "--save", model],
        "`adapt`, and save": ["adapt", model, target, "--save", post],
        "`adapt` to 10⁶ rows of CSV, and write each row's action": [
            "adapt",
            model,
            many,
            *costs,
            "--output",
            folder / "rows.csv",
        ],
        "`report`, with costs": ["report", post, *costs, "--report", report],
        "`demo`": ["demo", "--report", report],
    }
    times = {
        "Importing PyMC and ArviZ, for comparison": best(
            partial(run, sys.executable, "-c", "import pymc, arviz")
        )
    }
    times |= {name: best(partial(run, *COMMAND, *own), 1) for name, own in commands.items()}
    show("Cold command, 5,000 rows a side", {"Seconds": times})


def rows(folder, _):
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    source, target, found = table(2_000), table(10**6, share=SHARES[2]), {}
    names, prices = list(source.filter(like="x")), bs.Costs.binary(false_positive=1, false_negative="price")
    target["price"] = rng.lognormal(1, 1, len(target))
    models = {
        "One score": bs.ScoreModel().fit(source[["score"]], source.y),
        "10 features, shared covariance": bs.GaussianModel().fit(source[names], source.y),
        "10 features, one a class": bs.GaussianModel("per_class").fit(source[names], source.y),
    }
    for name, model in models.items():
        post = model.adapt(target[:5_000])
        calls = {
            "`adapt`": partial(model.adapt, target),
            "`predict_proba`": partial(post.predict_proba, target),
            "`predict_interval`": partial(post.predict_interval, target),
            "`decide`": partial(post.decide, target, COSTS),
            "`decide`, with costs by row": partial(post.decide, target, prices),
        }
        found[name] = {call: best(work) for call, work in calls.items()}
    show("10⁶ rows of two classes", found)
    qda, features = QuadraticDiscriminantAnalysis().fit(source[names], source.y), target[names]
    three, model = scores(0, 10**5, SHARES[3])[0], models["One score"]
    others = {
        "scikit-learn's QDA probabilities of the same 10⁶ rows": partial(qda.predict_proba, features),
        "`predict_proba`, 10⁵ rows of three classes": partial(
            score_model(3).adapt(three).predict_proba, three
        ),
        "`adapt` and `summary`, 1,000 strata of 200 rows": lambda: model.adapt(
            target[:200_000], by=np.arange(200_000) % 1_000
        ).summary(),
    }
    show("Beside those", {"Seconds": {name: best(work) for name, work in others.items()}})


STREAM = """
import sys, timeit, pyarrow.parquet as pq, bayesshift as bs
model = bs.load(sys.argv[1])
adapt = min(timeit.repeat(lambda: model.adapt(sys.argv[2]), number=1, repeat=3))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
read = min(timeit.repeat(lambda: pq.read_table(sys.argv[2]), number=1, repeat=2))
print(adapt, read, int(peak) / 1e6)
"""


def stream(folder, _):
    """Each file is read in a process of its own, so that the peak memory is its own (Linux only)."""
    import dask.dataframe as dd

    found, path, loads = {}, folder / "scores.parquet", []
    for name, k, millions in (
        ("10⁷, one score", 2, 10),
        ("10⁸, one score", 2, 100),
        ("10⁷, three classes", 3, 10),
    ):
        score_model(k).save(folder / "model.nc")
        parts = (pa.Table.from_pandas(scores(i, 10**6, SHARES[k])[0]) for i in range(millions))
        with pq.ParquetWriter(path, pa.Schema.from_pandas(scores(0, 1, SHARES[k])[0])) as writer:
            for part in parts:
                writer.write_table(part)
        values = map(float, run(sys.executable, "-c", STREAM, folder / "model.nc", path).split())
        found[name] = dict(zip(("`adapt`", "PyArrow's read", "Peak memory, GB"), values, strict=True))
    show("Rows of Parquet", found)

    def load(seed):
        loads.append(seed)
        return scores(seed, 10_000, SHARES[2])[0]

    score_model(2).adapt(dd.from_map(load, range(40), meta=scores(0, 1, SHARES[2])[0]).shuffle("s1"))
    print(f"A shuffled Dask frame of 40 partitions took {len(loads)} loads.\n")


def periods(folder, _):
    week = np.repeat(np.arange(50), 5_000)
    y = rng.random(len(week)) < expit(-2 + rng.normal(0, 0.15, 50).cumsum())[week]
    frame = pd.DataFrame({"week": week, "s": rng.normal(1.5 * y + rng.normal(0, 0.1, 50)[week]), "y": y * 1})
    roles, times = {"label": "y", "score": "s", "time": "week"}, {}
    for known in (48, 10):
        late = frame.assign(y=frame.y.where(week < known))
        times[f"`estimate`, with {known} of them labelled"] = best(partial(bs.estimate, late, **roles))
    frame.assign(y=frame.y.where(week < 48)).to_csv(path := folder / "weeks.csv", index=False)
    command = [*COMMAND, "estimate", path, "--label", "y", "--score", "s", "--time", "week"]
    times["The first of those as a cold command"] = best(partial(run, *command), 1)
    times["`backtest`, with costs"] = best(partial(bs.backtest, frame, **roles, costs=COSTS), 1)
    show("Fifty periods of 5,000 rows", {"Seconds": times})


def calls(folder, _):
    sizes = {
        "Small": (2_000, 2, 10, 5_000),
        "10 classes": (1_000, 10, 20, 2_000),
        "100 classes": (10_000, 100, 20, 20_000),
        "1,000 features": (5_000, 2, 1_000, 5_000),
        "10⁶ labels": (10**6, 2, 10, 5_000),
    }
    every_call(folder, *sizes["Small"])  # so that no column pays for the imports
    show("Gaussian model", {name: every_call(folder, *size) for name, size in sizes.items()})


def every_call(folder, labels, k, d, n):
    source, target = (table(size, k, d).drop(columns="score", errors="ignore") for size in (labels, n))
    costs, few, times = 1 - np.eye(k), target[:1_000], {}

    def timed(name, work):
        start = time.perf_counter()
        result = work()
        times[name] = time.perf_counter() - start
        return result

    model = timed("`fit`", lambda: bs.fit(source, label="y", model="gaussian"))
    post = timed("`adapt`", lambda: model.adapt(target))
    timed("`report`", lambda: post.report(folder / "report.html", costs=costs))
    timed("`idata`, `save`", lambda: post.save(folder / "post.nc"))
    times["Its file, MB"] = (folder / "post.nc").stat().st_size / 1e6
    post = timed("`load`", lambda: bs.load(folder / "post.nc"))  # with nothing worked out yet
    timed("`summary`, `checks`", lambda: (post.summary(), post.checks))
    timed("`uncertainty`, `forecast`", lambda: (post.uncertainty(), post.forecast(audits=100)))
    timed("First `predict_interval`, 1,000 rows", lambda: post.predict_interval(few))
    timed("`decide`, 1,000 rows", lambda: post.decide(few, costs))
    timed("`compare`", lambda: post.compare(costs))
    timed("`performance`", lambda: post.performance(positive=1))
    return times


def words(n):
    y = rng.random(n) < 0.3
    codes = rng.integers(0, 500, (n, 60)) * np.where(y[:, None], rng.random((n, 60)) ** 0.1, 1)
    # Spelt in letters, since values such as v123 are taken for IDs.
    names = np.array(["".join(chr(97 + int(digit)) for digit in str(code)) for code in range(500)])
    return pd.DataFrame(names[codes.astype(int)]).add_prefix("c").assign(y=y)


def choice(folder, _):
    kinds = {
        "2,000 rows of 10 features": (table, 2_000),
        "10⁵ rows of 10 features": (table, 10**5),
        "5,000 rows of 1,000 features": (partial(table, d=1_000), 5_000),
        "20,000 rows of 60 text columns with 500 values": (words, 20_000),
    }
    times = {}
    for name, (make, n) in kinds.items():
        source, target = (make(size).drop(columns="score", errors="ignore") for size in (n, 5_000))
        times[name] = best(partial(bs.estimate, source, target.drop(columns="y"), label="y"), 1)
    show("`estimate`, choosing a model, from", {"Seconds": times})


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # GB, on Linux


def partition(seed, k):
    return scores(seed, PARTITION, SHARES[k])[0]


def billion(folder, n):
    """The rows are generated on the workers, afresh in each pass, and that is part of the time."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    # By default workers hand each freed array back to Linux, and spend most of their time on page faults.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    found, settings = {}, {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    for name, k in ("One score", 2), ("Three classes", 3):
        with (
            LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=CAP, **settings) as cluster,
            Client(cluster) as client,
        ):
            model = score_model(k)
            target = dd.from_map(partition, range(n // PARTITION), args=[k], meta=scores(0, 1, SHARES[k])[0])
            start = time.perf_counter()
            post = model.adapt(target, drift=0)
            seconds, last = time.perf_counter() - start, post.summary().iloc[-1]
            found[name] = {
                "Rows": f"{post.problem.summary.rows:,}",
                "Seconds": seconds,
                "A worker's peak memory, GB": max(client.run(peak_memory).values()),
                "The caller's, GB": peak_memory(),
                "A class whose share is 0.2": f"{last['mean']:.3f} ({last.lower:.3f} to {last.upper:.3f})",
            }
    show(f"`adapt` on {WORKERS} Dask workers, capped at {CAP} each", found)


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (cold, rows, stream, periods, calls, choice, billion)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suites, nargs="+", default=list(suites)[:-1])
    parser.add_argument("--rows", type=int, default=10**9, help=f"of `billion`, in steps of {PARTITION:,}")
    arguments = parser.parse_args()
    for suite in arguments.suite:
        with tempfile.TemporaryDirectory() as scratch:
            seconds = best(partial(suites[suite], Path(scratch), arguments.rows), 1)
        print(f"({suite} took {seconds:.0f} s)\n", file=sys.stderr)

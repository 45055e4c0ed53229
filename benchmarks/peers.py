"""Run bayesshift and QuaPy's interval methods on the same cases, and print Markdown tables.

    python benchmarks/peers.py TABULAR_FOLDER
    python benchmarks/peers.py --timing

The peers run in their own environment. Their results are kept in benchmarks/.work under a hash of the peer's
name and the case's data, so a later run resumes; delete .work/results after changing a peer.
"""

import argparse
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import timeit
import venv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cases
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import bayesshift as bs

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
PLOT = WORK / "peers.png"
BATCH = 120
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")

SUITES = {
    "scores": "Identical scores, pure shift",
    "features": "Raw features, default classifiers",
}

NOTES = """\
Intervals are 95%, and ± is one standard error over cases. A ratio is the peer's interval score over
bayesshift's on the cases that both ran, so above 1 bayesshift is better; its error is by bootstrap.

- Peers have QuaPy's defaults. On raw features that is logistic regression, after standardising.
- PQ takes two classes and estimates the batch share. It is judged on that, against bayesshift's batch share.
- Two faults of QuaPy 0.2.3 are repaired in its favour: PQ bins tied scores differently in source and target,
  and the bootstrap raises when asked to resample the source.
- Resampled peers use 100 source resamples, each with 5 target resamples (PACC) or 3 (EMQ, KDEy). EMQ
  recalibrates by bias-corrected temperature scaling.
- Tuned BayesianKDEy uses QuaPy's `calibrate_temperature`, on 20 samples from 40% of the source with 250 draws
  each, and then refits on the whole source.
- To save time, only BayesianCC runs above 10 classes. PACC, KDEy and MAPLS run on half of the cases, and
  tuned BayesianKDEy on a quarter."""


@dataclass(frozen=True)
class Peer:
    """What a peer can afford: quarters of the cases, and classes. Only quick peers run by default."""

    quarters: int = 4
    max_classes: int = 100
    quick: bool = False


PEERS = {
    "PQ": Peer(max_classes=2, quick=True),
    "BayesianCC": Peer(quick=True),
    "EMQ resampled": Peer(max_classes=10, quick=True),
    "PACC resampled": Peer(quarters=2, max_classes=10, quick=True),
    "KDEy resampled": Peer(quarters=2, max_classes=10, quick=True),
    "BayesianKDEy": Peer(quarters=2, max_classes=10),
    "BayesianMAPLS": Peer(quarters=2, max_classes=10),
    "BayesianKDEy tuned": Peer(quarters=1, max_classes=10),
}


@dataclass(frozen=True)
class Problem:
    """A case as the methods see it. Each `quarter` of a suite is spread over its tables and regimes."""

    suite: str
    table: str
    regime: str
    quarter: int
    case: cases.Case
    scores: tuple[np.ndarray, np.ndarray] | None = None
    classifier: str | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        source, target = self.scores or (self.case.X_source, self.case.X_target)
        y = np.searchsorted(self.case.classes, self.case.y_source)
        return {"source": source, "y": y, "target": target, "scored": np.array(self.scores is not None)}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self.arrays.values())).hexdigest()

    def result_file(self, peer: str) -> Path:
        return WORK / "results" / f"{hashlib.sha256((peer + self.digest).encode()).hexdigest()[:24]}.json"

    def is_for(self, peer: str) -> bool:
        return len(self.case.classes) <= PEERS[peer].max_classes and self.quarter < PEERS[peer].quarters


def make_problems(tabular: Path) -> list[Problem]:
    """Build every case of the two suites."""
    problems = []
    for t, (name, table) in enumerate(cases.load_tables(tabular).items()):
        for r, regime in enumerate(cases.REGIMES):
            for c, kind in enumerate(cases.CLASSIFIERS):
                case = cases.draw_case(name, table, regime, c)
                scores = cases.classifier_scores(case, kind)
                problems.append(Problem("scores", name, regime, (t + r + c) % 4, case, scores, kind))
            for i in range(8):
                case = cases.draw_case(name, table, regime, 100 + i)
                problems.append(Problem("features", name, regime, (t + r + i) % 4, case))
    return problems


def build_environment() -> Path:
    """Install peer-requirements.txt in an environment of its own, once, and return its Python."""
    home, wanted = WORK / "env", HERE / "peer-requirements.txt"
    python, installed = home / "bin" / "python", home / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-r", wanted], check=True, stdout=sys.stderr)
        shutil.copy(wanted, installed)
    return python


def call(*command: str | Path) -> str:
    """Run a command on one thread and return what it prints."""
    return subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)


def run_peers(problems: list[Problem], worker: Callable[..., str], peers: Iterable[str]) -> None:
    """Fill in the peers' missing results."""
    for folder in ("problems", "results"):
        (WORK / folder).mkdir(exist_ok=True)
    jobs = [
        (peer, problem)
        for peer in peers
        for problem in problems
        if problem.is_for(peer) and not problem.result_file(peer).exists()
    ]
    # A fresh process for each batch, because jax keeps everything that it has compiled.
    for done in range(0, len(jobs), BATCH):
        print(f"Peers: {done} of {len(jobs)} runs done", file=sys.stderr)
        listing = []
        for peer, problem in jobs[done : done + BATCH]:
            path = WORK / "problems" / f"{problem.digest[:24]}.npz"
            np.savez(path, **problem.arrays)
            listing.append([peer, str(path), str(problem.result_file(peer))])
        jobs_file = WORK / f"jobs-{os.getpid()}.json"
        jobs_file.write_text(json.dumps(listing))
        worker("run", jobs_file)
        jobs_file.unlink()


def run_bayesshift(problem: Problem) -> dict[str, "bs.Posterior"]:
    """Return the posterior from each way of calling bayesshift that the problem's suite compares."""
    case = problem.case
    if problem.scores:
        source, target = problem.scores
        model = bs.ScoreModel().fit(source, case.y_source)
    else:
        source, target = case.frames()
        model = bs.fit(source, label="label")
    return {"bayesshift": model.adapt(target), "bayesshift, drift=0": model.adapt(target, drift=0)}


def collect(problems: list[Problem]) -> pd.DataFrame:
    """Judge bayesshift, and the peers' stored results: one row for each case, method and kind of truth."""
    rows = []
    for index, problem in enumerate(track(problems, "bayesshift", console=Console(stderr=True))):
        case = problem.case
        answers = [
            (method, batch, posterior.summary(batch=batch))
            for method, posterior in run_bayesshift(problem).items()
            for batch in ([False, True] if problem.is_for("PQ") else [False])
        ]
        answers += [
            (peer, peer == "PQ", json.loads(problem.result_file(peer).read_text()))
            for peer in PEERS
            if problem.is_for(peer) and problem.result_file(peer).exists()
        ]
        about = {key: getattr(problem, key) for key in ("suite", "table", "regime", "classifier")}
        for method, batch, answer in answers:
            if "error" in answer:
                print(f"{method} failed on a case of {problem.table}, left out: {answer['error']}\n")
                continue
            truth = case.batch_prevalence if batch else case.prevalence
            metrics = cases.judge(answer["lower"], answer["upper"], truth)
            rows.append({"case": index, "method": method, "batch": batch} | about | metrics)
    return pd.DataFrame(rows)


def ratio(results: pd.DataFrame, peer: str, ours: str) -> tuple[float, float]:
    """Return the peer's mean interval score over ours on the cases that both ran, and its standard error."""
    theirs, mine = (results[results.method == method] for method in (peer, ours))
    pairs = theirs.merge(mine, on=["case", "batch"])[["score_x", "score_y"]].to_numpy()
    if len(pairs) < 2:
        return np.nan, np.nan
    resampled = np.random.default_rng(0).choice(pairs, (2_000, len(pairs))).sum(axis=1)
    return pairs[:, 0].sum() / pairs[:, 1].sum(), np.std(resampled[:, 0] / resampled[:, 1])


def methods(results: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the bayesshift variants and the peers that have results."""
    present = list(results.method.unique())
    return [name for name in present if name not in PEERS], [peer for peer in PEERS if peer in present]


def plus_minus(value: float, error: float, digits: int) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f} ± {error:.{digits}f}"


def print_table(title: str, rows: list[dict[str, object]]) -> None:
    table = pd.DataFrame(rows, dtype=object).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"### {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n")


def print_methods(title: str, results: pd.DataFrame) -> None:
    """Print one row a method."""
    ours, peers = methods(results)
    rows = []
    for (method, batch), row in cases.summarise(results, ["method", "batch"]).loc[ours + peers].iterrows():
        cells = {
            "Method": method + (" (batch share)" if batch else ""),
            "Cases": int(row.cases),
            "Coverage, %": plus_minus(100 * row.coverage, 100 * row.coverage_se, 1),
            "Width": plus_minus(row.width, row.width_se, 3),
            "Interval score": plus_minus(row.score, row.score_se, 3),
        }
        if method in peers:
            cells |= {f"Ratio to {name}": plus_minus(*ratio(results, method, name), 2) for name in ours}
        rows.append(cells)
    print_table(title, rows)


def print_parts(results: pd.DataFrame, columns: list[str]) -> None:
    """Print the default's coverage and its ratio to each peer, for each value of each column."""
    rows = []
    for value, part in itertools.chain(*(results.groupby(column, sort=False) for column in columns)):
        own = cases.summarise(part, ["method", "batch"]).loc["bayesshift", False]
        coverage = plus_minus(100 * own.coverage, 100 * own.coverage_se, 1)
        ratios = {peer: plus_minus(*ratio(part, peer, "bayesshift"), 2) for peer in methods(results)[1]}
        rows.append({"Part": value, "Cases": int(own.cases), "Coverage, %": coverage} | ratios)
    print_table("bayesshift's default in each part: its coverage, and each peer's ratio to it", rows)


def print_report(results: pd.DataFrame) -> None:
    for suite, part in results.groupby("suite", sort=False):
        print(f"## {SUITES[suite]}\n")
        print_methods("All tables", part)
        for half, names in cases.halves(list(part.table.unique())).items():
            if names:
                print_methods(f"The {half} half: {', '.join(names)}", part[part.table.isin(names)])
        print_parts(part, ["regime", "classifier", "table"])
    print(NOTES)


def plot(results: pd.DataFrame) -> None:
    """Draw each method's interval score against the default's, with its coverage, one panel a suite."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (suite, title) in zip(figure.subplots(1, len(SUITES)), SUITES.items(), strict=True):
        part = results[results.suite == suite]
        ours, peers = methods(part)
        own = part[part.batch == (part.method == "PQ")]
        ratios = {method: ratio(part, method, "bayesshift") for method in ours + peers}
        names = sorted(ratios, key=ratios.get, reverse=True)
        labels = [f"{name} ({own.coverage[own.method == name].mean():.0%})" for name in names]
        values, errors = np.transpose([ratios[name] for name in names])
        axes.barh(labels, values, xerr=errors, color=["#1f6fb2" if n in ours else "#b8bcc2" for n in names])
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "Interval score over bayesshift's default on the same cases, ± one standard error; lower is better. "
        "Coverage of 95% intervals is in brackets.",
        fontsize=10,
    )
    figure.savefig(PLOT, dpi=130)


def simulate_scores(counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return labels of Gaussian classes, and probabilities calibrated at a uniform prevalence."""
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return y, softmax(2 * (2 * np.eye(len(counts))[y] + rng.normal(size=(len(y), len(counts)))), axis=1)


def best_seconds(job: Callable[[], object]) -> float:
    """Return the better of two runs, after one to warm up."""
    return min(timeit.repeat(job, number=1, repeat=3)[1:])


def against(seconds: float | None, ours: float) -> str:
    return "" if seconds is None else f"{seconds:.3f} s ({seconds / ours:.1f}×)"


def time_warm(worker: Callable[..., str], rng: np.random.Generator) -> None:
    ours, files = {}, []
    for k in (2, 5, 10):
        y, source = simulate_scores(np.full(k, 250), rng)
        _, target = simulate_scores(rng.multinomial(500, rng.dirichlet(np.ones(k))), rng)
        files.append(WORK / f"warm-{k}.npz")
        np.savez(files[-1], source=source, y=y, target=target)
        model = bs.ScoreModel().fit(source, y)
        ours[f"K = {k}"] = best_seconds(lambda model=model, target=target: model.adapt(target).summary())
    # Once it has its temperature, tuned BayesianKDEy is the same call as BayesianKDEy.
    printed = worker("warm", ",".join(peer for peer in PEERS if "tuned" not in peer), *files)
    theirs = json.loads(printed.splitlines()[-1])  # Stan prints its progress first
    rows = [
        {"Method": method} | {k: against(s, ours[k]) for k, s in zip(ours, seconds, strict=True)}
        for method, seconds in ({"bayesshift": ours.values()} | theirs).items()
    ]
    print_table("Warm, from 500 target scores to an interval (250 labels a class)", rows)


def time_cold(worker: Callable[..., str], rng: np.random.Generator) -> None:
    source, target = WORK / "source.csv", WORK / "target.csv"
    y, scores = simulate_scores(np.array([2_500, 2_500]), rng)
    pd.DataFrame({"y": y, "score": scores[:, 1]}).to_csv(source, index=False)
    pd.DataFrame({"score": simulate_scores(np.array([4_000, 1_000]), rng)[1][:, 1]}).to_csv(
        target, index=False
    )
    command = [Path(sys.executable).with_name("bayesshift"), "estimate", source, target]
    jobs = {"bayesshift": partial(call, *command, "--label", "y", "--score", "score")}
    jobs |= {peer: partial(worker, "cold", peer, source, target) for peer in ("BayesianCC", "PACC resampled")}
    seconds = {method: min(timeit.repeat(job, number=1, repeat=2)) for method, job in jobs.items()}
    rows = [{"Method": method, "Time": against(s, seconds["bayesshift"])} for method, s in seconds.items()]
    print_table("A new process, from two CSV files of 5,000 scores to an interval", rows)


def time_em(worker: Callable[..., str], rng: np.random.Generator) -> None:
    _, q = simulate_scores(rng.multinomial(10**6, rng.dirichlet(np.ones(10))), rng)
    source = np.full(10, 0.1)
    np.save(WORK / "em.npy", q)
    runs = [json.loads(worker("em", WORK / "em.npy")) for _ in range(2)]
    (WORK / "em.npy").unlink()
    theirs = min(run["seconds"] for run in runs)
    reached = np.log(q @ (runs[0]["prevalence"] / source)).sum()
    solve = partial(bs.em, q, source=source)
    best = solve()
    steps = next(
        (n for n in range(1, best.n_iter) if solve(max_iter=n).log_likelihood >= reached), best.n_iter
    )
    matched = partial(solve, max_iter=max(steps, 1))
    ours = best_seconds(matched)
    timings = {
        "bs.em, stopped once it matches QuaPy": (ours, matched().log_likelihood),
        "bs.em, to convergence": (best_seconds(solve), best.log_likelihood),
        "QuaPy's EM": (theirs, reached),
    }
    rows = [
        {"Method": method, "Time": against(seconds, ours), "Log-likelihood": f"{value:.3f}"}
        for method, (seconds, value) in timings.items()
    ]
    print_table("EM on 10⁶ rows of 10 classes", rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tabular", type=Path, nargs="?", help="folder of Parquet tables with a label column")
    parser.add_argument("--peer-python", type=Path, help="a Python that has peer-requirements.txt installed")
    parser.add_argument("--suite", choices=SUITES, help="run one suite, and draw no plot")
    parser.add_argument("--slow", action="store_true", help="also run the peers that compile for every case")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--peers-only", action="store_true", help="store the peers' results and stop")
    mode.add_argument("--cached-only", action="store_true", help="compare with stored results; run no peer")
    mode.add_argument("--timing", action="store_true", help="time simulated cases instead; nothing is stored")
    args = parser.parse_args()
    if not (args.timing or args.tabular):
        parser.error("give the folder, or --timing")

    def worker(*arguments: str | Path) -> str:
        return call(args.peer_python or build_environment(), HERE / "quapy_worker.py", *arguments)

    WORK.mkdir(exist_ok=True)
    if args.timing:
        print(
            "## Time\n\nThe better of two runs with one BLAS thread; a peer's warm call of over a second is"
        )
        print("run once. In brackets is the time over bayesshift's.\n")
        for timing in (time_warm, time_cold, time_em):
            timing(worker, np.random.default_rng(0))
        return

    problems = [p for p in make_problems(args.tabular) if args.suite in (None, p.suite)]
    chosen = [name for name, peer in PEERS.items() if peer.quick or args.slow]
    if not args.cached_only:
        run_peers(problems, worker, chosen)
    runs = [p.result_file(peer).exists() for p in problems for peer in chosen if p.is_for(peer)]
    print(f"{len(problems)} cases; {sum(runs)} of the peers' {len(runs)} runs are finished.\n")
    if args.peers_only:
        return
    results = collect(problems)
    print_report(results)
    if not args.suite:
        plot(results)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

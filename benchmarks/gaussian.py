"""GaussianModel on simulated Gaussians, where every true value is known.

python benchmarks/gaussian.py calibration   simulation-based calibration of method="joint"
python benchmarks/gaussian.py coverage      95% intervals for prevalence, row probabilities and risk
python benchmarks/gaussian.py speed         method="joint" against the same model written plainly in PyMC
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesshift as bs
from bayesshift.io.progress import track
from bayesshift.sampling import nuts
from bayesshift.sampling.backend import pm

SETTINGS = {"joint": {"method": "joint"}, "moments, drift=0": {"drift": 0}, "moments": {}}


@dataclass(frozen=True)
class World:
    """True means (K, d), covariances (K, d, d) and target prevalence (K,)."""

    means: np.ndarray
    covariances: np.ndarray
    prevalence: np.ndarray

    def place(self, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.means[y] + np.matvec(np.linalg.cholesky(self.covariances)[y], noise)

    def source(self, each: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        y = np.repeat(np.arange(len(self.means)), each)
        return self.place(y, rng.standard_normal((len(y), self.means.shape[1]))), y

    def target(self, n: int, rng: np.random.Generator) -> np.ndarray:
        y = rng.choice(len(self.means), n, p=self.prevalence)
        return self.place(y, rng.standard_normal((n, self.means.shape[1])))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        log_density = [
            stats.multivariate_normal(*c).logpdf(rows) for c in zip(self.means, self.covariances, strict=True)
        ]
        return special.softmax(np.transpose(log_density) + np.log(self.prevalence), axis=1)

    def risk(self, post: bs.Posterior, matrix: np.ndarray, rng: np.random.Generator) -> float:
        """The true risk of the rule that `post.decide` deploys, by quasi-Monte Carlo."""
        n_classes, d = self.means.shape
        y = np.repeat(np.arange(n_classes), 2048)
        rows = self.place(
            y, np.tile(stats.norm.ppf(stats.qmc.Sobol(d, rng=rng).random(2048) + 2.0**-31), (n_classes, 1))
        )
        action = (np.asarray(post.predict_proba(rows)) @ matrix).argmin(axis=1)
        return float(self.prevalence @ matrix[y, action].reshape(n_classes, -1).mean(axis=1))


def covariances(args: argparse.Namespace, worth: int, rng: np.random.Generator) -> np.ndarray:
    """Covariances from the prior that expects the identity and is worth so many rows."""
    d, count = args.features, 1 if args.covariance == "shared" else args.classes
    drawn = stats.invwishart(d + 1 + worth, worth * np.eye(d)).rvs(count, rng).reshape(count, d, d)
    return np.broadcast_to(drawn, (args.classes, d, d))


def random_world(args: argparse.Namespace, rng: np.random.Generator) -> World:
    """Correlated features, and each class 1.5 to 3 standard deviations from the first."""
    spread = covariances(args, args.features + 2, rng)
    steps = rng.standard_normal((args.classes, args.features))
    steps *= rng.uniform(1.5, 3, (args.classes, 1)) / np.linalg.norm(steps, axis=1, keepdims=True)
    steps[0] = 0
    return World(
        steps @ np.linalg.cholesky(spread.mean(axis=0)).T, spread, rng.dirichlet(np.full(args.classes, 2))
    )


def calibration(args: argparse.Namespace, rng: np.random.Generator) -> pd.DataFrame:
    """If the sampler is right, a value drawn from the prior has a uniform rank among its posterior draws."""
    centers = np.outer(np.arange(args.classes), np.ones(args.features))
    prior = bs.Prior(mean=centers, mean_sd=1, covariance=1, covariance_df=6, target_prevalence=2)
    ranks = []
    for case in track(range(args.cases), "Calibrating", args.cases):
        world = World(rng.normal(centers), covariances(args, 6, rng), rng.dirichlet(np.full(args.classes, 2)))
        model = bs.GaussianModel(args.covariance, prior=prior).fit(*world.source(args.source or 15, rng))
        post = model.adapt(world.target(args.target or 100, rng), method="joint", draws=396, seed=case)
        drawn = post.idata["posterior"]
        spread = drawn["class_covariance"].to_numpy().reshape(396, -1, args.features, args.features)
        pairs = {
            "target prevalence": (post.prevalence[..., -1], world.prevalence[-1]),
            "first mean": (drawn["class_mean"][..., 0, 0], world.means[0, 0]),
            "last mean": (drawn["class_mean"][..., -1, -1], world.means[-1, -1]),
            "first variance": (spread[:, 0, 0, 0], world.covariances[0, 0, 0]),
            "last covariance": (spread[:, -1, 0, -1], world.covariances[-1, 0, -1]),
            "determinant": (np.linalg.det(spread[:, 0]), np.linalg.det(world.covariances[0])),
        }
        ranks.append({name: (np.ravel(values)[::4] < truth).sum() for name, (values, truth) in pairs.items()})
    table = pd.DataFrame(
        {name: np.bincount(r // 10, minlength=10) for name, r in pd.DataFrame(ranks).items()}
    ).T
    return table.assign(p_uniform=stats.chisquare(table, axis=1).pvalue).rename_axis(columns="rank decile")


def coverage(args: argparse.Namespace, rng: np.random.Generator) -> pd.DataFrame:
    """The share of 95% intervals that hold the truth, with its standard error over cases."""
    matrix = 1.0 - np.eye(args.classes)
    matrix[0] *= 4
    records = []
    for case in track(range(args.cases), "Simulating", args.cases):
        world = random_world(args, rng)
        model = bs.GaussianModel(args.covariance).fit(*world.source(args.source or 100, rng))
        target, rows = world.target(args.target or 500, rng), world.target(20, rng)
        for name, settings in SETTINGS.items():
            if name == "joint" and args.skip_joint:
                continue
            post = model.adapt(target, draws=1000, seed=case, **settings)
            risk = post.risk(bs.Costs(matrix)).sel(policy="adapted")
            intervals = {
                "prevalence": (np.quantile(post.prevalence[..., -1], [0.025, 0.975]), world.prevalence[-1]),
                "row probability": (
                    np.asarray(post.predict_interval(rows))[:, -1].T,
                    world.probabilities(rows)[:, -1],
                ),
                "risk": (
                    np.quantile(risk, [0.025, 0.975]),
                    world.risk(post, matrix, np.random.default_rng(case)),
                ),
            }
            for quantity, ((low, high), truth) in intervals.items():
                records.append(
                    (name, quantity, np.mean((low <= truth) & (truth <= high)), np.mean(high - low))
                )
            if name == "joint":
                passed = next(check.passed for check in post.checks if check.name == "gaussian_form")
                records.append((name, "(gaussian_form passes)", float(passed), np.nan))
    table = pd.DataFrame(records, columns=["method", "quantity", "held", "width"])
    return table.groupby(["method", "quantity"], sort=False).agg(
        coverage=("held", "mean"), standard_error=("held", "sem"), width=("width", "mean")
    )


def plain_model(X: np.ndarray, y: np.ndarray, target: np.ndarray, *, shared: bool) -> pm.Model:
    """The joint model as one would first write it: weak priors, and chains that start at the class means."""
    n_classes, d = y.max() + 1, X.shape[1]
    start = np.array([X[y == k].mean(axis=0) for k in range(n_classes)])
    with pm.Model() as model:
        means = pm.Normal("class_mean", X.mean(axis=0), 10 * X.std(axis=0), shape=start.shape, initval=start)
        roots = [
            pm.LKJCholeskyCov(
                f"root_{g}", n=d, eta=1, sd_dist=pm.HalfNormal.dist(3 * X.std(axis=0)), store_in_trace=False
            )[0]
            for g in range(1 if shared else n_classes)
        ] * n_classes
        pm.Categorical("labels", pm.Dirichlet("source_prevalence", np.ones(n_classes)), observed=y)
        for k in range(n_classes):
            pm.MvNormal(f"source_{k}", means[k], chol=roots[k], observed=X[y == k])
        classes = [pm.MvNormal.dist(means[k], chol=roots[k]) for k in range(n_classes)]
        pm.Mixture("target", pm.Dirichlet("target_prevalence", np.ones(n_classes)), classes, observed=target)
    return model


def speed(args: argparse.Namespace, rng: np.random.Generator) -> pd.DataFrame:
    """Both use nutpie, with four chains. Warm-up is counted; compiling is timed apart."""
    import nutpie

    world = random_world(args, rng)
    (X, y), target = world.source(args.source or 250, rng), world.target(args.target or 10_000, rng)
    records = {}

    def note(name: str, compiling: float, seconds: float, tree: object, prevalence: str) -> None:
        share, least = (nuts.diagnose(tree, names) for names in ([prevalence], [prevalence, "class_mean"]))
        records[name] = {
            "compile_s": compiling,
            "sample_s": seconds,
            "prevalence": float(tree["posterior"][prevalence][..., -1].mean()),
            "r_hat": least.r_hat,
            "prevalence_ess_per_s": share.ess / seconds,
            "least_ess_per_s": least.ess / seconds,
        }

    start = time.perf_counter()
    bs.GaussianModel(args.covariance).fit(X, y).adapt(target[:50], method="joint", draws=100)
    ready = time.perf_counter()
    post = bs.GaussianModel(args.covariance).fit(X, y).adapt(target, method="joint", draws=args.draws)
    seconds = time.perf_counter() - ready
    tree = post.idata.copy()
    tree["posterior"]["share"] = post.prevalence
    note("bayesshift", ready - start, seconds, tree, "share")

    start = time.perf_counter()
    compiled = nutpie.compile_pymc_model(plain_model(X, y, target, shared=args.covariance == "shared"))
    ready = time.perf_counter()
    tree = nutpie.sample(
        compiled, draws=args.draws // 4, tune=300, chains=4, seed=args.seed, progress_bar=False
    )
    note("plain PyMC", ready - start, time.perf_counter() - ready, tree, "target_prevalence")
    table = pd.DataFrame(records)
    return table.assign(ratio=table["bayesshift"] / table["plain PyMC"])


def main() -> None:
    parts = {part.__name__: part for part in (calibration, coverage, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--cases", type=int, default=300, help="for calibration and coverage")
    parser.add_argument("--draws", type=int, default=4000, help="for speed")
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--features", type=int, help="default: 10 for speed, else 2")
    parser.add_argument("--covariance", choices=["shared", "per_class"], default="shared")
    parser.add_argument("--source", type=int, help="labelled rows in each class (15, 100 or 250 by part)")
    parser.add_argument("--target", type=int, help="target rows (100, 500 or 10,000 by part)")
    parser.add_argument("--skip-joint", action="store_true", help="for coverage: compile nothing")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.features = args.features or (10 if args.part == "speed" else 2)
    print(parts[args.part](args, np.random.default_rng(args.seed)).round(3).to_string())


if __name__ == "__main__":
    main()

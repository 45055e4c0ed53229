"""Cut source and target samples with a known truth from labelled tables, and score intervals on them.

A table is a Parquet file of numeric features and a ``label`` column.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


@dataclass(frozen=True)
class Regime:
    """Labels in each source class, target rows, and the range of one class's prevalence if it is rare."""

    labels: int
    target_rows: int
    rare: tuple[float, float] | None = None


REGIMES = {
    "few": Regime(40, 500),
    "usual": Regime(250, 500),
    "big": Regime(250, 5_000),
    "rare": Regime(250, 2_000, rare=(0.005, 0.05)),
}

CLASSIFIERS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
    "forest": lambda: RandomForestClassifier(50, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=8, random_state=0),
    "bayes": lambda: make_pipeline(StandardScaler(), GaussianNB(var_smoothing=1e-2)),
}

METRICS = ["coverage", "width", "score"]


@dataclass(frozen=True)
class Case:
    """One problem and its answer.

    Attributes
    ----------
    X_source, X_target : ndarray of shape (rows, features)
    y_source, y_target : ndarray of shape (rows,)
        The table's own labels.
    classes : ndarray of shape (K,)
        In ``np.unique`` order.
    prevalence : ndarray of shape (K,)
        The truth: the prevalence in the population that the target came from.
    X_train, y_train : ndarray or None
        Further rows, only for training the classifier of `classifier_scores`. Drawn cases have them.
    """

    X_source: np.ndarray
    y_source: np.ndarray
    X_target: np.ndarray
    y_target: np.ndarray
    classes: np.ndarray
    prevalence: np.ndarray
    X_train: np.ndarray | None = None
    y_train: np.ndarray | None = None

    @property
    def batch_prevalence(self) -> np.ndarray:
        """The share of each class among the target rows, shape (K,)."""
        return _shares(self.y_target, self.classes)

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the source, with its ``label`` column, and the unlabelled target."""
        source, target = (pd.DataFrame(X).add_prefix("x") for X in (self.X_source, self.X_target))
        return source.assign(label=self.y_source), target


def load_tables(folder: str | Path) -> dict[str, pd.DataFrame]:
    """Read a folder's Parquet tables, by name in sorted order."""
    tables = {path.stem: pd.read_parquet(path) for path in sorted(Path(folder).glob("*.parquet"))}
    if not tables:
        raise SystemExit(f"{folder} holds no .parquet file; give a folder of tables with a label column")
    return tables


def halves(names: list[str]) -> dict[str, list[str]]:
    """Split table names, alternating in sorted order, into a half to tune on and a half to confirm on."""
    ordered = sorted(names)
    return {"tune": ordered[::2], "confirm": ordered[1::2]}


def draw_case(name: str, table: pd.DataFrame, regime: str, index: int) -> Case:
    """Draw a case of pure prior shift; the same name, regime and index always give the same case.

    The prevalence is uniform on the simplex, apart from a rare class, and target counts are multinomial.
    Training, source and target rows are disjoint, and the first two are balanced.

    No row is used twice, because repeats from a small pool would add noise that no method can see. When a
    class has too few rows left, the target shrinks until its count fits and the prevalence is kept. So
    ``target_rows`` is an upper bound, which small tables do not reach.
    """
    rng = _generator(name, regime, index)
    spec = REGIMES[regime]
    X, y = _arrays(table)
    classes, sizes = np.unique(y, return_counts=True)
    n_train = min(250, sizes.min() // 8)
    used = n_train + spec.labels
    left = sizes - used
    if left.min() < 20:
        raise ValueError(f"{name} has a class of {sizes.min()} rows; the {regime} regime needs {used + 20}")

    prevalence = _draw_prevalence(len(classes), spec.rare, rng)
    # Three standard deviations of room make a second draw, which would bend the multinomial, very rare.
    n_target = int(min(spec.target_rows, np.min((left - 3 * np.sqrt(left)) / prevalence)))
    counts = rng.multinomial(n_target, prevalence)
    while np.any(counts > left):
        counts = rng.multinomial(n_target, prevalence)

    parts = [
        np.split(rng.permutation(np.flatnonzero(y == label))[: used + count], [n_train, used])
        for label, count in zip(classes, counts, strict=True)
    ]
    train, source, target = (rng.permutation(np.concatenate(rows)) for rows in zip(*parts, strict=True))
    return Case(X[source], y[source], X[target], y[target], classes, prevalence, X[train], y[train])


def unused_rows(table: pd.DataFrame, case: Case, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `most` rows of each class that a drawn case does not hold, and their class positions."""
    X, y = _arrays(table)
    used = {row.tobytes() for part in (case.X_train, case.X_source, case.X_target) for row in part}
    order = _generator(len(used)).permutation(len(y))
    order = order[[row.tobytes() not in used for row in X[order]]]
    rows = np.concatenate([order[y[order] == label][:most] for label in case.classes])
    return X[rows], np.searchsorted(case.classes, y[rows])


def classifier_scores(case: Case, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Score a drawn case with one of `CLASSIFIERS`, fitted once on the case's separate training rows.

    Returns
    -------
    source, target : ndarray of shape (rows, K)
        Held-out probabilities for every row of ``X_source`` and of ``X_target``.
    """
    model = CLASSIFIERS[kind]().fit(case.X_train, case.y_train)
    return model.predict_proba(case.X_source), model.predict_proba(case.X_target)


def interval_score(lower: ArrayLike, upper: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Return the width of 95% intervals plus 40 times the distance by which they miss; lower is better."""
    lower, upper, truth = np.asarray(lower), np.asarray(upper), np.asarray(truth)
    return upper - lower + 40 * np.abs(truth - np.clip(truth, lower, upper))


def judge(lower: ArrayLike, upper: ArrayLike, truth: ArrayLike) -> dict[str, float]:
    """Return one case's coverage, width and interval score, each averaged over its classes."""
    lower, upper, truth = np.asarray(lower), np.asarray(upper), np.asarray(truth)
    return {
        "coverage": float(np.mean((lower <= truth) & (truth <= upper))),
        "width": float(np.mean(upper - lower)),
        "score": float(np.mean(interval_score(lower, upper, truth))),
    }


def judge_posterior(post: Any, truth: ArrayLike) -> dict[str, float]:
    summary = post.summary()
    return judge(summary["lower"], summary["upper"], truth)


def show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.4g}".format), end="\n\n")


def summarise(results: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """Average rows of `judge`, one a case, within each value of `by`.

    Returns
    -------
    DataFrame
        ``cases``, then ``coverage``, ``width`` and ``score``, then their standard errors as ``*_se``.
    """
    grouped = results.groupby(by, sort=False)[METRICS]
    return pd.concat(
        [grouped.size().rename("cases"), grouped.mean(), grouped.sem().add_suffix("_se")], axis=1
    )


def _generator(*key: object) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(part).encode()) for part in key])


def _arrays(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    features = table.drop(columns=["label", "group"], errors="ignore")
    return features.to_numpy(dtype=float), table["label"].to_numpy(dtype=str)


def _shares(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.mean(y[:, None] == classes, axis=0)


def _draw_prevalence(
    n_classes: int, rare: tuple[float, float] | None, rng: np.random.Generator
) -> np.ndarray:
    if rare is None:
        return rng.dirichlet(np.ones(n_classes))
    share = rng.uniform(*rare)
    return rng.permutation(np.append(share, (1 - share) * rng.dirichlet(np.ones(n_classes - 1))))

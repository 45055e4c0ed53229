"""Users' scikit-learn objects get their own frame, labels and weights, and are saved exactly or refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayesshift as bs

pytestmark = pytest.mark.filterwarnings("ignore:Since .* does not appear to accept sample_weight")


@pytest.fixture
def table(rng):
    def make(n, share):
        y = rng.random(n) < share
        plan = np.where(rng.random(n) < 0.3 + 0.4 * y, "gold", "basic")
        columns = {"plan": plan, "x": rng.normal(2 * y), "y": np.where(y, "spam", "ham")}
        return pd.DataFrame(columns, 1_000 + np.arange(n))

    return make


def pipeline(last=None):
    prepare = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["x"]))
    return make_pipeline(prepare, last or LogisticRegression())


WRAPPED = {
    "search": lambda: GridSearchCV(pipeline(), {"logisticregression__tol": [1e-3, 1e-4]}, cv=2),
    "calibrated": lambda: CalibratedClassifierCV(pipeline(), cv=2),
    "calibrated search": lambda: CalibratedClassifierCV(WRAPPED["search"](), cv=2),
    "committee": lambda: VotingClassifier(
        [("a", pipeline()), ("b", pipeline(KNeighborsClassifier()))], voting="soft"
    ),
    "one against the rest": lambda: OneVsRestClassifier(pipeline()),
    "class weights in a grid": lambda: GridSearchCV(
        LogisticRegression(), {"class_weight": [{"ham": 1, "spam": 3}]}, cv=2
    ),
    "categories by name": lambda: HistGradientBoostingClassifier(max_iter=20, categorical_features=["plan"]),
    "a pipeline of numbers": lambda: GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression()), {}, cv=2
    ),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", WRAPPED)
def test_however_it_is_wrapped(kind, weights, table, rng, holds):
    source = table(600, 0.5).assign(**{"w": rng.uniform(1, 2, 600)} if weights else {})
    post = bs.estimate(source, table(1_000, 0.2), label="y", model=WRAPPED[kind](), weights=weights)
    assert holds(post, [0.8, 0.2], sd=0.04)


class Spy(ClassifierMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        Spy.seen.append((X, y, sample_weight))
        self.inner_ = LogisticRegression().fit(X[["x"]], y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X[["x"]])

    def predict(self, X):
        return self.inner_.predict(X[["x"]])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda spy: spy,
        make_pipeline,
        lambda spy: GridSearchCV(make_pipeline(spy), {}, cv=2),
        lambda spy: CalibratedClassifierCV(make_pipeline(spy), cv=2),
    ],
)
def test_it_gets_the_users_own_rows_labels_and_weights(wrap, table, rng):
    source, weights = table(200, 0.5).replace({"spam": "10", "ham": "9"}), rng.uniform(1, 20, 200)
    Spy.seen.clear()
    model = bs.ClassifierModel(wrap(Spy())).fit(source, "y", weights=weights)
    assert len(Spy.seen) >= 5
    for X, y, given in Spy.seen:
        pd.testing.assert_frame_equal(X, source.loc[X.index, ["plan", "x"]])
        assert list(y) == source.y[X.index].tolist() and np.ptp(given / weights[X.index - 1_000]) < 1e-9
    # The classifier sorts "10" before "9", and its columns must be put back.
    rows = pd.DataFrame({"plan": "gold", "x": [-2, 4]})
    assert model.adapt(prevalence=[0.5, 0.5]).predict_proba(rows).argmax(1).tolist() == [0, 1]


def test_a_search_is_scored_on_the_users_labels(table, holds):
    grid = [{"min_samples_leaf": [10_000, 40]}]  # the first candidate learns nothing
    search = GridSearchCV(
        DecisionTreeClassifier(), grid, scoring=make_scorer(f1_score, pos_label="spam"), cv=2
    )
    assert holds(
        bs.estimate(table(800, 0.4), table(1_000, 0.2), label="y", model=search), [0.8, 0.2], sd=0.045
    )


def test_a_classifier_that_needs_classes_from_0_gets_them(table, holds):
    class Numbered(LogisticRegression):
        def fit(self, X, y):
            return super().fit(X, np.asarray(y, int))

    assert holds(
        bs.estimate(table(600, 0.5), table(1_000, 0.2), label="y", model=Numbered()), [0.8, 0.2], sd=0.04
    )


def test_a_column_of_free_text_reaches_a_classifier_that_names_it(table, rng, holds):
    def texts(frame):
        words = np.where(frame.x > 1, "free offer", "dear friend")
        return frame.assign(body=[f"{start} w{rng.integers(10**6)}" for start in words])[["body", "y"]]

    source, target = texts(table(600, 0.5)), texts(table(1_000, 0.2))
    named = make_pipeline(make_column_transformer((CountVectorizer(), "body")), LogisticRegression())
    assert holds(bs.estimate(source, target, label="y", model=named), [0.8, 0.2], sd=0.045)
    bare = bs.ClassifierModel(make_pipeline(CountVectorizer(), LogisticRegression())).fit(
        source.body, source.y
    )
    assert holds(bare.adapt(target.body), [0.8, 0.2], sd=0.045)


def test_a_shuffled_search_is_seeded_and_a_grouped_one_gets_the_groups(table, rng):
    source, grid = table(300, 0.5), {"min_samples_leaf": range(5, 30, 3)}
    search = GridSearchCV(DecisionTreeClassifier(), grid, cv=KFold(2, shuffle=True))
    first, second = (bs.estimate(source, source, label="y", model=search, draws=100) for _ in range(2))
    assert first.prevalence.equals(second.prevalence) and search.cv.random_state is None
    search = GridSearchCV(LogisticRegression(), {}, cv=GroupKFold(2))
    assert bs.fit(source, label="y", model=search, groups=rng.integers(10, size=300)).classes_.size == 2


@pytest.mark.parametrize("model", [LogisticRegression(), "trees"])
def test_weights_decide_what_the_classifier_learns(model, rng):
    def rows(n, usual):
        y, heavy = rng.integers(2, size=n), rng.random(n) < usual
        return pd.DataFrame(
            {"x": rng.normal(np.where(heavy, 3, -3) * (y - 0.5)), "z": rng.normal(y), "y": y}
        ), heavy

    (source, heavy), (target, _) = rows(2_000, 0.5), rows(4_000, 20 / 21)
    post = bs.estimate(source.assign(w=np.where(heavy, 20, 1)), target, label="y", model=model, weights="w")
    best = LogisticRegression().fit(source[["x", "z"]], source.y, np.where(heavy, 20, 1))
    assert log_loss(target.y, post.predict_proba(target)) < 1.1 * log_loss(
        target.y, best.predict_proba(target[["x", "z"]])
    )


def test_a_failure_is_named(table):
    with pytest.raises(bs.InputError, match=r"Pipeline could not be fitted.*"):
        bs.fit(table(100, 0.5).drop(columns="plan"), label="y", model=pipeline())


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize(
    "last", [RandomForestClassifier(10), HistGradientBoostingClassifier(max_iter=10), LogisticRegression()]
)
def test_a_saved_pipeline_predicts_the_same_on_counts(dtype, last, rng, tmp_path):
    y = rng.integers(2, size=1_200)
    X = pd.DataFrame(rng.poisson(20 + 6 * y[:, None], (1_200, 4)), columns=list("abcd")).astype(dtype)
    live = (
        bs.ClassifierModel(make_pipeline(StandardScaler(), last))
        .fit(X[:400], y[:400])
        .adapt(X[400:], draws=100)
    )
    live.save(tmp_path / "post.nc")
    for rows in (X, X.astype(float)):
        np.testing.assert_allclose(
            bs.load(tmp_path / "post.nc").predict_proba(rows), live.predict_proba(rows), atol=1e-4
        )


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, RandomForestClassifier, HistGradientBoostingClassifier]
)
def test_a_tree_on_categories_is_refused_at_save(kind, rng, tmp_path):
    if "categorical_features" not in kind().get_params():
        pytest.skip("this scikit-learn has no such trees")
    code = rng.integers(6, size=300)
    X, y = np.column_stack([code, rng.normal(size=300)]), (code % 2 == 0) ^ (rng.random(300) < 0.1)
    with pytest.raises(bs.InputError, match="categorical features"):
        bs.ClassifierModel(kind(categorical_features=[0])).fit(X, y).save(tmp_path / "model.nc")

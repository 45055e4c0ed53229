import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesshift as bs


def rows(n, prevalence, seed):
    rng = np.random.default_rng(seed)
    y = (np.arange(n) < n * prevalence).astype(int)
    return rng.normal(size=(n, 2)) + np.outer(y, [2, 0]), y


X, y = rows(1000, 0.5, 0)
X_target, y_target = rows(3000, 0.1, 1)


def logistic(**parameters):
    return bs.ShiftClassifier(LogisticRegression(), **parameters)


def holds(post, name, truth):
    row = post.summary(batch=True).loc[name]
    return abs(row["mean"] - truth) < 4 * row["sd"] and post.without_drift().summary().loc[name, "sd"] < 0.03


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["default", "logistic"])
def test_scikit_learns_own_checks_pass(estimator):
    unlike = {"check_sample_weight_equivalence_on_dense_data": "survey weights are not counts of rows"}
    results = check_estimator(bs.ShiftClassifier(estimator), on_skip=None, expected_failed_checks=unlike)
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {"check_array_api_input", *unlike}


def test_it_is_unadapted_until_asked_and_again_after_a_new_fit():
    classifier = logistic().fit(X, y)
    before = classifier.predict_proba(X_target)
    assert classifier.posterior_ is None
    assert np.abs(before - LogisticRegression().fit(X, y).predict_proba(X_target)).mean() < 0.02

    classifier.adapt(X_target)
    assert holds(classifier.posterior_, 1, 0.1)
    assert classifier.score(X_target, y_target) > 0.9 > np.mean(before.argmax(1) == y_target)
    np.testing.assert_array_equal(
        classifier.predict_proba(X_target[:50]), classifier.posterior_.predict_proba(X_target[:50])
    )
    np.testing.assert_array_equal(classifier.fit(X, y).predict_proba(X_target), before)


def test_a_row_does_not_depend_on_its_batch():
    classifier = logistic().fit(X, y).adapt(X_target)
    together = classifier.predict_proba(X_target)
    np.testing.assert_allclose(classifier.predict_proba(X_target[:7]), together[:7], atol=1e-12)
    np.testing.assert_allclose(classifier.predict_proba(X_target[::-1]), together[::-1], atol=1e-12)


def test_a_stated_prevalence_follows_the_order_of_classes():
    names = np.array(["9", "10"])  # sorted as text, "10" comes first
    classifier = logistic(prevalence=[0.1, 0.9]).fit(X, names[y])
    assert classifier.classes_.tolist() == ["10", "9"]
    np.testing.assert_allclose(
        classifier.predict_proba(X_target[:99])[:, ::-1],
        logistic().fit(X, y).adapt(prevalence={0: 0.9, 1: 0.1}).predict_proba(X_target[:99]),
        atol=0.01,  # the two may draw differently
    )


def test_a_pipeline_is_searched_adapted_cloned_and_pickled():
    pipeline = make_pipeline(StandardScaler(), make_pipeline(logistic()))
    grid = {"pipeline__shiftclassifier__estimator__fit_intercept": [False, True]}
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(100 * X, y).best_estimator_
    assert bs.ShiftClassifier.adapt_pipeline(best, 100 * X_target, drift=0) is best
    assert holds(best[-1][-1].posterior_, 1, 0.1)
    expected = best.predict_proba(100 * X_target[:99])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(best)).predict_proba(100 * X_target[:99]), expected
    )
    with pytest.raises(NotFittedError):
        clone(best[-1][-1]).adapt(X_target)


def test_a_frame_may_hold_categories_and_blanks():
    def frame(X):
        return pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", None)})

    classifier = logistic().fit(frame(X), np.array(["ham", "spam"])[y]).adapt(frame(X_target))
    assert holds(classifier.posterior_, "spam", 0.1)
    assert set(classifier.predict(frame(X_target))) == {"ham", "spam"}


def test_frames_and_arrays_may_be_mixed_as_in_scikit_learn():
    frame = pd.DataFrame(X, columns=["a", "b"])
    expected = logistic().fit(X, y).predict_proba(X)
    for fitted, given in [(frame, X), (X, frame)]:
        with pytest.warns(UserWarning, match="feature names"):
            np.testing.assert_allclose(logistic().fit(fitted, y).predict_proba(given), expected)


def test_mistakes_are_refused():
    with pytest.raises(bs.InputError, match="nothing to adapt to"):
        logistic().fit(X, y).adapt()
    with pytest.raises(bs.InputError, match="last step"):
        bs.ShiftClassifier.adapt_pipeline(make_pipeline(LogisticRegression()).fit(X, y), X)
    with pytest.raises(bs.InputError, match="two ways"):
        logistic().fit(X, np.array(["no", "yes", "Yes"])[y + (y & (X[:, 1] > 0))])

"""What must not change the answer, beyond Monte Carlo error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesshift as bs

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
seeds, class_counts = st.integers(0, 10**6), st.integers(2, 4)


def tables(seed, k):
    rng = np.random.default_rng(seed)
    centres = 2 * np.eye(k, 4) + rng.normal(0, 0.3, (k, 4))
    ys = np.tile(np.arange(k), 60), rng.choice(k, 200, p=rng.dirichlet(np.ones(k)))
    source, target = (pd.DataFrame(rng.normal(centres[y]), columns=list("abcd")) for y in ys)
    return source, ys[0], target, rng


def assert_same(first, second, order=slice(None)):
    a, b = first.summary(), second.summary().iloc[order]
    error = np.sqrt(1 / first.draws.diagnostics.ess + 1 / second.draws.diagnostics.ess)
    assert (np.abs(a["mean"].to_numpy() - b["mean"]) <= 4.5 * error * a["sd"].to_numpy()).all()


@quick
@given(seeds, class_counts)
def test_renaming_classes(seed, k):
    source, y, target, rng = tables(seed, k)
    order = rng.permutation(k)
    names = np.array(list("pqrs"))[order]
    assert_same(*(bs.GaussianModel().fit(source, labels).adapt(target) for labels in (y, names[y])), order)


@quick
@given(seeds, class_counts, st.lists(st.integers(-9, 9), min_size=4, max_size=4))
def test_reordering_and_rescaling_features(seed, k, powers):
    source, y, target, rng = tables(seed, k)
    moved = [(part + 5) * 10.0 ** np.array(powers) for part in (source, target)]
    moved = [part.iloc[:, rng.permutation(4)] for part in moved]
    assert_same(
        bs.GaussianModel().fit(source, y).adapt(target), bs.GaussianModel().fit(moved[0], y).adapt(moved[1])
    )


@quick
@given(seeds, class_counts, st.integers(-12, 12))
def test_rescaling_weights(seed, k, power):
    source, y, target, rng = tables(seed, k)
    own, other = rng.uniform(0.2, 3, len(source)), rng.uniform(0.2, 3, len(target))
    posts = [
        bs.GaussianModel().fit(source, y, weights=own * scale).adapt(target, weights=other / scale)
        for scale in (1, 10.0**power)
    ]
    assert_same(*posts)


@quick
@given(seeds, class_counts, st.sampled_from([1e-300, 1, 1e6, 1e150]))
def test_probabilities_sum_to_one_and_lie_in_order(seed, k, size):
    source, y, target, _ = tables(seed, k)
    for model, columns in ((bs.GaussianModel("per_class"), 4), (bs.ScoreModel(), k)):
        post = model.fit(source.iloc[:, :columns], y).adapt(target.iloc[:, :columns], draws=200)
        rows = size * target.iloc[:20, :columns]
        ends = post.predict_interval(rows)
        assert post.predict_proba(rows).sum(1) == pytest.approx(1)
        assert post.prevalence.sum("class").to_numpy() == pytest.approx(1)
        assert ((ends[..., 0] >= 0) & (ends[..., 0] <= ends[..., 1]) & (ends[..., 1] <= 1)).all()

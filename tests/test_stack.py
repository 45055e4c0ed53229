import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

import bayesshift as bs
from bayesshift.evidence.additive import Curves, Tallies
from bayesshift.io import progress
from bayesshift.problem.source import Labels

WORDS = np.array([*map("".join, itertools.product("qwxyz", repeat=3))])


@pytest.fixture
def words(rng):
    """Twelve text columns of 125 values, in which no few values say much."""
    chance = softmax(rng.normal(0, 0.3, (12, 2, len(WORDS))), axis=2)

    def make(n, share):
        y = rng.random(n) < share
        cells = [np.where(y, rng.choice(WORDS, n, p=b), rng.choice(WORDS, n, p=a)) for a, b in chance]
        return pd.DataFrame(np.transpose(cells)).add_prefix("x").assign(y=y)

    return make


def log_loss(log_ratio, y):
    return -log_softmax(log_ratio, axis=1)[np.arange(len(y)), y.astype(int)].mean()


def test_curves_learn_a_bend_and_never_see_their_own_fold(rng):
    y, fold = rng.integers(2, size=2_000), np.arange(2_000) % 2
    rows = np.column_stack([rng.normal(0, 0.5 + y), rng.normal(size=2_000)])
    curves, flipped = (
        Curves.by_fold(rows, Labels.of(np.arange(2), own), fold)[0] for own in (y, np.where(fold, y, 1 - y))
    )
    exact = -np.log([0.5, 1.5]) - (rows[:, :1] / [0.5, 1.5]) ** 2 / 2
    own = fold == 0
    # A straight line would gain nothing here. Three terms cannot make a parabola, but come most of the way.
    gain, best = (np.log(2) - log_loss(ratios[own], y[own]) for ratios in (curves(rows), exact))
    assert gain > best / 2
    assert np.allclose(curves(rows), flipped(rows))


def test_tallies_shrink_noise_and_keep_no_lone_row(rng):
    y = rng.integers(2, size=4_000)
    buckets = np.column_stack([rng.integers(50, size=4_000), 50 + rng.integers(40, size=4_000) + 10 * y])
    buckets[0, 1] = 100
    found = np.diff(Tallies.fit(buckets, 101, Labels.of(np.arange(2), y), y >= 0).log_ratios)[:, 0]
    assert found[:50].std() < 0.1  # unshrunk, it would be 0.22
    assert found[50:60].max() < -1 < 1 < found[90:100].min() and found[100] == 0


def test_every_category_teaches_though_few_have_flags(words, holds, tmp_path):
    source, target = words(3_000, 0.5), words(2_000, 0.2)
    model = bs.fit(source, label="y")
    post, flags_alone = (
        model.adapt(target, drift=0),
        bs.estimate(source, target, label="y", model="gaussian", drift=0),
    )
    assert len(model.fit_.evidence.features.labels) == 300
    assert holds(post, [0.8, 0.2], sd=0.05) and post.summary().sd.max() < 0.7 * flags_alone.summary().sd.max()

    model.save(tmp_path / "model.nc")
    target.loc[:1, "x0"] = None, "never seen"
    live, loaded = (own.adapt(target, draws=500) for own in (model, bs.load(tmp_path / "model.nc")))
    assert np.allclose(live.summary(), loaded.summary(), atol=1e-4)
    assert np.allclose(live.predict_proba(target[:50]), loaded.predict_proba(target[:50]), atol=1e-4)


def test_a_large_table_shows_each_stage_at_once(words, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(progress, "PATIENCE", np.inf)
    source = words(600, 0.5).iloc[:, -3:].assign(z=np.arange(600) / 7 % 1)
    bs.fit(source, label="y")
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "MANY_CELLS", 100)
    bs.fit(source, label="y")
    shown = capsys.readouterr().err
    assert "Fitting" in shown and "Cross-fitting" in shown


def test_skewed_features_get_the_stack_from_few_labels(rng):
    y = np.arange(80) % 2
    source = pd.DataFrame(np.exp(rng.normal(y[:, None], 1.5, (80, 3)))).add_prefix("x").assign(y=y)
    assert isinstance(bs.fit(source, label="y"), bs.ClassifierModel)
    source.iloc[:, :3] = np.log(source.iloc[:, :3])
    assert isinstance(bs.fit(source, label="y"), bs.GaussianModel)

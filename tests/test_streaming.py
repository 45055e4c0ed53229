"""Targets that come in many parts give the sums that the whole would."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesshift as bs
from bayesshift.problem import target as reading


@pytest.fixture
def case(rows):
    scores, y = rows(1_000, [1 / 3] * 3)
    target, truth = rows(30_000, [0.6, 0.3, 0.1])
    frame = pd.DataFrame(target, columns=list("abc")).assign(
        region=np.where(truth + np.arange(30_000) % 3 > 1, "n", "s")
    )
    frame["audit"] = np.where(np.arange(30_000) < 100, truth, np.nan)
    return bs.ScoreModel().fit(pd.DataFrame(scores, columns=list("abc")), y), frame.iloc[truth.argsort()]


def assert_same(first, second):
    a, b = first.summary(), second.summary()
    # The pilot differs with the sample, and with it h, which moves the answer by a fraction of its error.
    assert (np.abs(a["mean"] - b["mean"]) < 0.3 * a["sd"]).all()
    np.testing.assert_allclose(a["naive"], b["naive"])


@pytest.mark.parametrize("options", [{}, {"by": "region"}, {"labels": "audit"}])
def test_a_sorted_target_in_many_parts(options, case, monkeypatch):
    model, frame = case
    whole = model.adapt(frame, **options)
    monkeypatch.setattr(reading, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(reading, "KEPT_CELLS", 40_000)
    parts = dd.from_pandas(frame.reset_index(drop=True), npartitions=12)
    assert_same(whole, model.adapt(parts, **options))


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_dask_frame_is_loaded_once_a_pass(shuffled, case, monkeypatch):
    (model, frame), loads = case, []

    def load(i):
        loads.append(i)
        return frame.iloc[i::12]

    monkeypatch.setattr("bayesshift.io.frames._threads", lambda: 1)
    parts = dd.from_map(load, range(12), meta=frame.iloc[:0])
    post = model.adapt(parts.shuffle("a") if shuffled else parts, draws=1_000)
    assert post.problem.summary.rows == len(frame) and sorted(loads) == list(range(12))


def test_chunks_on_threads_add_up_to_every_row(case, monkeypatch):
    model, frame = case
    whole = model.adapt(frame, draws=1_000, by="region")
    monkeypatch.setattr("bayesshift.io.frames.CHUNK_CELLS", 10_000)
    assert_same(whole, model.adapt(frame, draws=1_000, by="region"))


def test_merging_near_scores_loses_nothing(rows, monkeypatch):
    model, target = bs.ScoreModel().fit(*rows(500, [0.5, 0.5])), np.sort(rows(100_000, [0.9, 0.1])[0])
    merged = model.adapt(target).problem
    monkeypatch.setattr(reading, "SAMPLE_ROWS", 10**6)
    plain = model.adapt(target).problem
    assert merged.summary.rows == 100_000 and merged.target.size == pytest.approx(100_000)
    shares = [
        (p.target.mean[0] - p.classes.mean[0]) / np.diff(p.classes.mean, axis=0) for p in (merged, plain)
    ]
    assert shares[0] == pytest.approx(shares[1], abs=1e-3)


def test_dask_on_a_cluster_of_two_workers(case):
    model, frame = case
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        for target in (
            dd.from_pandas(frame, npartitions=4),
            da.from_array(frame[list("abc")].to_numpy(), chunks=(8_000, 3)),
        ):
            assert_same(model.adapt(frame), model.adapt(target))


def test_rows_stream_out_with_their_ids(case, tmp_path):
    model, frame = case
    frame = frame.iloc[:300].assign(id=[f"{i:03}" for i in range(300)])
    frame.to_csv(tmp_path / "in.csv", index=False)
    post = model.adapt(frame)
    post.write(tmp_path / "in.csv", tmp_path / "out.csv", costs=1 - np.eye(3), ids="id")
    written = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert written.id.tolist() == frame.id.tolist()
    np.testing.assert_allclose(written[["p_0", "p_1", "p_2"]], post.predict_proba(frame), rtol=1e-5)
    with pytest.raises(bs.InputError, match="input"):
        post.write(tmp_path / "in.csv", tmp_path / "in.csv")

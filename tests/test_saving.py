import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import bayesshift as bs
from bayesshift.problem.problem import Problem
from bayesshift.saving.archive import pack, unpack

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
KINDS = {
    "gaussian": {"model": "gaussian", "features": ["x", "z"]},
    "trees": {"model": "trees", "features": ["x", "z", "site"]},
    "own": {"model": LogisticRegression(), "features": ["x", "z"]},
    "score": {"score": "p", "features": ["z"], "groups": "site"},
    "beta": {"score": "p", "model": "beta"},
    "confusion": {"result": "flag"},
}


@pytest.fixture
def table(rows, rng):
    def make(n, share):
        x, y = rows(n, [1 - share, share])
        frame = pd.DataFrame({"x": x, "z": rng.normal(size=n), "p": expit(2 * x - 2), "flag": x > 1, "y": y})
        return frame.assign(site=rng.choice(["north", "south"], n), id=[f"person-{i}" for i in range(n)])

    return make


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_file_gives_the_same_answers(kind, table, tmp_path):
    target = table(150, 0.2)
    model = bs.fit(table(200, 0.5), label="y", **KINDS[kind])
    post = model.adapt(target, by="site", draws=200)
    model.save(tmp_path / "model.nc")
    post.save(tmp_path / "post.nc")
    for loaded in (
        bs.load(tmp_path / "post.nc"),
        bs.load(tmp_path / "model.nc").adapt(target, by="site", draws=200),
    ):
        pd.testing.assert_frame_equal(loaded.summary(), post.summary())
        pd.testing.assert_frame_equal(loaded.decide(target, COSTS), post.decide(target, COSTS))
        pd.testing.assert_frame_equal(loaded.compare(COSTS), post.compare(COSTS))
        assert repr(loaded.checks) == repr(post.checks)
    assert "target_prevalence[1]" in az.summary(az.from_netcdf(tmp_path / "post.nc")).index


@pytest.mark.parametrize("model", ["gaussian", "trees"])
def test_a_file_holds_no_raw_feature_or_id(model, table, tmp_path):
    source = table(200, 0.5)[["x", "z", "id", "y"]]
    post = bs.estimate(source, source, label="y", model=model, draws=100)
    post.save(tmp_path / "post.nc")
    content, raw = (tmp_path / "post.nc").read_bytes(), source[["x", "z"]].to_numpy().ravel()
    with h5py.File(tmp_path / "post.nc") as file:  # some arrays are compressed
        content += b"".join(array[...].tobytes() for array in file["bayesshift"].values())
    if model == "trees":  # a tree may split at a value that occurs, though it does not say in which row
        folds = bs.load(tmp_path / "post.nc").evidence.folds
        raw = np.setdiff1d(raw, np.concatenate([fold.classifier.trees.threshold for fold in folds]))
    assert b"person-" not in content
    assert len(raw) > 200 and not any(value.tobytes() in content for value in raw)


def test_a_classifier_that_cannot_be_stored_is_refused_and_the_old_file_kept(table, tmp_path):
    (path := tmp_path / "model.nc").write_text("old")
    with pytest.raises(bs.InputError, match="safely"):
        bs.fit(table(100, 0.5), label="y", model=KNeighborsClassifier(), features=["x"]).save(path)
    assert path.read_text() == "old"


def test_saving_over_a_file_that_arviz_has_open(tmp_path):
    first, second = (bs.true_prevalence(k, 1_000, sensitivity=0.9, specificity=0.99) for k in (100, 500))
    first.save(tmp_path / "post.nc")
    with az.from_netcdf(tmp_path / "post.nc"):
        second.save(tmp_path / "post.nc")
        assert bs.load(tmp_path / "post.nc").prevalence.equals(second.prevalence)


def test_a_table_is_never_saved_over(rows, tmp_path):
    with pytest.raises(bs.InputError, match=r"ends in \.nc"):
        bs.ScoreModel().fit(*rows(100, [0.5, 0.5])).save(tmp_path / "source.csv")


def test_damaged_and_newer_files_are_refused(rows, tmp_path):
    path = tmp_path / "model.nc"
    (model := bs.ScoreModel().fit(*rows(100, [0.5, 0.5]))).save(path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file["bayesshift"].attrs["format_version"] = 99
    with pytest.raises(bs.InputError, match="upgrade"):
        bs.load(path)
    places = whole.index(b'"kind"'), whole.index(model.fit_.source.log_ratio.tobytes()) + 8
    for content in (
        *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places),
        whole[: len(whole) // 2],
        whole[:-1],
        b"",
        b"a,b\n1,2\n",
    ):
        path.write_bytes(content)
        with pytest.raises(bs.InputError, match="cut short"):
            bs.load(path)


def test_arrays_are_found_by_name_without_bayesshift(table, tmp_path):
    source = table(200, 0.5)
    bs.fit(source, label="y", score="p").save(tmp_path / "model.nc", keep="z")
    with az.from_netcdf(tmp_path / "model.nc") as tree:
        np.testing.assert_array_equal(tree["bayesshift"]["source.labels.y"], source.y)
        np.testing.assert_array_equal(tree["bayesshift"]["inputs.kept.z"], source.z)


def test_any_record_is_packed_and_unpacked(table):
    problem = bs.estimate(
        table(200, 0.5), table(150, 0.2), label="y", score="p", by="site", draws=100
    ).problem
    again = unpack(content := pack(problem), Problem)
    assert again.strata.names.tolist() == ["north", "south"]
    np.testing.assert_array_equal(again.classes.covariance, problem.classes.covariance)
    with pytest.raises(bs.InputError, match="cut short"):
        unpack(content[:-1], Problem)


def test_large_draws_of_the_classes_are_left_out_and_made_again(rng, tmp_path):
    y = np.arange(300) % 2
    post = bs.GaussianModel().fit(X := rng.normal(y[:, None], size=(300, 12)), y).adapt(X)
    post.save(path := tmp_path / "post.nc")
    drawn = post.idata["posterior"]["class_covariance"]
    assert path.stat().st_size < 0.7 * drawn.nbytes
    assert bs.load(path).idata["posterior"]["class_covariance"].equals(drawn)


@pytest.mark.parametrize("kind", ["rows", "prior", "strata"])
def test_class_means_are_drawn_again_where_they_can_be(kind, rows, tmp_path):
    model, target = bs.ScoreModel().fit(*rows(600, [1 / 8] * 8)), rows(400, [1 / 8] * 8)[0]
    options = {"by": np.arange(400) % 2} if kind == "strata" else {}
    post = model.adapt() if kind == "prior" else model.adapt(target, **options)
    post.save(tmp_path / "post.nc")
    loaded, costs = bs.load(tmp_path / "post.nc"), 1 - np.eye(8)
    np.testing.assert_allclose(loaded.draws.evidence_mean, post.draws.evidence_mean, atol=1e-12)
    np.testing.assert_allclose(loaded.risk(costs), post.risk(costs), atol=1e-12)
    loaded.save(tmp_path / "again.nc")
    with h5py.File(tmp_path / "again.nc") as file:
        assert kind == "strata" or file["bayesshift/draws.evidence_mean"].size == 0

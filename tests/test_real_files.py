"""Files as people save them give the clean answer or a message; and no input is ever written over."""

import datetime
import json
import signal
import subprocess
import sys
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import dask.dataframe as dd
import matplotlib as mpl
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import kstest

import bayesshift as bs
from bayesshift.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(rng):
    def make(n, share):
        y = (rng.random(n) < share).astype(int)
        return pd.DataFrame(
            {"region": np.repeat(["North", "South"], n // 2), "s": rng.normal(2 * y).round(4), "y": y}
        )

    return make


@pytest.fixture
def model(table):
    return bs.fit(table(400, 0.5), label="y", score="s")


def write(name, text, encoding="utf-8"):
    with open(name, "w", encoding=encoding) as file:  # noqa: PTH123
        file.write(text)
    return name


REGIONS = ["N1,30,400", "N2,55,350", "S1,20,300", "S2,64,410"]


@pytest.mark.parametrize(
    ("at", "row"),
    [
        (2, "North total,85,750"),
        (0, "All,169,1460"),
        (4, "England,169,1460"),
        (2, "Subtotal,85,750"),
        (0, "All ages,170,1470"),
    ],
)
def test_a_total_among_counts_is_named(at, row, capsys):
    write("c.csv", "\n".join(["region,positives,total", *REGIONS[:at], row, *REGIONS[at:]]))
    assert main(["counts", "c.csv", "--by", "region", "--sensitivity", "0.9", "--specificity", "0.98"]) == 2
    assert repr(row.split(",")[0]) in capsys.readouterr().err
    counts = pd.read_csv("c.csv", index_col=0)
    with pytest.raises(bs.InputError, match=row.split(",")[0]):
        bs.true_prevalence(counts.positives, counts.total, sensitivity=0.9, specificity=0.98)


@pytest.mark.parametrize(
    ("at", "row"),
    [
        (100, "North Total,{sum:.4f},{ill}"),
        (100, "North Average,{mean:.4f},{share}"),
        (100, "Total North,0.5,"),
        (100, "Subtotal,3,1"),
        (0, "All,{whole:.4f},"),
        (100, "Southern branches,,"),
        (200, "Source: the March export,,"),
        (200, "* provisional figures,,"),
    ],
)
def test_a_subtotal_or_footnote_in_a_target_is_named(at, row, model, table):
    target = table(200, 0.6)
    north, lines = target[:100], target.to_csv(index=False).splitlines()
    row = row.format(
        sum=north.s.sum(), mean=north.s.mean(), whole=target.s.sum(), ill=north.y.sum(), share=north.y.mean()
    )
    with pytest.raises(bs.InputError, match=rf"row {at + 2}, column 'region'.*Remove this row"):
        model.adapt(write("t.csv", "\n".join([*lines[: at + 1], row, *lines[at + 1 :]])))


def test_the_word_total_in_real_cells_is_no_subtotal(model, table, rng):
    words = ["a total mess", "fine", "not at all", "Total", "sum of its parts", "ok", "good", "mean staff"]
    target = table(400, 0.3).assign(
        note=rng.choice(words, 400, p=[0.01, 0.5, 0.01, 0.01, 0.01, 0.2, 0.25, 0.01])
    )
    target = target.assign(age=np.where(rng.random(400) < 0.05, np.nan, 40))
    target.loc[397:, "note"] = "fine"
    target.to_csv("t.csv", index=False)
    assert model.adapt("t.csv", draws=100).prevalence.equals(model.adapt(target, draws=100).prevalence)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("cell", "words"), [("#DIV/0!", "spreadsheet error"), ("=1/3", "no stored result")])
def test_workbook_errors_are_not_blanks(cell, words, width, table):
    model, book = bs.fit(table(200, 0.5), label="y", features="s", model="gaussian"), openpyxl.Workbook()
    for row in [("s", "other"), *((cell if s > 2 else s, 1) for s in [0.5, 3, *table(200, 0.2).s, 3])]:
        book.active.append(row[:width])
    book.save("t.xlsx")
    with pytest.raises(bs.InputError, match=rf"row 3, column 's'.*{words}"):
        model.adapt("t.xlsx")


def test_formulas_count_only_with_results_of_their_own(model):
    book = openpyxl.Workbook()
    for row in [("s", "unused"), *[("=1/4", "#REF!")] * 30]:
        book.active.append(row)
    book.save("bare.xlsx")
    for name, value in {"zeros.xlsx": b"0", "worked.xlsx": b"0.25"}.items():
        with zipfile.ZipFile("bare.xlsx") as old, zipfile.ZipFile(name, "w") as new:
            for part in old.namelist():
                text = old.read(part).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
                new.writestr(part, text.replace(b"<v/>", b"<v>%s</v>" % value))
    assert model.adapt("worked.xlsx").prevalence.equals(model.adapt(np.full(30, 0.25)).prevalence)
    with pytest.raises(bs.InputError, match="no stored result"):
        model.adapt("zeros.xlsx")


@pytest.mark.parametrize("cell", ["charset=windows-1252", "€ö", "Ω≈ç√∫"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_a_code_page(cell, encoding, model, table):
    target = table(100, 0.3).replace("North", "Köln").assign(unused=cell)
    post = model.adapt(write("t.csv", target.to_csv(index=False), encoding), by="region", draws=100)
    assert post.strata.tolist() == ["Köln", "South"]
    assert ("read as utf-16" in repr(post)) == (encoding == "utf-16") == ("read as" in repr(post))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1250", ["chory", "zdrów ść"]), ("cp1251", ["болен", "здоров"]), ("gbk", ["垃圾", "正常"])],
)
def test_any_encoding_can_be_named_and_the_answer_names_it(encoding, names, table, capsys):
    for name in ("s.csv", "t.csv"):
        write(name, table(200, 0.5).replace({"y": dict(enumerate(names))}).to_csv(index=False), encoding)
    command = ["estimate", "s.csv", "t.csv", "--label", "y", "--features", "s"]
    main(command)
    assert "--encoding" in "".join(capsys.readouterr())
    assert main([*command, "--encoding", encoding, "--json", "--output", "out.csv", "--id", "y"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert sorted(answer["prevalence"]) == sorted(names) == sorted(set(pd.read_csv("out.csv").y))
    assert sum(encoding in check["message"] for check in answer["checks"]) == 2
    post = bs.fit("s.csv", label="y", features="s", encoding=encoding).adapt("t.csv", encoding=encoding)
    assert len(post.predict_proba("t.csv", encoding=encoding)) == 200


def test_an_encoding_must_be_known_and_needed(model, table):
    with pytest.raises(bs.InputError, match="is unknown"):
        model.adapt(write("t.csv", "s\n1.5\n"), encoding="klingon")
    with pytest.raises(bs.InputError, match="leave it out"):
        model.adapt(table(20, 0.5), encoding="gbk")


@pytest.mark.parametrize("cell", ["x" * 5_000_000, ' "Smith, J"'], ids=["5 MB", "a space and a quote"])
@pytest.mark.parametrize("at", [0, 150_000])
def test_awkward_cells(cell, at, model, rng):
    scores = rng.normal(size=160_000).round(9)
    write("t.csv", "s,name\n" + "".join(f"{s},{cell if i == at else 'Jo'}\n" for i, s in enumerate(scores)))
    assert model.adapt("t.csv", draws=100).prevalence.equals(model.adapt(scores, draws=100).prevalence)


def test_wide_ids_are_carried(model, table):
    target, ids = table(20, 0.5), [uuid.UUID(int=i) for i in range(20)]
    pq.write_table(pa.table({"s": target.s, "id": pa.array([i.bytes for i in ids], pa.uuid())}), "t.parquet")
    post = model.adapt(
        pl.DataFrame({"s": target.s, "big": pl.Series([2**100] * 20, dtype=pl.Int128)}), draws=100
    )
    for i, rows in enumerate(["t.parquet", target.assign(id=ids)]):
        post.write(rows, f"out{i}.csv", ids="id")
        assert pd.read_csv(f"out{i}.csv").id.tolist() == [*map(str, ids)]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("method", ["moments", "em"])
def test_the_scale_of_weights_changes_nothing(scale, method, table, rng):
    source, target = (table(300, share).assign(w=rng.uniform(1, 3, 300)) for share in (0.5, 0.2))
    plain, scaled = (
        bs.estimate(
            *(t.assign(w=t.w * f) for t in (source, target)),
            label="y",
            score="s",
            weights="w",
            method=method,
            draws=100,
        )
        for f in (1, scale)
    )
    np.testing.assert_allclose(scaled.summary(), plain.summary(), atol=1e-5)


@pytest.mark.parametrize("periods", [[51, 52, 1, 2], ["Jan", "Feb", "Mar", "Apr"]])
def test_an_ordered_categorical_keeps_its_order(periods, model, table):
    target = table(200, 0.3).assign(week=pd.Categorical(np.tile(periods[::-1], 50), periods, ordered=True))
    assert model.adapt(target, by="week", ordered=True, draws=100).strata.astype(str).tolist() == [
        *map(str, periods)
    ]
    assert model.adapt(target.s, by=target.week, ordered=True, draws=100).strata.tolist() == [
        *map(str, periods)
    ]
    counts = target.groupby("week").y
    post = bs.true_prevalence(
        counts.sum(), counts.size(), sensitivity=0.9, specificity=0.9, ordered=True, draws=100
    )
    assert post.strata.astype(str).tolist() == [*map(str, periods)]
    with pytest.raises(bs.InputError, match="ordered="):
        model.adapt(target, by=target.week.to_numpy(), ordered=True)


@pytest.mark.parametrize("way", ["paths", "frames", "dask", "saved"])
def test_neither_table_is_written_over(way, table, tmp_path):
    table(200, 0.5).to_csv("source.csv", index=False)
    table(200, 0.2).drop(columns="y").to_csv("target.csv", index=False)
    before, read = (
        (tmp_path / "source.csv").read_text(),
        {"frames": pd.read_csv, "dask": dd.read_csv}.get(way, str),
    )
    post = bs.estimate(read("source.csv"), read("target.csv"), label="y", score="s", draws=100)
    if way == "saved":
        post.save("post.nc")
        post = bs.load("post.nc")
    for name in ("source.csv", "target.csv"):
        with pytest.raises(bs.InputError, match="inputs"):
            post.write(table(10, 0.5), name)
    assert (tmp_path / "source.csv").read_text() == before
    for _ in range(2):  # but an earlier answer is
        post.write("target.csv", "out.csv", ids="s")


def test_a_model_is_not_saved_over_by_its_posterior(model, table, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model.save("~/model.nc")
    with pytest.raises(bs.InputError, match="inputs"):
        bs.load("~/model.nc").adapt(table(50, 0.5), draws=100).save("model.nc")
    assert isinstance(bs.load("model.nc"), bs.ScoreModel)


@pytest.mark.parametrize("option", [["--report", "x.pdf"], ["--save", "x.dat"]])
def test_a_bad_output_name_is_refused_before_any_work(option, capsys):
    assert main(["estimate", "no such file.csv", "--label", "y", *option]) == 2
    assert option[1] in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit and SIGTERM")
def test_a_full_disk_or_a_termination_leaves_no_part_of_a_file(tmp_path):
    counts = "counts 5 50 --sensitivity 1 --specificity 1 --save p.nc"
    command = f"ulimit -f 20; {sys.executable} -m bayesshift {counts}"
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    program = (
        "import os, signal\n"
        "from bayesshift.io.output import atomic\n"
        "with atomic('out.csv'): os.kill(os.getpid(), signal.SIGTERM)\n"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "days", [pd.date_range("2024-01-01", periods=2), [datetime.date(2024, 1, d) for d in (1, 2)]]
)
def test_dates_as_coordinates_are_saved(days, model, table, rng):
    model.pymc_model(table(100, 0.3))
    draws = {"target_prevalence": rng.dirichlet([70, 30], (2, 100)), "level": rng.normal(size=(2, 100, 2))}
    trace = az.from_dict(
        {"posterior": draws}, coords={"day": days}, dims={"level": ["day"], "target_prevalence": ["class"]}
    )
    model.from_idata(trace).save("post.nc")
    assert [str(day)[:10] for day in bs.load("post.nc").idata["posterior"]["day"].values] == [
        "2024-01-01",
        "2024-01-02",
    ]


def test_reports_from_threads_leave_matplotlib_as_it_was(model, table):
    post = model.adapt(table(100, 0.3), draws=100)
    with mpl.rc_context({"font.size": 17}), ThreadPoolExecutor(3) as pool:
        before = dict(mpl.rcParams)
        list(pool.map(post.report, ["a.html", "b.html", "c.html"]))
        assert dict(mpl.rcParams) == before


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
@pytest.mark.parametrize("shape", [(200, 1), (200, 3)])
def test_arviz_can_check_the_class_model(shape, rng):
    y = rng.integers(2, size=shape[0])
    tree = bs.GaussianModel().fit(rng.normal(y[:, None], size=shape), y).source_idata(draws=400)
    pit = az.loo_pit(tree)["features"]
    assert pit.shape == shape and kstest(pit.values.ravel(), "uniform").pvalue > 1e-4


def test_costs_and_labels_agree_on_what_a_name_is(model):
    post, costs = model.adapt(prevalence=0.5), bs.Costs({"+1": {"no": 4, "go": 0}, "0": {"no": 0, "go": 1}})
    assert post.decide([-3.0, 5.0], costs).action.tolist() == ["no", "go"]

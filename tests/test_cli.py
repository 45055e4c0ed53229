"""The commands, run in this process."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesshift as bs
from bayesshift.cli import main, values
from bayesshift.cli.demo import split
from bayesshift.cli.flags import MODELS
from bayesshift.cli.parser import build
from bayesshift.cli.wording import as_flags
from bayesshift.words import printable

SCORED = "estimate source.csv target.csv --label y --score s"
COSTS = "--false-positive 1 --false-negative 4"
TEST = "--sensitivity 103/122 --specificity 399/401"


def rows(n, prevalence, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < prevalence).astype(int)
    x = rng.normal(2 * y)
    return pd.DataFrame(
        {
            "id": [f"{i}.50" for i in range(n)],
            "x": x,
            "s": 1 / (1 + np.exp(2 - 2 * x)),
            "value": rng.gamma(2, 20, n),
            "region": rng.choice(["north", "south"], n),
            "y": y,
        }
    )


SOURCE, TARGET = rows(400, 0.5, 0), rows(600, 0.15, 1).drop(columns="y")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds the two tables; returns the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    SOURCE.to_csv("source.csv", index=False)
    TARGET.to_csv("target.csv", index=False)
    Path("regions.csv").write_text(
        "region,positives,total,people,true,audited\nN,30,1000,500,1,20\nS,90,1200,200,0,0\n"
    )
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


@pytest.fixture
def ask(run):
    def answer(command):
        code, out, err = run(f"{command} --json")
        assert (code, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail)

    return answer


def library(**options):
    return bs.estimate(SOURCE, TARGET, label="y", score="s", **options)


def assert_same(found, frame):
    pd.testing.assert_frame_equal(pd.DataFrame(found).T.astype(float), frame.rename(str), check_names=False)


def test_json_is_the_librarys_answer(ask):
    answer = ask(
        f"{SCORED} {COSTS} --threshold 0.5 --ci-prob 0.8 --ci-kind hdi --seed 3 --draws 400 --drift 0.1"
    )
    post, ci = library(seed=3, draws=400, drift=0.1), {"ci_prob": 0.8, "ci_kind": "hdi"}
    costs = bs.Costs.binary(false_positive=1, false_negative=4)
    assert_same(answer["prevalence"], post.summary(**ci))
    assert_same(answer["batch_prevalence"], post.summary(batch=True, **ci).iloc[:, :4])
    assert_same(answer["risk"], post.compare(costs, threshold=0.5, **ci))
    assert_same(answer["performance"]["threshold"], post.performance(threshold=0.5, **ci))
    assert [(c["name"], c["passed"]) for c in answer["checks"]] == [(c.name, c.passed) for c in post.checks]


def test_strata_their_total_and_a_difference(ask):
    Path("sizes.csv").write_text("region,size\nsouth,1\nnorth,9\n")
    post = library(by="region", population={"north": 9, "south": 1}, prior=bs.Prior(target_prevalence=[8, 2]))
    for options in ["--population sizes.csv --prior 8,2", "--population north=9,south=1 --prior 1=2,0=8"]:
        answer = ask(f"{SCORED} --by region --difference north south {options}")
        assert_same(answer["prevalence"], post.summary(total=True))
        assert_same(
            answer["strata"]["south"]["prevalence"], post.summary().loc["south"].drop(columns="source")
        )
        assert_same(answer["differences"][0]["difference"], post.difference("north", "south"))
        assert answer["strata"]["south"]["rows"] == (TARGET["region"] == "south").sum()


def test_the_readable_answer_has_the_same_figures(run, ask):
    command = f"{SCORED} {COSTS} --by region --difference north south --forecast audits=100"
    answer, (code, out, _) = ask(command), run(command)
    assert code == 0
    for row in [answer["prevalence"]["1"], answer["strata"]["north"]["prevalence"]["1"]]:
        assert f"{row['lower']:.1%} to {row['upper']:.1%}" in out
    assert f"{answer['risk']['unadapted']['risk']:.3f}" in out
    assert f"{answer['forecast']['1']['forecast']:.1%}" in out
    assert "north - south" in out


def test_the_target_may_follow_the_options(ask):
    assert ask("estimate source.csv --label y --score s target.csv") == ask(SCORED)


def test_output_keeps_ids_and_the_capacity(ask):
    ask(f"{SCORED} --false-positive 4 --false-negative value --capacity 25 --id id --output calls.csv")
    calls = pd.read_csv("calls.csv", dtype={"id": str})
    assert calls["id"].tolist() == TARGET["id"].tolist()
    np.testing.assert_allclose(calls["p_1"], library().predict_proba(TARGET)[:, 1])
    assert (calls["action"] == "act").sum() == 25


def test_a_cost_file_names_the_actions(ask):
    Path("costs.csv").write_text("truth,keep,review,bin\n1,5,1,0\n0,0,1,20\n")
    answer = ask(f"{SCORED} --costs costs.csv --capacity review=10 --output out.csv")
    assert answer["risk"]["always keep"]["risk"] == pytest.approx(5 * answer["prevalence"]["1"]["mean"])
    assert (pd.read_csv("out.csv")["action"] == "review").sum() == 10


def test_one_table_writes_only_its_unlabelled_rows(ask):
    SOURCE.assign(y=SOURCE["y"].where(SOURCE.index < 150)).to_csv("one.csv", index=False)
    answer = ask("estimate one.csv --label y --score s --audit random --id id --output out.csv")
    assert answer["audited_rows"] == 150
    assert pd.read_csv("out.csv", dtype=str)["id"].tolist() == SOURCE["id"][150:].tolist()


def test_an_id_is_never_learnt_from(ask):
    SOURCE.assign(id=SOURCE["y"] + SOURCE["x"] / 100).to_csv(
        "source.csv", index=False
    )  # gives the label away
    command = "estimate source.csv target.csv --label y --model gaussian"
    assert ask(f"{command} --id id --exclude s,value --exclude region") == ask(f"{command} --features x")


def test_a_stated_prevalence_corrects_the_targets_rows(ask):
    answer = ask(f"{SCORED} --prevalence 0=0.9,1=0.1 {COSTS} --capacity 5 --output out.csv --id id")
    post = bs.estimate(SOURCE, label="y", score="s", prevalence=[0.9, 0.1])
    assert answer["prevalence"]["1"]["mean"] == pytest.approx(0.1)
    np.testing.assert_allclose(pd.read_csv("out.csv")["p_1"], post.predict_proba(TARGET)[:, 1])


def test_fit_adapt_and_report_give_what_estimate_gives(run, ask):
    assert run("fit source.csv --label y --score s --save model.nc")[0] == 0
    options = f"{COSTS} --capacity 40 --id id"
    answers = [
        ask(f"{SCORED} --by region --prior 8,2 {options} --output a.csv"),
        ask(f"adapt model.nc target.csv --by region --prior 8,2 {options} --output b.csv --save post.nc"),
        ask(f"report post.nc target.csv {options} --output c.csv --report report.html"),
    ]
    assert [answer.pop("files") for answer in answers][2] == {"output": "c.csv", "report": "report.html"}
    assert answers[0] == answers[1] == answers[2]
    assert len({Path(f"{name}.csv").read_text() for name in "abc"}) == 1
    assert "<html" in Path("report.html").read_text()
    assert "bayesshift report" in run("adapt post.nc target.csv")[2]
    assert "bayesshift adapt" in run("report model.nc")[2]


def test_a_difference_without_strata_is_refused_before_the_target_is_read(run):
    assert run("fit source.csv --label y --score s --save model.nc")[0] == 0
    assert "name their column with --by" in run("adapt model.nc absent.csv --difference north south")[2]


def test_counts_reproduce_the_published_survey(ask):
    found = ask(f"counts 50 3330 {TEST}")["prevalence"]["1"]
    assert found["mean"] == pytest.approx(0.0104, abs=4 * found["sd"] / 1000**0.5)
    assert found["source"] is None


def test_counts_by_region(ask):
    answer = ask(f"counts regions.csv --by region --population people --audits true/audited {TEST}")
    post = bs.true_prevalence(
        {"N": 30, "S": 90},
        {"N": 1000, "S": 1200},
        sensitivity=(103, 122),
        specificity=(399, 401),
        population={"N": 500, "S": 200},
        audits={"N": (1, 20)},
    )
    assert_same(answer["prevalence"], post.summary(total=True))


def test_strict_has_its_own_exit_code_and_still_answers(run):
    useless = "counts 50 100 --sensitivity 0.5 --specificity 0.5"
    code, out, _ = run(useless)
    assert code == 0 and "[FAIL]" in out
    code, out, err = run(f"{useless} --strict --json")
    assert code == 3 and "--strict" in err and json.loads(out)["prevalence"]
    assert run(f"counts 500 3330 {TEST} --strict")[0] == 0


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("estimat source.csv", "one of the commands"),
        ("estimate source.csv", "--label"),
        ("estimate source.csv absent.csv --label y", "no file 'absent.csv'"),
        ("estimate source.csv target.csv --label x", "continuous"),
        ("estimate source.csv target.csv --label y --features x s", "commas"),
        ("estimate source.csv target.csv --label region --score s", "with --positive."),
        (f"{SCORED} --reprot r.html", "nearest is --report"),
        (f"{SCORED} --sensitivity 0.9", "belongs to counts"),
        (f"{SCORED} --draws 5", "--draws 5 must"),
        (f"{SCORED} --ci-prob 95", "0.95"),
        (f"{SCORED} --prior 0.1", "one for each class"),
        (f"{SCORED} --prior 0.9,0.1", "--prior 0.9,0.1 sums to 1"),
        (f"{SCORED} --output target.csv", "one of the inputs"),
        (f"{SCORED} --output out.doc", "table format"),
        (f"{SCORED} --output absent/out.csv", "no folder"),
        (f"{SCORED} --report same --save ./same", "of its own"),
        ("estimate source.csv --label y --report target.csv", "end the name in .html"),
        (f"{SCORED} --output out.csv --id idd", "Did you mean 'id'"),
        (f"{SCORED} --false-positive valeu --false-negative 1", "Did you mean 'value'"),
        (f"{SCORED} --false-positive 1", "both"),
        (f"{SCORED} {COSTS} --costs regions.csv", "every cost"),
        (f"{SCORED} {COSTS} --capacity call=3 --output out.csv", "--capacity call=3 must"),
        (f"{SCORED} --by region --difference north west --output out.csv", "no stratum 'west'"),
        (f"{SCORED} --id id", "--output"),
        (f"{SCORED} --exclude x", "leave out --exclude"),
        (f"{SCORED} --capacity 3", "needs costs"),
        (f"{SCORED} --ordered", "--by"),
        (f"{SCORED} --difference north south", "--by"),
        (f"{SCORED} --prevalence 0.9,0.1", "leave TARGET out"),
        (f"{SCORED} --prevalence 0.9,0.3 --output out.csv", "--prevalence"),
        (f"{SCORED} --false-positive -1 --false-negative 4", "(--false-positive -1, --false-negative 4)"),
        ("adapt source.csv target.csv", "not a file that bayesshift saved"),
        (f"counts 50 {TEST}", "two counts"),
        (f"counts 50 3,330 {TEST}", "digits only"),
        (f"counts 50 3330 --by region {TEST}", "table of counts"),
        ("counts 50 3330 --sensitivity 90 --specificity 0.9", "--sensitivity"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, command, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = run(f"{command} --json")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert said in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_being_stopped_while_writing_leaves_the_old_file(run, monkeypatch, error, code):
    def stop(*_):
        raise error

    Path("out.csv").write_text("old")
    monkeypatch.setattr("os.fsync", stop)
    found, out, err = run(f"{SCORED} --output out.csv")
    assert (found, out, err.count("\n")) == (code, "", 1)
    assert Path("out.csv").read_text() == "old"


def test_control_characters_never_reach_the_terminal(run):
    name = "a\x1b]0;title\x07\x9b2J"
    SOURCE.assign(y=np.where(SOURCE["y"], name, "b")).to_csv("source.csv", index=False)
    TARGET.replace("north", name).to_csv("target.csv", index=False)
    command = f"{SCORED} --positive '{name}' {COSTS} --by region"
    for more in ["", "--json", f"--output '{name}/out.csv'"]:
        shown = "".join(run(f"{command} {more}")[1:])
        assert "title" in shown and shown.replace("\n", "").isprintable()


def test_the_demo_shows_the_truth_and_writes_its_report(run):
    code, out, _ = run("demo")
    source, target = split(pd.read_csv(Path(bs.__file__).parent / "data" / "telecom_churn.csv"))
    assert code == 0 and not source.index.intersection(target.index).size
    assert f"{target['churned'].mean():.1%}" in out
    assert all(words in out for words in ["10.24432/C5JW3Z", "shifted target", "cost of not adapting"])
    assert "<html" in Path("bayesshift-demo.html").read_text()


def test_the_demo_goes_on_if_it_cannot_write(run):
    Path("bayesshift-demo.html").mkdir()
    code, out, _ = run("demo")
    assert code == 0 and "No report was written" in out and "truth" in out


def test_the_parser_and_the_manual_keep_up():
    from bayesshift.estimation import MODELS as known

    manual = (Path(__file__).parents[1] / "docs" / "cli.md").read_text()
    flags = {flag for parser in build()[1].values() for flag in parser._option_string_actions}
    assert set(MODELS) == set(known)
    assert [flag for flag in flags - {"-h"} if f"`{flag}" not in manual] == []


def test_a_path_with_an_equals_sign_is_not_respelt():
    assert (
        as_flags("No file by=week/a.csv; give by=.", ["by=week/a.csv"]) == "No file by=week/a.csv; give --by."
    )


@settings(derandomize=True)
@given(st.dictionaries(st.text("ab <=>,-é", min_size=1).map("x{}".format), st.integers(0, 10**9), min_size=1))
def test_named_numbers_are_read_back(numbers):
    assert values.by_name(",".join(f"{name}={n}" for name, n in numbers.items())) == numbers


@settings(derandomize=True)
@given(st.text())
def test_printable_text_is_one_line_and_stays_as_it_is(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1 and "\x1b" not in shown and printable(shown) == shown

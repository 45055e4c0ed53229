"""The report says what the posterior says, in words, for every kind of posterior."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesshift as bs
from bayesshift.words import amounts, percent, plain

COSTS = bs.Costs.binary(false_positive=1, false_negative=4)
ODD = ["_a<script>alert(1)</script>", "$x$ 顧客 & \x07" + "long" * 50]


class Page(HTMLParser):
    """A report's text, its tags, and the text of its plots."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.pieces, self.plots = html, set(), [], {}
        self.feed(re.sub("<style>.*</style>", "", html, flags=re.S))
        self.text = " ".join(" ".join(self.pieces).split())
        self.first_screen = self.text.split("Policies compared")[0].split("How well")[0]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(dict(attrs)["src"].split(",")[1]))
            self.plots[dict(attrs)["alt"].removeprefix("Plot: ")] = "".join(svg.itertext())

    def handle_data(self, data):
        self.pieces.append(data)

    def number(self, before):
        return float(re.search(before + r" ([\d,.]*\d)", self.text)[1].replace(",", ""))


@pytest.fixture
def report(tmp_path):
    def write(post, **options):
        page = Page(post.report(tmp_path / "report.html", **options).read_text(encoding="utf-8"))
        assert not re.search(r"\b(nan|inf|None)\b", page.text) and "nan" not in "".join(
            re.findall('style="(.*?)"', page.html)
        )
        return page

    return write


def rows(n, share, seed, gap=2):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    return pd.DataFrame({"score": rng.normal(gap * y), "value": rng.uniform(1, 9, n), "y": y})


def many(k):
    rng = np.random.default_rng(k)
    y, hidden = np.repeat(np.arange(k), 40), rng.choice(k, 800, p=rng.dirichlet(np.ones(k)))
    source, target = (rng.normal(3 * np.eye(k)[labels]) for labels in (y, hidden))
    return bs.ScoreModel().fit(source, [f"c{label:02}" for label in y]).adapt(target, draws=200)


SOURCE, TARGET = rows(1_000, 0.5, 0), rows(10_000, 0.1, 1)


@pytest.fixture(scope="module")
def model():
    return bs.ScoreModel().fit(SOURCE[["score"]], SOURCE.y)


@pytest.fixture(scope="module")
def post(model):
    return model.adapt(TARGET, draws=1_000)


def test_the_first_screen_agrees_with_the_posterior(post, report):
    page, row, saving = report(post, costs=COSTS), post.summary().loc[1], post.compare(COSTS).loc["unadapted"]
    for said in (
        "checks passed",
        f"{row['mean']:.1%} 95% interval {row.lower:.1%} to {row.upper:.1%}",
        f"{row.source:.1%}",
        f"{row.naive:.1%}",
        "at least 20.0%",
        f"{saving.saving:.3f} a row ({saving.saving_lower:.3f} to {saving.saving_upper:.3f})".replace(
            "-", "−"
        ),
        COSTS.describe(["y = 0", "y = 1"], 1),
    ):
        assert said in page.first_screen
    assert page.number("Saves about") == pytest.approx(10_000 * saving.saving, rel=0.005)
    acts = post.decide(TARGET, COSTS).action == "act"
    assert page.number("Act on about") == pytest.approx(acts.sum(), rel=0.02)
    assert page.number("a score of about") == pytest.approx(TARGET.score[acts].min(), abs=0.02)
    still = post.without_drift().summary().loc[1]
    assert f"Pure prior shift {still['mean']:.1%} {still.lower:.1%} to {still.upper:.1%}" in page.text
    assert f"{saving.break_even:.1%}" in page.text and all(c.message in page.text for c in post.checks)
    assert len(page.plots) == 8 and len(page.html.encode()) < 2e6
    assert "script" not in page.tags and not re.search(r'(src|href)="(?!data:)|url\(|@import', page.html)


def test_a_loaded_posterior_gives_the_same_file(post, report, tmp_path):
    post.save(tmp_path / "post.nc")
    assert report(bs.load(tmp_path / "post.nc"), costs=COSTS).html == report(post, costs=COSTS).html


def test_options_reach_the_page(post, report):
    page = report(post, costs=COSTS, capacity=150, threshold=1.0, ci_prob=0.8, ci_kind="hdi", title="Calls")
    row = post.summary(ci_prob=0.8, ci_kind="hdi").loc[1]
    assert f"80% interval {row.lower:.1%} to {row.upper:.1%}" in page.text
    assert "95%" not in re.sub("Of that doubt, .*? drift", "", page.text)  # whose shares may be anything
    assert page.text.startswith("Calls") and "Keep your rule" in page.first_screen
    assert report(post, costs=COSTS, capacity=600, threshold=4.0).number("Act on about") == 600
    # Any rule fills so few places with the same rows, so the saving is against doing nothing.
    assert "same decisions as your threshold" in page.first_screen and "never act" in page.first_screen
    assert "against your threshold" in report(post, costs=COSTS, threshold=0.5).first_screen
    assert "How common is “y = 0”?" in report(post, positive=0).text


@pytest.mark.parametrize("where", ["column", "source values", "target values", "X"])
def test_costs_that_differ_by_row(model, report, where):
    target = TARGET[:600]
    post, options = model.adapt(target, draws=200), {"X": target[:300]} if where == "X" else {}
    miss = {"source values": SOURCE.value, "target values": target.value}.get(where, "value")
    page = report(post, costs=bs.Costs.binary(false_positive=1, false_negative=miss), **options)
    by_column = bs.Costs.binary(false_positive=1, false_negative="value")
    acts = (post.decide(options.get("X", target), by_column).action == "act").sum()
    # The source's rows only stand for the target's, so that count has their sampling error.
    assert page.number("Act on about") == pytest.approx(acts, abs=4 * acts**0.5 * (where == "source values"))


def test_three_actions(post, report):
    costs = bs.Costs([[0, 5, 0.4], [20, 0, 0.4]], actions=["pass", "block", "review"])
    page = report(post, costs=costs, capacity={"review": 300})
    for action, n in post.decide(TARGET, costs, capacity={"review": 300}).action.value_counts().items():
        assert page.number(f"“{action}” about") == pytest.approx(n, rel=0.03)


def test_weighted_rows_are_not_counted_as_cases(model, report):
    page = report(model.adapt(TARGET, weights=TARGET.value, draws=200), costs=COSTS)
    assert "% of cases" in page.first_screen and "In total" not in page.first_screen


def test_the_worked_gaussian_case(report):
    model = bs.GaussianModel.from_params(means=[0, 2], covariance=1, prevalence=[0.5, 0.5])
    page = report(
        model.adapt(prevalence=[0.1, 0.9]), costs=bs.Costs.binary(false_positive=4, false_negative=1)
    )
    assert "90.0% As stated" in page.text and "one assumption is untested" in page.text
    assert page.number("Saves about") == pytest.approx(0.3596 - 0.1824, abs=0.001)
    assert page.number("Act on") == pytest.approx(100 * (0.1 * 0.2761 + 0.9 * (1 - 0.0799)), abs=0.1)


def test_counts_alone(report):
    post = bs.true_prevalence(142, 742, sensitivity=(90, 100), specificity=(180, 200))
    page = report(post)
    precision = post.performance(COSTS).loc["precision"]
    assert f"{precision['mean']:.1%} {precision.lower:.1%} to {precision.upper:.1%}" in page.first_screen
    assert "19.1%" in page.first_screen and "Source rate" not in page.text
    assert "Go on with results as they are" in report(post, costs=COSTS).first_screen


def test_a_failed_check_leads(report):
    useless = bs.ScoreModel().fit(np.arange(400) // 2, np.arange(400) % 2).adapt(np.arange(200), draws=200)
    page = report(useless, costs=COSTS)
    assert "Do not rely on this" in page.first_screen
    assert all(c.message in page.first_screen for c in useless.checks if c.passed is False)


@pytest.mark.parametrize(
    "how",
    [{"prevalence": [1, 0]}, {}, {"X": TARGET[:1]}, {"X": TARGET[:200], "method": "em"}],
    ids=list("0p1e"),
)
def test_edges(model, report, how):
    post = model.adapt(draws=100, **how)
    assert percent(post.summary().loc[1, "mean"]) in report(post, costs=COSTS).first_screen


@pytest.mark.parametrize("k", [3, 32])
def test_many_classes_with_none_named_and_no_costs(report, k):
    post = many(k)
    page, means = report(post), post.summary()["mean"]
    assert f"{means.idxmax()} {percent(means.max())}" in page.first_screen and "No costs" in page.first_screen
    assert all(f"{name} {percent(mean)}" in page.text for name, mean in means.items())
    assert "Pure prior shift" in page.text and ("normal approximation" in page.text) == (k > 30)


def test_a_thousand_strata(model, report):
    post = model.adapt(TARGET, by=np.arange(10_000) % 1_000, draws=200)
    page = report(post)
    assert page.html.count("<tr>") > 1_000 and len(page.html.encode()) < 2e6
    assert percent(post.summary(total=True).loc[1, "mean"]) in page.first_screen
    assert "Prevalence by stratum" in page.plots and "Prevalence over time" not in page.plots


def test_names_stay_text(report):
    model = bs.ScoreModel().fit(SOURCE.score, np.array(ODD)[SOURCE.y], positive=ODD[1])
    by = np.array(["$a$", "_b", "<b>c", "東京"])[np.arange(400) % 4]
    post = model.adapt(TARGET.score[:400], by=by, ordered=list(by[:4]), draws=200)
    page = report(post, costs=COSTS, title="<i>{{ 1 + 1 }}</i>")
    assert page.text.startswith("<i>{{ 1 + 1 }}</i>") and "script" not in page.tags
    for plot in ("Prevalence by stratum", "Prevalence over time"):
        assert all(name in page.plots[plot] for name in [*by[:4], "$x$ 顧客 &"])
    assert "_a<script>" in page.plots["The fitted mixture and the target"]
    cell = Page(post._repr_html_())
    assert ODD[0] in cell.text and not cell.tags & {"script", "img", "style"}


def test_the_notebook_form(post):
    html, row = post._repr_html_(), post.summary().loc[1]
    assert f"{row['mean']:.1%} ({row.lower:.1%} to {row.upper:.1%})" in Page(html).text
    assert "color:" not in html  # so that a dark theme's own colours show


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": COSTS}, "no option cost="),
        ({"capacity": 10}, "give costs="),
        ({"X": TARGET}, "give costs="),
        ({"title": 3}, "must be some text"),
        ({"ci_prob": 95}, "between 0 and 1"),
        ({"ci_kind": "wide"}, "unknown"),
        ({"positive": "yes?"}, "not one of the classes"),
        ({"threshold": "high"}, "is a number"),
        ({"costs": np.ones((3, 3))}, "3 rows"),
    ],
)
def test_a_mistake_leaves_the_old_report(post, tmp_path, options, message):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(bs.InputError, match=message):
        post.report(path, **options)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_inputs_are_never_overwritten(model, tmp_path):
    TARGET[:100].to_csv(table := tmp_path / "target.csv", index=False)
    post, before = model.adapt(table, draws=100), table.read_bytes()
    (link := tmp_path / "link.html").symlink_to(table)
    for path in (table, link, tmp_path, tmp_path / "missing" / "report.html", None):
        with pytest.raises(bs.InputError):
            post.report(path)
    assert table.read_bytes() == before


@settings(derandomize=True)
@given(st.floats(1e-8, 1 - 1e-8))
def test_a_percentage_is_close_and_never_falsely_certain(share):
    said = float(percent(share)[:-1]) / 100
    assert 0 < said < 1 and abs(said - share) <= 0.051 * min(share, 1 - share)


@settings(derandomize=True)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=3))
def test_amounts_keep_three_digits_of_the_largest(values):
    said = [float(text.replace(",", "").replace("−", "-")) for text in amounts(*values)]
    assert said == pytest.approx(values, abs=0.0051 * max(map(abs, values)) + 1e-12)


@settings(derandomize=True)
@given(st.text(st.characters()))
def test_any_name_is_short_and_fit_for_svg(name):
    element = ElementTree.Element("text")
    element.text = text = plain(name, 18)
    assert len(text) <= 18 and (ElementTree.fromstring(ElementTree.tostring(element)).text or "") == text

"""Each plot draws the right numbers, alone, without pyplot."""

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

import bayesshift as bs
from bayesshift import plots as beta

COSTS = bs.Costs.binary(false_positive=4, false_negative=1)
FAMILY = bs.BetaFamily(1.4, 5.6)


def line(figure, label):
    (found,) = (line for line in figure.axes[0].lines if line.get_label().startswith(label))
    return found.get_xydata().T


def uprights(figure, label):
    (found,) = (lines for lines in figure.axes[0].collections if lines.get_label().startswith(label))
    return [segment[0, 0] for segment in found.get_segments()]


@pytest.fixture(scope="module")
def worked():
    model = bs.GaussianModel.from_params(means=[0, 2], covariance=1, prevalence=[0.5, 0.5])
    return model.adapt(prevalence=[0.1, 0.9])


@pytest.fixture(scope="module")
def post():
    scores = FAMILY.sample(3_000, prevalence=0.5, seed=1)[0]
    model = bs.BetaModel().fit(*FAMILY.sample(3_000))
    return model.adapt(scores, by=np.arange(3_000) % 6, ordered=True, draws=400)


@pytest.fixture(scope="module")
def three():
    rng = np.random.default_rng(0)
    y, hidden = rng.integers(3, size=600), rng.choice(3, 600, p=[0.1, 0.2, 0.7])
    source, target = (rng.normal(2 * np.eye(3)[labels]) for labels in (y, hidden))
    return bs.ScoreModel().fit(source, np.unique(["$a$", "_b", r"$\bad$"])[y]).adapt(target, draws=200)


def test_every_plot_returns_a_figure_and_leaves_no_state(post):
    names, settings = [name for name in dir(post.plot) if name[0] != "_"], mpl.rcParams.copy()
    for name in names:
        figure = getattr(post.plot, name)(*[COSTS] * name.startswith("risk"))
        assert isinstance(figure, Figure) and figure.axes[0].get_title("left") and figure.legends
    assert len(names) == 15 and not plt.get_fignums() and dict.__eq__(settings, mpl.rcParams)
    assert figure._repr_png_()[0].startswith(b"\x89PNG")


def test_the_worked_boundaries(worked):
    figure = worked.plot.boundary(COSTS)
    assert uprights(figure, "Unadapted") == pytest.approx([1.6931], abs=0.006)
    assert uprights(figure, "Adapted") == pytest.approx([0.5945], abs=0.006)
    assert uprights(worked.plot.boundary(), "Adapted") == pytest.approx([-0.0986], abs=0.006)


def test_the_worked_risks(worked):
    figure = worked.plot.risk_by_threshold(COSTS)
    cuts, risks = line(figure, "Cost")
    assert cuts[risks.argmin()] == pytest.approx(0.8)
    by_prevalence = worked.plot.risk_by_prevalence(COSTS)
    for policy, risk in {"Adapted": 0.1824, "Unadapted": 0.3596}.items():
        assert line(figure, policy)[1] == pytest.approx(risk, abs=0.001)
        assert np.interp(0.9, *line(by_prevalence, policy)) == pytest.approx(risk, abs=0.001)


def test_the_worked_correction_calibration_and_roc(worked):
    along = line(worked.plot.correction(np.linspace(-2, 4, 13)), "Corrected")
    assert np.interp(1.5, *along) == pytest.approx(0.9607, abs=1e-4)
    before, after = line(worked.plot.correction(), "Corrected")
    assert after == pytest.approx(9 * before / (1 + 8 * before))
    stated, true = line(worked.plot.calibration(), "Corrected")
    assert true == pytest.approx(stated, abs=0.002)
    alarms, found = line(worked.plot.roc(), "ROC")[:, 12:]
    assert found == pytest.approx(ndtr(2 + ndtri(alarms)), abs=0.003)


def test_a_boundary_in_two_features():
    model = bs.GaussianModel.from_params(means=[[0, 0], [1, 1]], covariance=np.eye(2), prevalence=[0.5, 0.5])
    adapted = model.adapt(prevalence=[0.8, 0.2]).plot.boundary().axes[0].collections[-1]
    assert adapted.get_paths()[0].vertices.sum(1) == pytest.approx(1 + np.log(4), abs=1e-3)


def test_densities_and_mixtures_hold_all_the_mass(post):
    figure = post.plot.prevalence()
    x, density = line(figure, "Posterior")
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.03)
    assert line(post.without_drift().plot.prevalence(), "Prior")[1] == pytest.approx(1)
    figure = post.plot.mixture()
    own, rest = (bars.datavalues.sum() for bars in figure.axes[0].containers)
    assert [rest, own] == pytest.approx(post.summary(total=True)["mean"].tolist())
    assert line(figure, "Target")[1].sum() == pytest.approx(1)


def test_strata(post):
    means = post.summary()["mean"].xs(0, level="class")
    assert line(post.plot.time(positive=0), "Estimate")[1] == pytest.approx(means.to_numpy())
    figure = post.plot.forest(positive=0)
    names = [int(label.get_text()) for label in figure.axes[0].get_yticklabels()]
    assert pd.Series(line(figure, "Estimate")[0], names).to_dict() == pytest.approx(means.to_dict())


def test_the_beta_family():
    figure = beta.beta_classes(FAMILY)
    assert [lines.get_segments()[0][0, 0] for lines in figure.axes[0].collections[1::2]] == pytest.approx(
        [0.175, 0.3]
    )
    assert figure.axes[0].texts[0].xy[0] == pytest.approx(0.2)
    assert np.trapezoid(*line(beta.beta_split(FAMILY), "All")[::-1]) == pytest.approx(1, abs=0.002)
    assert np.trapezoid(*line(beta.beta_roc(FAMILY), "AUC")[::-1]) == pytest.approx(FAMILY.auc, abs=0.002)
    assert np.interp(0.2, *line(beta.beta_calibration(FAMILY, 0.6), "At 60")) == pytest.approx(0.6, abs=1e-4)


@pytest.mark.parametrize("auc", [0.5, 1])
@pytest.mark.parametrize("name", beta.__all__)
def test_the_ends_of_the_beta_family(name, auc):
    figure = getattr(beta, name)(bs.BetaFamily.from_auc(prevalence=0.2, auc=auc))
    assert np.isfinite(figure.axes[0].get_ylim()).all()


def test_names_are_not_mathematics(three):
    for figure in (three.plot.prevalence(), three.plot.mixture(positive=r"$\bad$")):
        figure.draw_without_rendering()  # would fail on the unknown symbol
        assert any("bad" in text.get_text() for text in figure.findobj(mpl.text.Text))


def test_a_plot_that_does_not_apply_says_why(worked, three):
    for plot, message in [
        (worked.plot.prevalence, "was stated"),
        (worked.plot.mixture, "adapt to rows"),
        (worked.plot.forest, "no strata"),
        (worked.plot.time, "no strata"),
        (worked.plot.beta_roc, "BetaModel"),
        (three.plot.roc, "positive="),
        (lambda: three.plot.boundary(positive="_b"), "two classes"),
        (lambda: three.plot.risk_by_threshold(1 - np.eye(3), positive="_b"), "two classes"),
        (lambda: beta.beta_roc(0.5), "BetaFamily"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            plot()

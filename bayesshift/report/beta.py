"""Plots of a `BetaFamily`, each of which returns its figure. A family of draws is drawn with its band."""

import numpy as np

from bayesshift.decisions.intervals import band
from bayesshift.errors import InputError
from bayesshift.formulas.beta import BetaFamily
from bayesshift.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    area,
    canvas,
    ribbon,
    roc_chart,
    unit_square,
)
from bayesshift.words import percent

SCORES = np.sin(np.linspace(0, np.pi / 2, 301)[1:-1]) ** 2  # closest at the ends, where densities are steep
MOST_DRAWS = 400


def beta_split(family: BetaFamily) -> Chart:
    """The density of all scores, split at each score p into a share p of positives and 1 − p of negatives."""
    family = _central(family)
    chart, ax = canvas("Score", "Density")
    density = family.overall.pdf(SCORES)
    shares = [
        f"Positives, {percent(family.prevalence.item())}",
        f"Negatives, {percent(1 - family.prevalence.item())}",
    ]
    ax.fill_between(SCORES, SCORES * density, color=BLUE, alpha=0.75, linewidth=0, label=shares[0])
    ax.fill_between(SCORES, SCORES * density, density, color=GREY, alpha=0.35, linewidth=0, label=shares[1])
    ax.plot(SCORES, density, color=INK, label=f"All: {_beta(family.a, family.b)}")
    ax.set(xlim=(0, 1), ylim=(0, _top(density)))
    return chart.titled("The scores, split by class", "Of the rows with score p, a share p are positive.")


def beta_classes(family: BetaFamily) -> Chart:
    """Both class densities, with their means and their crossing at the prevalence."""
    family = _central(family)
    chart, ax = canvas("Score", "Density")
    classes = [
        ("Negatives", family.negative, GREY, _beta(family.a, family.b + 1)),
        ("Positives", family.positive, BLUE, _beta(family.a + 1, family.b)),
    ]
    top = 1.15 * max(_top(scores.pdf(SCORES)) for _, scores, _, _ in classes)
    for name, scores, color, form in classes:
        area(ax, SCORES, scores.pdf(SCORES), f"{name}: {form}", color)
        mean = scores.mean()
        ax.vlines(mean, 0, scores.pdf(mean), color, "--", linewidth=1.2, label=f"Their mean, {mean:.3g}")
    crossing = family.crossing.item()
    point = crossing, family.positive.pdf(crossing)
    ax.plot(*point, "o", color=ORANGE)
    ax.annotate(
        f"They cross at the prevalence, {crossing:.3g}",
        point,
        (0.58 if crossing < 0.5 else 0.42, 0.94 * top),
        ha="center",
        fontsize=9,
        color=INK,
        arrowprops={"arrowstyle": "-", "color": ORANGE},
    )
    ax.set(xlim=(0, 1), ylim=(0, top))
    return chart.titled("The Beta classes", "A score above the crossing is evidence for the positive class.")


def beta_calibration(family: BetaFamily, prevalence: float | np.ndarray | None = None) -> Chart:
    """The chance of a positive at each score: the diagonal, which bends if the prevalence moves.

    `prevalence` is the positive class's new share, or draws of it that match the family's.
    """
    _central(family)
    chart, ax = canvas("Score", "Chance of a positive")
    unit_square(ax)
    ax.plot([0, 1], [0, 1], color=ORANGE, label=f"At its own prevalence, {percent(family.prevalence.mean())}")
    if prevalence is not None:
        shape = np.broadcast_shapes(np.shape(family.a), np.shape(prevalence))
        moved = family.calibration(SCORES.reshape(-1, *[1] * len(shape)), prevalence)
        ribbon(ax, SCORES, band(moved.reshape(len(SCORES), -1).T), f"At {percent(np.mean(prevalence))}")
    return chart.titled(
        "The calibration line", "A calibrated score is the chance of a positive, until the prevalence moves."
    )


def beta_roc(family: BetaFamily) -> Chart:
    """The ROC curve, with its area."""
    _central(family)
    step = -(-np.size(family.a) // MOST_DRAWS)
    rate, found = BetaFamily(np.ravel(family.a)[::step], np.ravel(family.b)[::step]).roc(
        np.linspace(0, 1, 61) ** 2
    )
    return roc_chart(band(found).set_axis(rate), f"AUC {family.auc.mean():.3f}", "ROC of the Beta family")


def _central(family: BetaFamily) -> BetaFamily:
    if not isinstance(family, BetaFamily):
        raise InputError(f"A {type(family).__name__} is no Beta family; give bs.BetaFamily(a, b).")
    return BetaFamily(np.median(family.a), np.median(family.b))


def _top(density: np.ndarray) -> float:
    """A height that shows the whole of a peak, but not of a pole at either end."""
    return 1.08 * (density[np.abs(SCORES - 0.5) < 0.48].max() or 1)


def _beta(a: np.ndarray, b: np.ndarray) -> str:
    return f"Beta({a:.3g}, {b:.3g})"

"""Each plot of a posterior, from its tables to its figure, and when it does not apply."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bayesshift.decisions.intervals import band
from bayesshift.decisions.policies import own_cut
from bayesshift.decisions.rates import against_rest, rates_for
from bayesshift.decisions.risk import risk as risk_of
from bayesshift.decisions.shares import need_strata
from bayesshift.decisions.threshold import boundary as crossing
from bayesshift.errors import InputError
from bayesshift.formulas.beta import BetaFamily
from bayesshift.formulas.correction import reweight
from bayesshift.io.tables import open_table
from bayesshift.posterior.tree import prior_prevalence
from bayesshift.report import beta, curves, evidence, risk
from bayesshift.report import prevalence as shares
from bayesshift.report.canvas import Chart, picture
from bayesshift.report.decision import Decision
from bayesshift.report.outlook import Outlook
from bayesshift.report.page import Gallery
from bayesshift.report.words import plain, quoted

SHORT = 18  # characters of a name in a plot


class NoSuchPlot(InputError):
    """The plot does not apply to this posterior, so a report leaves it out."""


def gallery[T](subject: T, *plots: Callable[[T], Chart]) -> Gallery:
    """Those of the plots that apply."""
    pictures = []
    for plot in plots:
        with suppress(NoSuchPlot):
            pictures.append(picture(partial(plot, subject)))
    return Gallery(pictures)


def report_gallery(view: Outlook, decision: Decision | None) -> Gallery:
    plots: list[Callable[[Outlook], Chart]] = [prevalence]
    if len(view.prevalence) > 2:
        plots.append(classes)
    if not view.is_test:  # two outcomes always fit, and their tables say all that these would
        plots += [mixture, correction, lambda _: boundary(decision or Decision.even(view)), calibration, roc]
    plots += [lambda _: beta.beta_split(family(view)), lambda _: beta.beta_classes(family(view))]
    return gallery(view, *plots)


def family(view: Outlook) -> BetaFamily:
    if (found := curves.beta_family(view)) is None:
        raise NoSuchPlot(f"This plot is for a BetaModel's posterior, and this one is from {view.post.model}.")
    return found


def prevalence(view: Outlook) -> Chart:
    _need_estimate(view)
    return shares.density(curves.densities(view), view.summary.iloc[view.k], _name(view), view.interval_name)


def classes(view: Outlook) -> Chart:
    _need_estimate(view)
    prior = band(prior_prevalence(view.post.problem, view.post.draws), **view.ci).add_prefix("prior_")
    return shares.classes(view.summary.join(prior.set_axis(view.summary.index)), view.interval_name)


def forest(view: Outlook) -> Chart:
    return shares.strata(view.strata, view.prevalence[view.k], _name(view), view.interval_name)


def time(view: Outlook) -> Chart:
    if not (strata := need_strata(view.post.problem)).ordered:
        raise NoSuchPlot("These strata have no order; adapt with ordered=True, or use plot.forest().")
    return shares.periods(view.strata, _name(view), view.interval_name, strata.counted)


def track_record(view: Outlook, found: pd.DataFrame) -> Chart:
    return shares.track_record(found, _name(view), view.interval_name)


def mixture(view: Outlook) -> Chart:
    if view.post.problem.summary is None:
        raise NoSuchPlot("This plot shows the target's rows, and there are none; adapt to rows first.")
    return evidence.mixture(curves.mixture(view), _name(view), _others(view), curves.is_discrete(view))


def correction(view: Outlook, X: Any = None) -> Chart:
    if X is None:
        table, curve = curves.correction(view)
        return evidence.correction(table, _name(view), view.interval_name, curve)
    post, rows = view.post, open_table(X)
    frame = rows.frame(post.evidence.columns(rows))
    frame = frame[:: max(len(frame) // 400, 1)]
    lower, upper = post.predict_interval(frame, **view.ci)[:, view.k].T
    log_ratio = post.evidence.log_ratio(post.evidence.scores(post.evidence.read(rows, frame)))
    before = reweight(log_ratio, post.problem.source.unadapted)[:, view.k]
    table = pd.DataFrame({"mean": post.predict_proba(frame)[:, view.k], "lower": lower, "upper": upper})
    if frame.shape[1] > 1 or curves.is_discrete(view) or frame.dtypes.iloc[0].kind not in "iuf":
        return evidence.correction(table.set_axis(before), _name(view), view.interval_name, False)
    along = pd.Index(frame.iloc[:, 0], name=plain(frame.columns[0], 50) if rows.named else "Input")
    return evidence.correction_along(
        table.assign(before=before).set_axis(along).sort_index(), _name(view), view.interval_name
    )


def boundary(decision: Decision) -> Chart:
    view = decision.view
    if decision.rule.cut is None or decision.capacity is not None:
        raise NoSuchPlot("One boundary needs two classes, two actions and the same costs for every row.")
    if curves.is_discrete(view):
        raise NoSuchPlot(
            "The evidence has only a few outcomes, so it has no boundary; use plot.correction()."
        )
    before = float(logit(decision.rule.cut))
    after = crossing(partial(view.post._corrector().chance, k=view.k), decision.rule.cut)
    after += logit(view.post.problem.source.unadapted[view.k])
    if (grid := curves.feature_grid(view)) is None:
        cuts = [[cut] if abs(cut) < curves.FARTHEST else [] for cut in (before, after)]
        table = curves.class_curves(view, cuts[0] + cuts[1])
        return evidence.boundary(table, cuts[0], cuts[1], _name(view), _others(view))
    log_odds = grid.pop("log_odds")
    grid.index.names = [f"Feature {name}" if name.isdigit() else plain(name, 40) for name in grid.index.names]
    if grid.index.nlevels == 2:
        grid = grid.assign(before=log_odds - before, after=log_odds - after)
        return evidence.boundary_in_plane(grid, _name(view), _others(view))
    x = grid.index.get_level_values(0)
    middles = (x[1:] + x[:-1]) / 2
    cuts = [middles[np.diff(log_odds >= cut)].tolist() for cut in (before, after)]
    return evidence.boundary(grid.set_axis(x), cuts[0], cuts[1], _name(view), _others(view))


def calibration(view: Outlook) -> Chart:
    return evidence.calibration(curves.calibration(view, view.sketch), _name(view))


def roc(view: Outlook) -> Chart:
    return evidence.roc(curves.roc(view), f"ROC, {view.interval_name}", f"ROC for {_name(view)}")


def risk_by_threshold(decision: Decision) -> Chart:
    view, acting, table = decision.view, decision.rule.acting, decision.table
    if acting is None or len(view.prevalence) > 2 or decision.capacity is not None:
        raise NoSuchPlot("A threshold needs two classes and two actions; use plot.risk_by_prevalence().")
    if table is None:
        raise NoSuchPlot("This plot needs costs for the source's rows; use plot.risk_by_prevalence().")
    corrector, cut, marks = view.post._corrector(), decision.rule.cut, {}
    if cut is not None:
        unadapted = logit(cut) - logit(view.post.problem.source.unadapted[view.k])
        marks = {"Adapted": cut, "Unadapted": corrector.chance(unadapted, view.k)}
    if (own := own_cut(view.post, decision.rule, decision.threshold)) is not None:
        marks["Your threshold"] = corrector.chance(own, view.k)
    curve = curves.threshold_risk(view, rates_for(view.sketch, table), table, acting, list(marks.values()))
    level = None if decision.rule.cut else decision.comparison.risk["adapted"]
    return risk.by_threshold(curve, marks, level, _name(view), view.interval_name)


def risk_by_prevalence(decision: Decision) -> Chart:
    view = decision.view
    found = risk_of(view.sketch, decision.rule, decision.threshold, decision.X)
    at_one, at_zero = against_rest(found.by_class.mean(0)[None], view.prevalence[None], view.k)
    row = view.summary.iloc[view.k]
    x = np.array([[0], [min(1.6 * row.drop("sd").max() or 1, 1)]])
    lines = pd.DataFrame(x * at_one + (1 - x) * at_zero, x[:, 0], found.policies)[decision.comparison.index]
    lines.columns = [plain(decision.label(policy).text, 26) for policy in lines]
    return risk.by_prevalence(lines, row, _name(view), view.interval_name)


def _need_estimate(view: Outlook) -> None:
    if view.post.method == "known":
        raise NoSuchPlot(
            "The prevalence was stated, so it has no distribution; adapt to rows to estimate it."
        )


def _name(view: Outlook) -> str:
    return quoted(view.spoken[view.k], SHORT)


def _others(view: Outlook) -> str:
    names = view.spoken
    return quoted(names[1 - view.k], SHORT) if len(names) == 2 else "other classes"

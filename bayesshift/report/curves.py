"""The numbers behind the plots, as plain tables. Each is about the class in focus against the rest."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaln, expit, logit, ndtri, xlog1py, xlogy

from bayesshift.decisions.intervals import band
from bayesshift.decisions.performance import lead
from bayesshift.decisions.rates import Rates, against_rest
from bayesshift.formulas.beta import BetaFamily
from bayesshift.formulas.correction import reweight
from bayesshift.io.tables import open_table
from bayesshift.problem.draws import PRIOR
from bayesshift.problem.prepare import SUMMARY_ROWS
from bayesshift.report.outlook import Outlook
from bayesshift.words import plain

if TYPE_CHECKING:
    from bayesshift.posterior.core import Posterior

MOST_LEVELS = 8  # evidence with no more outcomes than this is drawn outcome by outcome
MOST_POINTS = 150
FARTHEST = logit(0.9999)


def densities(view: Outlook) -> pd.DataFrame:
    """The prior and posterior density of the prevalence, over all that is drawn beside them."""
    from arviz_stats.base import array_stats

    draws = view.post.draws.prevalence[:, view.k]
    marks = [*np.quantile(draws, [0.001, 0.999]), *view.row.drop("sd")]
    margin = 0.12 * np.ptp(marks)
    grid, density, _ = array_stats.kde(draws, bw_fct=1.5)
    x = np.linspace(max(min(marks) - margin, 0), min(max(marks) + margin, 1), 200)[1:-1]
    x = np.union1d(x, grid[(x[0] < grid) & (grid < x[-1])][::3])
    problem = view.post.problem
    if PRIOR in view.post.draws.stored:
        knots, heights, _ = array_stats.kde(view.post.draws.stored[PRIOR].values[:, view.k], bw_fct=1.5)
        prior = np.interp(x, knots, heights, left=0, right=0)
    else:
        alpha = problem.concentrations()
        a, b = alpha[:, [view.k]], alpha.sum(1, keepdims=True) - alpha[:, [view.k]]
        prior = np.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)).mean(0)
    return pd.DataFrame({"prior": prior, "posterior": np.interp(x, grid, density, left=0, right=0)}, x)


def log_odds(view: Outlook, log_ratio: np.ndarray) -> np.ndarray:
    """The unadapted log odds (n,) of the class."""
    unadapted = view.post.problem.source.unadapted
    return (lead(log_ratio, view.k, unadapted) + logit(unadapted[view.k])).round(9)


def is_discrete(view: Outlook) -> bool:
    return len(np.unique(log_odds(view, view.rates.log_ratio))) <= MOST_LEVELS


def parts(view: Outlook, rates: Rates) -> np.ndarray:
    """The share (2, B) of the target that each row of the rates stands for: in the class, and outside it."""
    mass = view.prevalence[:, None] * rates.weights
    return np.stack([mass[view.k], np.delete(mass, view.k, 0).sum(0)])


def mixture(view: Outlook) -> pd.DataFrame:
    """The shares of the fitted classes and of the target in bins of the unadapted log odds.

    `noise` is how far chance alone may part the target's share from the fitted one.
    """
    (log_ratio, weights), (own, rest), design = view.crowd, parts(view, view.rates), view.post._design
    source, target = log_odds(view, view.rates.log_ratio), log_odds(view, log_ratio)
    if is_discrete(view):
        centres = np.unique(source)
    else:
        low, high = _reach(np.append(source, target), np.concatenate([own + rest, weights]))
        centres = np.linspace(low, high, 18)
    edges = (centres[1:] + centres[:-1]) / 2
    rates = np.array([np.bincount(edges.searchsorted(source), w, len(centres)) for w in view.rates.weights])
    fitted, own = view.prevalence @ rates, view.prevalence[view.k] * rates[view.k]
    seen = np.bincount(edges.searchsorted(target), weights, len(centres))
    rows = min(design.rows + design.audits, SUMMARY_ROWS if len(weights) >= SUMMARY_ROWS else np.inf)
    variance = fitted * (1 - fitted) / max(rows, 1) + view.prevalence**2 / design.source @ (
        rates * (1 - rates)
    )
    noise = ndtri((1 + view.ci_prob) / 2) * np.sqrt(np.abs(variance))
    return pd.DataFrame({"own": own, "rest": fitted - own, "target": seen, "noise": noise}, centres)


def class_curves(view: Outlook, marks: list[float]) -> pd.DataFrame:
    """Both classes' parts of the target, smoothed, along the unadapted log odds and out to the `marks`."""
    from scipy.ndimage import gaussian_filter1d

    x, mass = log_odds(view, view.rates.log_ratio), parts(view, view.rates)
    low, high = _reach(x, (mass / (mass.sum(1, keepdims=True) + 1e-300)).sum(0))
    low, high = min([low, *marks]), max([high, *marks])
    edges = low + (high - low) * np.linspace(-0.2, 1.2, 281)
    own, rest = (gaussian_filter1d(np.histogram(x, edges, weights=m)[0], 8) for m in mass)
    return pd.DataFrame({"own": own, "rest": rest}, (edges[1:] + edges[:-1]) / 2).iloc[30:-30]


def feature_grid(view: Outlook) -> pd.DataFrame | None:
    """For two Gaussian classes in one or two features: their parts, and the log ratio, on a grid."""
    post = view.post
    if len(getattr(getattr(post.evidence, "features", None), "labels", "many")) > 2:
        return None
    found = post.draws.stored | post.evidence.parameters(post.draws)
    if "class_covariance" not in found:
        return None
    names, means = (found["class_mean"].coords or {})["feature"], found["class_mean"].values.mean(0)
    covariance = np.broadcast_to(found["class_covariance"].values.mean(0), (2, len(names), len(names)))
    if np.linalg.matrix_rank(covariance).min() < len(names):
        return None
    reach = 3.5 * np.sqrt(np.einsum("kdd->kd", covariance))
    axes = np.linspace((means - reach).min(0), (means + reach).max(0), 801 if len(names) == 1 else 81).T
    points = np.array(list(product(*axes)))
    gaps = points - means[:, None]
    density = np.exp(-np.einsum("knd,kde,kne->kn", gaps, np.linalg.inv(covariance), gaps) / 2)
    density *= (view.prevalence / np.sqrt(np.linalg.det(covariance)))[:, None]
    log_ratio = post.evidence.log_ratio(post.evidence.scores(points))
    columns = {"own": density[view.k], "rest": density[1 - view.k], "log_odds": log_odds(view, log_ratio)}
    return pd.DataFrame(columns, pd.MultiIndex.from_product(axes, names=names))


def beta_family(view: Outlook) -> BetaFamily | None:
    """Draws of the Beta family, if that is the evidence: the member with the source's prevalence and AUC."""
    if not hasattr(view.post.evidence, "concentrations"):  # other evidence may have a great many parameters
        return None
    draws = view.sketch.draws
    found = view.post.evidence.parameters(draws)
    share = found["source_prevalence"].values if "source_prevalence" in found else draws.source_prevalence
    auc = found["auc"].values
    auc = auc if auc.ndim == 1 else auc[:, view.k]
    return BetaFamily.from_auc(prevalence=share[:, view.k].clip(1e-15, 1 - 1e-15), auc=np.maximum(auc, 0.5))


def correction(view: Outlook) -> tuple[pd.DataFrame, bool]:
    """The corrected probability against the unadapted one, and whether that is a curve or some rows."""
    unadapted, k = view.post.problem.source.unadapted, view.k
    if curve := len(unadapted) == 2 and not is_discrete(view):
        log_ratio = np.outer(np.sinh(np.linspace(-3, 3, 81)) - logit(unadapted[k]), np.arange(2) == k)
    else:
        log_ratio = view.crowd[0]
        _, rows = np.unique((MOST_POINTS * reweight(log_ratio, unadapted)[:, k]).round(), return_index=True)
        log_ratio = log_ratio[rows]
    p = reweight(log_ratio[None], view.sketch._corrector().prevalence[:, None])[..., k]
    return band(p, **view.ci).set_axis(reweight(log_ratio, unadapted)[:, k]), curve


def row_correction(view: Outlook, X: Any) -> tuple[pd.DataFrame, bool]:
    """The same for these rows. A single input is the index, and the unadapted probability is `before`."""
    post, rows = view.post, open_table(X)
    frame = rows.frame(post.evidence.columns(rows))
    frame = frame[:: max(len(frame) // 400, 1)]
    lower, upper = post.predict_interval(frame, **view.ci)[:, view.k].T
    log_ratio = post.evidence.log_ratio(post.evidence.scores(post.evidence.read(rows, frame)))
    before = reweight(log_ratio, post.problem.source.unadapted)[:, view.k]
    table = pd.DataFrame({"mean": post.predict_proba(frame)[:, view.k], "lower": lower, "upper": upper})
    if frame.shape[1] > 1 or is_discrete(view) or frame.dtypes.iloc[0].kind not in "iuf":
        return table.set_axis(before), False
    along = pd.Index(frame.iloc[:, 0], name=plain(frame.columns[0], 50) if rows.named else "Input")
    return table.assign(before=before).set_axis(along).sort_index(), True


def calibration(view: Outlook, post: "Posterior") -> pd.DataFrame:
    """The class's true share in bins of the evidence, and the mean probability there before and after."""
    rates, mass, prevalence = post._rates, parts(view, post._rates), post.draws.prevalence
    x = log_odds(view, rates.log_ratio)
    edges = _quantiles(x, mass, np.arange(1, 8) / 8)
    bins = np.unique(x if is_discrete(view) else edges.searchsorted(x), return_inverse=True)[1]
    member = bins[:, None] == np.arange(bins.max() + 1)
    own, rest = against_rest(rates.means(lambda _, rows: member[rows].astype(float)), prevalence, view.k)
    own, rest = prevalence[:, [view.k]] * own, (1 - prevalence[:, [view.k]]) * rest
    table, weights = band(own / (own + rest + 1e-300), **view.ci), mass.sum(0) + 1e-300
    after = post._corrector().plug_in(rates.log_ratio)[:, view.k]
    for column, p in {"before": expit(x), "after": after}.items():
        table[column] = np.bincount(bins, weights * p) / np.bincount(bins, weights)
    return table


def roc(view: Outlook) -> pd.DataFrame:
    """The true positive rate at each false positive rate."""
    x = lead(view.rates.log_ratio, view.k, view.prevalence + 1e-300).round(9)
    cuts = _quantiles(x, parts(view, view.rates), np.linspace(0, 1, 60))[::-1]
    means = view.rates.means(lambda _, rows: (x[rows, None] > cuts).astype(float))
    found, alarms = (
        np.maximum.accumulate(np.pad(side, ((0, 0), (1, 1)), constant_values=(0, 1)), axis=1)
        for side in against_rest(means, view.sketch.draws.prevalence, view.k)
    )
    rate = np.linspace(0, 1, 61) ** 2
    curves = np.array([np.interp(rate, *pair) for pair in zip(alarms, found, strict=True)])
    return band(curves, **view.ci).set_axis(rate)


def _reach(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ends that hold nearly all the weight."""
    ends = np.clip(
        np.quantile(x, [0.003, 0.997], weights=weights, method="inverted_cdf"), -FARTHEST, FARTHEST
    )
    return ends if ends[1] - ends[0] > 1e-3 else ends + np.array([-1, 1])


def _quantiles(x: np.ndarray, mass: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Distinct quantiles of x when the class and the rest weigh the same."""
    weights = (mass / (mass.sum(1, keepdims=True) + 1e-300)).sum(0)
    return np.unique(np.quantile(x, levels, weights=weights, method="inverted_cdf"))

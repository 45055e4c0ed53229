"""Log ratios from calibrated scores: log p_k − log m_k, where m is the family's prevalence."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainccinv, betaincinv, expit, logit, ndtri

from bayesshift.checks.beta_form import BetaForm, row_auc, shape_test
from bayesshift.checks.gaussian_form import Form
from bayesshift.errors import InputError
from bayesshift.evidence.base import RowSampler
from bayesshift.evidence.calibration import Calibration
from bayesshift.evidence.sample import Sample, positive_class
from bayesshift.evidence.scores import ScoreEvidence, unlabelled_classes
from bayesshift.formulas.beta import BetaFamily, beta_auc
from bayesshift.formulas.correction import reweight
from bayesshift.io.names import quote
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.parts.beta import draw_family, score_sums
from bayesshift.problem.draws import Draws, Variable, dirichlet
from bayesshift.problem.prior import Prior
from bayesshift.problem.source import Labels, Source
from bayesshift.sampling.diagnostics import DRAWS

CONCENTRATION_A_CLASS = (0.02, 100.0)  # the default prior's 95% range, from near perfect to near useless
_CELLS = 400  # slices of the log odds, for error rates in closed form
_REACH = 12.0  # beyond this log ratio, rules no longer differ


@record
class BetaEvidence(ScoreEvidence):
    """Scores, with a pool of P draws of the family's parameters from the source."""

    kind = "beta"

    _: KW_ONLY
    shares: np.ndarray  # (P, K)
    concentrations: np.ndarray  # (P,)
    aucs: np.ndarray | None  # (P, K): from the rows, where the family does not fit; else None
    family: dict[str, np.ndarray]  # the data of its PyMC model
    form: BetaForm
    joint: bool = False  # the family is taken as true, so error rates need no rows

    @classmethod
    def fit(cls, sample: Sample, prior: Prior, concentration: Any = None) -> tuple["BetaEvidence", Source]:
        """`concentration` is the range that holds 95% of the prior on a + b."""
        labels = sample.labels
        classes = labels.classes if labels else unlabelled_classes(sample)
        positive = positive_class(sample.positive, classes)
        columns = replace(ScoreEvidence.of_columns(sample, classes, positive), probabilities=True)
        if columns.blend is not None:
            raise InputError("BetaModel takes one classifier's probabilities; use ScoreModel for several.")
        values = read_probabilities(columns, sample.table, sample.frame)
        p = class_probabilities(columns, values)
        weights = (labels or Labels.of(classes, np.zeros(len(p), int), sample.weights)).weights
        if labels is None and not (mass := weights @ p).all():
            raise InputError(
                f"Every source score for the class {quote(classes[mass.argmin()])} is 0, so nothing shows "
                "what that class looks like; give scores in which it appears."
            )

        counts = prior.concentration("source_prevalence", classes)
        low, high = np.log(concentration or np.multiply(CONCENTRATION_A_CLASS, len(classes)))
        family = score_sums(p, weights) | {
            "source_prior": np.ones(len(classes)) if counts is None else counts,
            "concentration_prior": np.array([(low + high) / 2, (high - low) / 2 / ndtri(0.975)]),
        }
        evidence = _tested(columns, values, p, weights, labels, family)
        log_ratio = evidence.held_out(values)
        if labels is None:
            labels, rows = Labels.soft(classes, np.maximum(p, 1e-100), sample.weights)
            log_ratio = log_ratio[rows]
        return evidence, sample.source(labels, log_ratio)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        return read_probabilities(self, table, chunk)

    def draw(self, draws: Draws) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The prevalence (S, K), the concentration (S,) and each class's AUC against the rest (S, K)."""
        if self.aucs is None and "concentration" in draws.stored:
            share, c = draws.source_prevalence, draws.stored["concentration"].values
        else:
            order = np.random.default_rng([draws.seed, 4]).permutation(len(self.shares))
            picked = np.resize(order, len(draws))
            share, c = self.shares[picked], self.concentrations[picked]
            if self.aucs is not None:
                return share, c, self.aucs[picked]
        return share, c, beta_auc(c[:, None] * share, c[:, None] * (1 - share))

    def row_sampler(self, draws: Draws) -> RowSampler:
        if self.calibration is not None:
            return self.calibration.row_sampler(draws)
        assert self.trusted is not None
        error = np.log(self.trusted / self.draw(draws)[0][draws.for_rows])[:, None]
        return lambda scores: self.log_ratio(scores) + error

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return super().parameters(draws) | self._variables(*self.draw(draws))

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        rng = np.random.default_rng([draws.seed, 8])
        share = dirichlet(np.tile(self.family["source_prior"], (len(draws), 1)), rng)
        centre, sd = self.family["concentration_prior"]
        c = rng.lognormal(centre, sd, (len(draws), 1))
        auc = beta_auc(c * share, c * (1 - share))
        return super().prior_parameters(draws) | self._variables(share, c[:, 0], auc)

    def _variables(self, share: np.ndarray, c: np.ndarray, auc: np.ndarray) -> dict[str, Variable]:
        variables = {
            "concentration": Variable(c),
            "auc": Variable(auc[:, 1]) if auc.shape[1] == 2 else Variable(auc, ("class",)),
        }
        if self.calibration is None:  # calibrated scores tell the source prevalence better than labels do
            variables["source_prevalence"] = Variable(share, ("class",))
        return variables

    def class_model(self, draws: Draws) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.joint or self.shares.shape[1] > 2:
            return None
        share, c, _ = self.draw(draws)
        b, a = (c[:, None] * share).T
        centre = logit(share[:, 1].mean())
        span = betaincinv(a.mean(), b.mean() + 1, 1e-6), betainccinv(a.mean() + 1, b.mean(), 1e-6)
        low, high = np.clip(logit(span), centre - _REACH, centre + _REACH)
        edges = np.linspace(low, high, _CELLS + 1)
        alarms, misses = BetaFamily(a[:, None], b[:, None]).error_rates(expit(edges[1:-1]))
        chance = np.diff(np.stack([1 - alarms, misses], axis=1), prepend=0, append=1)
        return self.log_ratio((edges[:-1, None] + edges[1:, None]) / 2), chance


def _tested(
    columns: ScoreEvidence,
    values: np.ndarray,
    p: np.ndarray,
    weights: np.ndarray,
    labels: Labels | None,
    family: dict[str, np.ndarray],
) -> BetaEvidence:
    """Fit the family to scores `p` (n, K), test it, and replace whatever part of it fails."""
    n, n_classes, rng = weights.sum(), p.shape[1], np.random.default_rng(0)
    mean = weights @ p / n
    doubt = max(mean @ (1 - mean), 1e-12)
    sharper = doubt / max((weights @ (p - mean) ** 2).sum() / n, 1e-6 * doubt)  # than a label: 1 + c
    shares, concentrations = draw_family(family, max(sharper - 1, 0.01) * np.maximum(mean, 1e-12))
    typical = np.exp(np.log(shares * concentrations[:, None]).mean(axis=0))

    calibration, test, member, ranked = None, None, p, p
    if labels is not None:
        scores, member = columns.scores(values), np.eye(n_classes)[labels.y]
        calibration = Calibration.fit(scores, labels, logarithmic=True)
        plain = replace(columns, trusted=labels.share).log_ratio(scores)
        recalibrated = calibration.log_ratio(scores)
        test = Form.test(labels, plain, recalibrated, int(calibration.root.any(axis=0).sum()))
        calibration, ranked = (
            (calibration, reweight(recalibrated, labels.share)) if test.rejected else (None, p)
        )
    auc, trials = np.transpose(
        [
            row_auc(ranked[:, k], weights * member[:, k], weights * (1 - member[:, k]) + 1e-300)
            for k in range(n_classes)
        ]
    )
    family_auc = beta_auc(typical, typical.sum() - typical)
    distance, critical = shape_test(p, weights, typical)
    form = BetaForm(test, float(doubt), distance, critical, float(auc.mean()), float(family_auc.mean()))

    aucs = None
    if not form.fits:
        aucs = rng.beta(trials * auc + 0.5, trials * (1 - auc) + 0.5, (DRAWS, n_classes))
        # Calibrated scores of any shape have the prevalence as their mean.
        counts = weights @ member if form.miscalibrated else n * sharper * mean
        shares = dirichlet(np.tile(family["source_prior"] + counts, (DRAWS, 1)), rng)
    if calibration is None and (labels is None or p.all()):
        columns = replace(columns, floor=1e-320)  # trusted scores hold beyond the source's range
    scored = replace(columns, calibration=calibration, trusted=shares.mean(axis=0))
    return BetaEvidence(
        **vars(scored), shares=shares, concentrations=concentrations, aucs=aucs, family=family, form=form
    )


def read_probabilities(columns: ScoreEvidence, table: Table, chunk: pd.DataFrame) -> np.ndarray:
    """The score columns (n, 1) or (n, K), which must be probabilities."""
    values = ScoreEvidence.read(columns, table, chunk)
    wrong = (np.abs(values - 0.5) > 0.5 + 1e-6).any(axis=1)
    if values.shape[1] > 1:
        # Each score may have been rounded to two decimals.
        wrong |= np.abs(values.sum(axis=1) - 1) > 0.02 * np.sqrt(values.shape[1])
    if wrong.any():
        shown = ", ".join(f"{value:g}" for value in values[wrong.argmax(), :6])
        raise InputError(
            f"{table.place(chunk.index[wrong.argmax()])}: BetaModel needs probabilities, from 0 to 1 and "
            f"summing to 1 over the classes, not {shown}; use ScoreModel for other scores."
        )
    return values.clip(0, 1)


def class_probabilities(columns: ScoreEvidence, values: np.ndarray) -> np.ndarray:
    """One column a class (n, K), in class order, with every exact 0 kept."""
    if values.shape[1] > 1:
        return values / values.sum(axis=1, keepdims=True)
    return np.hstack([1 - values, values])[:, :: int(columns.sign)]

"""Run QuaPy's interval methods for peers.py, in an environment made from peer-requirements.txt.

run JOBS                 write a result for each [peer, problem file, result file] in a JSON list
warm PEERS PROBLEM...    print the seconds that each of some comma-separated peers takes, once warm
cold PEER SOURCE TARGET  print an interval from two CSV files of scores, as a user's script would
em SCORES                print the seconds that EM takes, and its estimate
"""

import copy
import json
import sys
import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import quapy as qp
from numpyro.infer import MCMC, NUTS
from quapy.method import _bayesian
from quapy.method._bayesian import BayesianKDEy, BayesianMAPLS, calibrate_temperature
from quapy.method.aggregative import EMQ, PACC, KDEyML
from quapy.method.confidence import PQ, AggregativeBootstrap, BayesianCC
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler


class Scores(ClassifierMixin, BaseEstimator):
    """A classifier whose input is already its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


class DoubleBootstrap(AggregativeBootstrap):
    """QuaPy's bootstrap with its source resampling repaired: 0.2.3 raises when ``n_train_samples > 1``."""

    def aggregation_fit(self, classif_predictions, labels):
        rng = np.random.default_rng(self.random_state)
        self.quantifiers = [copy.deepcopy(self.quantifier) for _ in range(self.n_train_samples)]
        for quantifier in self.quantifiers:
            rows = rng.integers(len(labels), size=len(labels))
            quantifier.aggregation_fit(classif_predictions[rows], labels[rows])
        return self


class AlignedPQ(PQ):
    """PQ with the target binned as the source is.

    QuaPy 0.2.3 puts a score that lies on a bin's edge in different bins on the two sides, which ruins tied
    scores, and drops target scores beyond the source's range.
    """

    def aggregation_fit(self, classif_predictions, labels):
        super().aggregation_fit(classif_predictions, labels)
        self.bin_limits = np.r_[-np.inf, np.nextafter(self.bin_limits[1:-1], np.inf), np.inf]


class DenseKernels:
    """KDEy's Gaussian densities by one distance matrix: the same values, fast enough to repeat."""

    def get_kde_function(self, X, bandwidth, kernel):
        return X

    def pdf(self, kde, X, kernel, log_densities=False):
        variance = self.bandwidth**2
        density = np.exp(cdist(X, kde, "sqeuclidean") / (-2 * variance)).mean(axis=1)
        density /= (2 * np.pi * variance) ** (X.shape[1] / 2)
        return np.log(density) if log_densities else density


class DenseKDEy(DenseKernels, KDEyML):
    """KDEy for the bootstrap."""


class CompiledKDEy(DenseKernels, BayesianKDEy):
    """BayesianKDEy's own model and sampler, compiled once a shape to afford a temperature search."""

    def sample_from_posterior(self, classif_predictions):
        densities = np.array(
            [self.pdf(kde, classif_predictions, self.kernel, True) for kde in self.mix_densities]
        )
        draws = _sample_kdey(densities, self.temperature, self.num_warmup, self.num_samples)
        self.prevalence_samples = np.asarray(draws)
        return self.prevalence_samples


@partial(jax.jit, static_argnums=(2, 3))
def _sample_kdey(log_densities, temperature, warmup, draws):
    model = partial(BayesianKDEy._numpyro_model, SimpleNamespace(temperature=temperature))
    mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.PRNGKey(0), log_densities, np.ones(len(log_densities)))
    return mcmc.get_samples()["prev"]


def fit_peer(peer, scores, y, n_target):
    """Fit a peer, with QuaPy's defaults, to held-out source scores and labels 0 to K-1."""
    given = {"classifier": Scores().fit(scores, y), "fit_classifier": False, "val_split": None}
    match peer:
        case "BayesianCC":
            method = BayesianCC(**given)
        case "BayesianKDEy":
            method = BayesianKDEy(**given)
        case "BayesianMAPLS":
            method = BayesianMAPLS(**given)
        case "PQ":
            method = AlignedPQ(**given)
        case "PACC resampled":
            method = DoubleBootstrap(PACC(**given), 100, 5, random_state=0)
        case "EMQ resampled":
            # Resampling the source reaches EMQ through its recalibration, which its authors recommend.
            calibrated = EMQ.EMQ_BCTS(**given | {"val_split": (scores, y)}, on_calib_error="backup")
            method = DoubleBootstrap(calibrated, 100, 3, random_state=0)
        case "KDEy resampled":
            method = DoubleBootstrap(DenseKDEy(**given), 100, 3, random_state=0)
        case "BayesianKDEy tuned":
            train, held_out = qp.data.LabelledCollection(scores, y).split_stratified(0.6, random_state=0)
            samples = qp.protocol.UPP(held_out, sample_size=n_target, repeats=20)
            trial = CompiledKDEy(**given, num_warmup=100, num_samples=250)
            temperature = calibrate_temperature(trial, train, samples, verbose=False)
            method = BayesianKDEy(**given, temperature=temperature)
    return method.fit(scores, y)


def default_scores(X, y, X_target):
    """Score rows as QuaPy does by default: logistic regression, cross-validated on the source.

    Features are standardised first, as QuaPy's own table loaders do.
    """
    scale = StandardScaler().fit(X).transform
    quantifier = PACC()
    scores, _ = quantifier.classifier_fit_predict(scale(X), y)
    return scores, quantifier.classify(scale(X_target))


def solve(peer, source, y, target, scored):
    """Return a peer's 95% interval for each class."""
    if not scored:
        source, target = default_scores(source, y, target)
    if peer == "EMQ resampled":
        # Its recalibration takes logarithms, and forests give exact zeros.
        source, target = (qp.error.smooth(scores, 1e-6) for scores in (source, target))
    _, region = fit_peer(peer, source, y, len(target)).predict_conf(target)
    if not np.isfinite([region.I_low, region.I_high]).all():
        raise FloatingPointError("the interval is not finite")
    return {"lower": region.I_low.tolist(), "upper": region.I_high.tolist()}


def run(jobs):
    """Solve each job. A peer's failure is a result too, and is reported with the rest."""
    # The same sampler, compiled once for each number of classes instead of at every call.
    _bayesian.sample_posterior_bayesianCC = jax.jit(
        _bayesian.sample_posterior_bayesianCC, static_argnames=["num_warmup", "num_samples", "temperature"]
    )
    for peer, problem, result in json.loads(Path(jobs).read_text()):
        start = time.perf_counter()
        try:
            answer = solve(peer, **np.load(problem))
        except Exception as error:
            answer = {"error": repr(error)}
        seconds = time.perf_counter() - start
        partial_file = Path(result).with_suffix(".part")
        partial_file.write_text(json.dumps(answer | {"seconds": seconds}))
        partial_file.replace(result)
        print(f"{peer}: {seconds:.1f} s {answer.get('error', '')}", file=sys.stderr)


def warm(peers, *problems):
    """Time the step from target scores to an interval, after one call to warm up."""
    seconds = {}
    for peer in peers.split(","):
        seconds[peer] = []
        for problem in map(np.load, problems):
            source, y, target = problem["source"], problem["y"], problem["target"]
            if peer == "PQ" and source.shape[1] > 2:
                seconds[peer].append(None)
                continue
            method = fit_peer(peer, source, y, len(target))
            calls = []
            while len(calls) < 2 or (len(calls) < 3 and calls[-1] < 1):
                if peer == "PQ":
                    # Stan returns a stored fit when it has seen the same data and seed.
                    method.stan_seed = time.time_ns() % 2**31
                calls.append(timeit.timeit(partial(method.predict_conf, target), number=1))
            seconds[peer].append(min(calls[1:]))
    print(json.dumps(seconds))


def cold(peer, source, target):
    """Go from two-class CSV files, with columns ``score`` and ``y``, to an interval."""
    source, target = pd.read_csv(source), pd.read_csv(target)
    scores, target_scores = (np.column_stack([1 - table.score, table.score]) for table in (source, target))
    print(solve(peer, scores, source.y.to_numpy(), target_scores, scored=True))


def em(scores):
    """Time EM on probabilities that are calibrated at a uniform prevalence."""
    q = np.load(scores)
    start = time.perf_counter()
    prevalence, _ = EMQ.EM(np.full(q.shape[1], 1 / q.shape[1]), q)
    print(json.dumps({"seconds": time.perf_counter() - start, "prevalence": prevalence.tolist()}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"run": run, "warm": warm, "cold": cold, "em": em}[sys.argv[1]](*sys.argv[2:])

"""Gaussian classes, with one covariance or one for each class."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bayesshift.errors import InputError
from bayesshift.evidence.fit import Fit
from bayesshift.evidence.gaussian import GaussianEvidence
from bayesshift.evidence.gaussian_exact import ExactGaussians
from bayesshift.evidence.gaussian_fitted import FittedGaussians
from bayesshift.evidence.sample import Sample
from bayesshift.formulas.gaussian import Array, Gaussians
from bayesshift.models.base import Model
from bayesshift.parts import gaussian as builders
from bayesshift.posterior.core import Posterior
from bayesshift.problem.draws import ROW_DRAWS, Draws
from bayesshift.problem.moments import pilot_prevalence
from bayesshift.problem.prior import GAUSSIAN_FIELDS, Prior
from bayesshift.problem.problem import Problem
from bayesshift.sampling.diagnostics import CHAINS

COVARIANCES = {
    "shared": "Gaussian classes with a shared covariance",
    "per_class": "Gaussian classes with a covariance each",
}
MOST_JOINT_PARAMETERS = 3_000
MOST_JOINT_CELLS = 20_000_000  # rows times features times classes: the work in one gradient


class GaussianModel(Model):
    """Numeric features that are normal within each class.

    The default method, "moments", uses the Gaussians only to score rows, and holds when they are wrong.
    "joint" is the textbook mixture model, drawn by NUTS: sharper if they are right, misleading if not.

    Parameters
    ----------
    covariance : {"shared", "per_class"}
        One covariance gives linear boundaries; one for each class, quadratic ones.
    prior : Prior, optional
        By default the prior on the means is nearly flat. A shared covariance leans to its diagonal, the more
        so the fewer rows there are for each feature, and a class's own leans to the shared one.

    Examples
    --------
    >>> model = GaussianModel.from_params(means=[0, 2], covariance=1, prevalence=[0.5, 0.5])
    >>> np.asarray(model.adapt(prevalence=[0.1, 0.9]).predict_proba([1.5])).round(4)
    array([[0.0393, 0.9607]])
    """

    kind = "gaussian"
    methods = ("moments", "joint", "em")
    gaussian_priors = True

    def __init__(self, covariance: str = "shared", *, prior: Prior | None = None) -> None:
        if not isinstance(covariance, str) or covariance not in COVARIANCES:
            raise InputError(
                f"covariance={covariance!r} is unknown; choose from {list(COVARIANCES)}. Known values go to "
                "GaussianModel.from_params."
            )
        super().__init__(prior=prior)
        self.covariance = covariance

    @classmethod
    def from_params(
        cls, means: Any, covariance: Any, prevalence: Any, *, positive: Any = None, prior: Prior | None = None
    ) -> Self:
        """A model whose classes and source prevalence are known exactly.

        Parameters
        ----------
        means : array of shape (K,) or (K, d), dict by class, or frame with a row for each class
            A dict or frame names the classes, and a frame the features. Otherwise classes are 0 .. K-1.
        covariance : number, array of shape (d,) or (d, d), or one of these for each class
            Variances, not standard deviations. Those for each class come as a dict or an array (K, d, d);
            with one feature, as a list.
        prevalence : list or dict
            The source's.
        positive : class, optional
            The class that two-class costs act on.
        prior : Prior, optional
            On the target prevalence.
        """
        evidence, source, rows = ExactGaussians.stated(means, covariance, prevalence, positive)
        model = cls("shared" if evidence.classifier.roots.shape[1] == 1 else "per_class", prior=prior)
        for name in GAUSSIAN_FIELDS:
            if getattr(model.prior, name) is not None:
                raise InputError(f"from_params takes the classes as known; leave {name} out of the prior.")
        return model._keep(
            Fit.stated(evidence, source, COVARIANCES[model.covariance], evidence.features, rows)
        )

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"covariance": self.covariance}

    def _learn(self, sample: Sample) -> Fit:
        evidence, source = FittedGaussians.fit(sample, self.prior, shared=self.covariance == "shared")
        checks = evidence.checks(source.classes, self.prior)
        return Fit.of(sample, evidence, source, COVARIANCES[self.covariance], checks)

    @property
    def _evidence(self) -> GaussianEvidence:
        assert isinstance(self._fitted.evidence, GaussianEvidence)
        return self._fitted.evidence

    def source_idata(self, X: Any = None, y: Any = None, *, draws: int = ROW_DRAWS, seed: int = 0) -> Any:
        """The class model and the labelled rows as an ArviZ tree, for ``az.compare`` and predictive plots.

        Parameters
        ----------
        X, y : as for `fit`, optional
            The labelled rows. They are needed only by a loaded model, since files hold no rows.
        draws, seed : int

        Returns
        -------
        xarray.DataTree
            ``prior`` and ``posterior`` hold the class means and covariances. ``log_likelihood`` holds a term
            for each value; a row's add up to its log density given its class. ``observed_data``,
            ``prior_predictive`` and ``posterior_predictive`` hold the rows and their replicates. A large
            table is thinned at random, in the same way for either kind of covariance.
        """
        from bayesshift.evidence.gaussian_predictive import labelled_rows, source_tree

        evidence = self._evidence
        if not isinstance(evidence, FittedGaussians):
            raise InputError(
                "A model from from_params has no source rows or priors to check; fit one instead."
            )
        if X is None and y is None and self._inputs.source is not None and not self._inputs.loaded:
            labels = self.fit_.source.labels
            table, codes, weights, rows = self._inputs.source, labels.y, labels.weights, self._inputs.rows
        else:
            table, codes = labelled_rows(self.classes_, X, y)
            weights, rows = np.ones(len(codes)), None
        inputs = evidence.read(table, table.frame(evidence.columns(table)))[
            slice(None) if rows is None else rows
        ]
        return source_tree(
            evidence, self.classes_, inputs, codes, weights, self.adapt(draws=draws, seed=seed).draws
        )

    def target_predictive(self, posterior: Posterior | None = None, *, rows: int = 100, seed: int = 0) -> Any:
        """Simulate new target rows, one table for each draw.

        Parameters
        ----------
        posterior : Posterior, optional
            From this model's `adapt`. Without it the prevalence comes from its prior.
        rows, seed : int

        Returns
        -------
        xarray.Dataset
            ``features`` (chain, draw, row, feature) and ``row_class`` (chain, draw, row).
        """
        from bayesshift.evidence.gaussian_predictive import target_rows

        post = self.adapt(seed=seed) if posterior is None else posterior
        if not isinstance(post, Posterior) or not isinstance(post.evidence, GaussianEvidence):
            raise InputError(
                "target_predictive takes the result of a GaussianModel's adapt; give that, or nothing."
            )
        return target_rows(post.evidence, post.classes, post.draws, rows, seed)

    def _extend(self, problem: Problem) -> None:
        from bayesshift.sampling.backend import pm

        evidence = self._evidence
        if isinstance(evidence, FittedGaussians):
            pm.modelcontext(None).add_coords(
                dict.fromkeys(("feature", "feature_bis"), evidence.features.labels)
            )
            builders.add_classes(builders.class_data(evidence.posterior, evidence.units))

    def _joint_parts(self, problem: Problem, inputs: Array) -> tuple[Any, dict[str, Array], dict[str, Any]]:
        """The joint model's builder, with its coordinates; its data; and those coordinates."""
        evidence, names = self._evidence, self._evidence.features.labels
        rows = evidence.scores(inputs)
        coords = {"class": self.classes_.tolist(), "feature": names, "feature_bis": names}
        data = {"target_prior": np.ones(problem.n_classes) if problem.alpha is None else problem.alpha}
        if (cells := rows.size * problem.n_classes) > MOST_JOINT_CELLS:
            raise InputError(
                f"Rows × features × classes is {cells:,}, and method='joint' takes {MOST_JOINT_CELLS:,}; "
                "give a random sample of the target, or use method='moments'."
            )
        if not isinstance(evidence, FittedGaussians):
            data["target_ratios"] = softmax(evidence.log_ratio(rows), axis=1)
            return partial(builders.known_model, coords=coords), data, coords
        if evidence.posterior.n_normals > MOST_JOINT_PARAMETERS:
            raise InputError(
                f"The classes have {evidence.posterior.n_normals:,} free parameters, and method='joint' "
                f"takes {MOST_JOINT_PARAMETERS:,}; give fewer features, or use method='moments'."
            )
        data |= {"source_prior": problem.source_alpha, "source_counts": problem.source.labels.counts}
        data |= builders.class_data(evidence.posterior, evidence.units) | builders.target_data(rows)
        return partial(builders.joint_model, coords=coords), data, coords

    def _joint_model(self, problem: Problem, inputs: Array) -> Any:
        build, data, _ = self._joint_parts(problem, inputs)
        return build(data)

    def _joint(self, problem: Problem, inputs: Array, n: int, rng: np.random.Generator) -> Draws:
        from bayesshift.inference.traces import from_trace
        from bayesshift.sampling import nuts

        assert problem.summary is not None
        build, data, coords = self._joint_parts(problem, inputs)
        pilot = (
            0.98 * pilot_prevalence(problem.summary.log_ratio, problem.summary.weights)
            + 0.02 / problem.n_classes
        )
        trace = nuts.sample(
            build,
            data,
            structure=(
                "gaussian",
                self.covariance,
                self._evidence.classifier.means.shape,
                inputs.shape[1],
            ),
            draws=n,
            seed=int(rng.integers(2**62)),
            tune=300,
            chains=CHAINS,
            start=partial(builders.joint_start, data, pilot) if "center" in data else None,
            coords=coords,
            # The target ties the prevalence to the class means along a few directions, which this learns.
            adaptation="low_rank",
        )
        draws = from_trace(problem, trace, rng)
        return replace(draws, stored={k: v for k, v in draws.stored.items() if k.startswith("class_")})

    def _joint_fit(self, draws: Draws, moments: np.ndarray) -> Fit:
        evidence = self._evidence
        if not isinstance(evidence, FittedGaussians):
            return self.fit_
        if not {"class_mean", "class_covariance"} <= draws.stored.keys():
            raise InputError("The trace lacks class_mean or class_covariance; keep both when sampling.")
        means, covariances = (
            draws.stored[name].values.mean(0) for name in ("class_mean", "class_covariance")
        )
        center = Gaussians.of(
            means[None], covariances.reshape(1, -1, *covariances.shape[-2:]), evidence.units
        )
        joint = ExactGaussians(evidence.features, evidence.units, center)
        return replace(
            self.fit_, evidence=joint, checks=(evidence.form.check_joint(draws.prevalence, moments),)
        )

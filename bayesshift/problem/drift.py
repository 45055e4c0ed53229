"""How far the classes have moved: the target's mean of h in class k is N(μ_k, drift² · S_k).

The drift scale is in within-class standard deviations. Its distribution is held on a grid.
"""

import numpy as np
from scipy.special import ndtr, softmax

from bayesshift.io.records import record
from bayesshift.problem.moments import ClassMoments
from bayesshift.problem.probe import Misfit
from bayesshift.problem.source import Labels, kish

SCALES = np.append(0, np.geomspace(0.01, 4, 23))
EDGES = np.append(0.005, np.sqrt(SCALES[1:-1] * SCALES[2:]))  # between neighbouring scales
NO_DRIFT = 0.9  # the prior chance of none; the rest is log-uniform up to MOST_DRIFT
MOST_DRIFT = 2.0
GROUP_PRIOR = 0.5  # the half-normal prior on the drift between groups
SURPRISE = 0.5  # drift along h is lognormal about the drift that was seen, with this standard deviation


@record
class GroupMoments:
    """Whitened means of h in each group and class of the source, and how their scale carries to a target."""

    mean: np.ndarray  # (G, K, D)
    size: np.ndarray  # (G, K)
    shared_gain: float  # an effect that all classes share does not average out in their mixture
    source_gain: float  # the source's own mean carries its groups' effects too

    @classmethod
    def of(cls, labels: Labels, classes: ClassMoments, pilot: np.ndarray) -> "GroupMoments":
        assert labels.groups is not None
        shape = (labels.groups.max() + 1, len(pilot))
        cell = labels.groups * shape[1] + labels.y
        weight = np.bincount(cell, labels.within, np.prod(shape)).reshape(shape)
        total = np.stack([np.bincount(cell, labels.within * h, weight.size) for h in classes.values.T], -1)
        mean = total.reshape(*shape, -1) / np.maximum(weight, 1e-300)[..., None] - classes.mean
        mean = np.einsum("kde,gke->gkd", np.linalg.inv(classes.root), mean)
        size = kish(labels.weights, cell, weight.size).reshape(shape)
        apart = pilot**2 @ np.trace(classes.covariance, axis1=1, axis2=2)
        shared_gain = (np.tensordot(pilot, classes.root, 1) ** 2).sum() / apart
        return cls(mean, size, float(shared_gain), float(1 + pilot @ (weight**2).sum(0)))

    def misfit(self) -> Misfit:
        """How far each group's classes lie from the source's. A handful of rows is too far from normal."""
        size = np.broadcast_to(self.size[..., None], self.mean.shape)
        return Misfit((self.mean * np.sqrt(size))[size >= 5][None], size[size >= 5][None])

    def carried[T](self, scale: T, shared: T) -> T:
        """The target's drift, given the groups' scale and the part of its variance that classes share."""
        return scale * ((1 + shared * (self.shared_gain - 1)) * self.source_gain) ** 0.5  # type: ignore[operator]

    def weights(self) -> np.ndarray:
        """The posterior of the target's drift on SCALES; group effects and class means are integrated out."""
        scale, shared = (a.ravel() for a in np.meshgrid(np.geomspace(0.002, 2.5, 48), np.arange(0.1, 1, 0.2)))
        log_posterior = np.array([self._log_likelihood(*pair) for pair in zip(scale, shared, strict=True)])
        log_posterior += np.log(scale) - (scale / GROUP_PRIOR) ** 2 / 2
        return np.bincount(
            EDGES.searchsorted(self.carried(scale, shared)), softmax(log_posterior), len(SCALES)
        )

    def _log_likelihood(self, scale: float, shared: float) -> float:
        own = self.size / (1 + self.size * scale**2 * (1 - shared))
        inflation = 1 + scale**2 * shared * own.sum(1)
        tied = own * np.sqrt(scale**2 * shared / inflation)[:, None]  # precision: diag(own) - tied tiedᵀ
        along = np.einsum("gk,gkd->gd", tied, self.mean)
        pull = np.einsum("gk,gkd->kd", own, self.mean) - tied.T @ along
        precision = np.diag(own.sum(0)) - tied.T @ tied
        squares = (own[..., None] * self.mean**2).sum() - (along**2).sum()
        squares -= (pull * np.linalg.solve(precision, pull)).sum()
        log_det = np.log(inflation).sum() - np.log(own[own > 0]).sum() + np.linalg.slogdet(precision)[1]
        return -0.5 * (squares + self.mean.shape[2] * log_det)


@record
class Drift:
    """The distribution of the drift scale for each of T targets, before h̄ and the audits are seen."""

    scales: np.ndarray  # (G,)
    weights: np.ndarray  # (T, G)
    origin: str  # "given", "unseen", or what it was learnt from
    seen: np.ndarray | None = None  # (T, G): what the misfit alone says, before SURPRISE
    groups: GroupMoments | None = None

    @classmethod
    def fixed(cls, scale: float, targets: int = 1, origin: str = "given") -> "Drift":
        return cls(np.array([float(scale)]), np.ones((targets, 1)), origin)

    @classmethod
    def allowed(cls, chance: float, typical: float) -> "Drift":
        """None, or with this `chance` a real shift."""
        weights = chance * _surprised()[EDGES.searchsorted(typical)] + (1 - chance) * (SCALES == 0)
        return cls(SCALES, weights[None], "a real shift")

    @classmethod
    def learnt(
        cls, misfits: list[Misfit], groups: GroupMoments | None, audited: bool, targets: int
    ) -> "Drift":
        """The larger of what the target's misfit and the source's groups show."""
        misfits = [misfit for misfit in misfits if misfit.testable]
        origins = {"the target's misfit": misfits, "the source's groups": groups, "the audits": audited}
        origin = " and ".join(name for name, present in origins.items() if present)
        if not origin:
            return cls.fixed(0, targets, "unseen")
        slab = (SCALES > 0) & (SCALES <= MOST_DRIFT)
        prior = np.where(SCALES == 0, NO_DRIFT, (1 - NO_DRIFT) * slab / slab.sum())
        views = [softmax(m.log_likelihood(SCALES) + np.log(prior + 1e-300), axis=1) for m in misfits]
        seen = _largest(views) if views else np.tile(prior, (targets, 1))
        # Groups show the drift along h itself; the misfit shows it only in other directions.
        weights = seen @ _surprised() if groups is None else _largest([seen, groups.weights()[None]])
        return cls(SCALES, weights, origin, seen, groups)

    @property
    def is_none(self) -> bool:
        return not self.scales.any()


def _surprised() -> np.ndarray:
    """For each of SCALES seen, their chances along h. Drift is seldom the same in every direction."""
    below = ndtr((np.log(EDGES) - np.log(SCALES + 1e-300)[:, None]) / SURPRISE)
    return np.diff(below, prepend=0, append=1, axis=1)


def _largest(weights: list[np.ndarray]) -> np.ndarray:
    """The distribution of the largest of independent draws. Upper tails are kept exact, however small."""
    result = weights[0]
    for other in weights[1:]:
        result = result * other.cumsum(1) + other * (result.cumsum(1) - result)
    return result

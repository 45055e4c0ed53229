"""PreliZ's distributions mean what PyMC's of the same name do."""

import numpy as np
import pymc as pm
import pytest

import bayesshift as bs

pz = pytest.importorskip("preliz")


def test_gaussian_classes_take_them_and_leave_an_open_model_alone():
    with pm.Model() as model:
        prior = bs.Prior(mean={0: pz.Normal(1, 2), 1: pz.Uniform(-3, 3)}, covariance=pz.InverseGamma(6, 10))
    assert model.free_RVs == []
    assert prior.mean == pytest.approx({0: 1, 1: 0}, abs=0.06)
    assert prior.mean_sd == pytest.approx({0: 2, 1: np.sqrt(3)}, rel=0.03)
    assert (prior.covariance, prior.covariance_df) == pytest.approx((2, 10))


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        ("Beta", {"mu": 0.8, "sigma": 0.05}),
        ("TruncatedNormal", {"mu": 0.85, "sigma": 0.1, "lower": 0.7, "upper": 1}),
        ("Uniform", {"lower": 0.6, "upper": 0.95}),
    ],
)
@pytest.mark.parametrize("role", ["sensitivity", "prevalence"])
def test_a_proportion_takes_them(family, parameters, role):
    def summary(belief):
        if role == "sensitivity":
            post = bs.true_prevalence(142, 742, sensitivity=belief, specificity=0.95)
        else:
            prior = bs.Prior(target_prevalence=belief)
            post = bs.true_prevalence(14, 20, sensitivity=0.9, specificity=0.9, prior=prior)
        return post.summary().iloc[1]

    own, same = summary(getattr(pz, family)(**parameters)), summary(getattr(pm, family).dist(**parameters))
    assert own[["mean", "sd"]].tolist() == pytest.approx(same[["mean", "sd"]].tolist(), abs=0.15 * same.sd)


def test_a_prevalence_of_three_classes_takes_a_dirichlet(rows):
    model = bs.ScoreModel(prior=bs.Prior(target_prevalence=pz.Dirichlet([20, 10, 10])))
    drawn = model.fit(*rows(300, [1 / 3] * 3)).adapt().summary()
    assert drawn["mean"].tolist() == pytest.approx([0.5, 0.25, 0.25], abs=0.01)

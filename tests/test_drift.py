import numpy as np
import pytest

import bayesshift as bs


def site(rng, n, share, drift=0.0):
    y = (rng.random(n) < share).astype(int)
    return rng.normal(size=(n, 8)) + np.outer(y, 2 * np.eye(8)[0]) + rng.normal(0, drift, (2, 8))[y], y


def width(post):
    return np.diff(post.summary().loc[1, ["lower", "upper"]])[0]


def interval(post):
    return post.summary().loc[1, ["mean", "lower", "upper"]]


def test_the_misfit_widens_the_interval_until_it_holds(rng, covers):
    default, none = [], []
    for seed in range(300):
        model, target = bs.GaussianModel().fit(*site(rng, 2_000, 0.5)), site(rng, 3_000, 0.3, 0.4)[0]
        default.append(interval(model.adapt(target, draws=400, seed=seed)))
        none.append(interval(model.adapt(target, drift=0, draws=400, seed=seed)))
    assert covers(default, 0.3, slack=1.5) and not covers(none, 0.3, width=1)


def test_groups_reveal_drift_that_the_target_hides(rng, covers):
    found, groups = [], np.repeat(np.arange(8), 200)
    for seed in range(300):
        parts = [site(rng, 200, 0.5, 0.3) for _ in range(8)]
        scores, y = np.concatenate([x[:, 0] > 1 for x, _ in parts]), np.concatenate([y for _, y in parts])
        model = bs.ConfusionModel().fit(scores, y, groups=groups)
        found.append(interval(model.adapt(site(rng, 3_000, 0.3, 0.3)[0][:, 0] > 1, draws=400, seed=seed)))
    assert covers(found, 0.3, slack=1.9)  # eight groups leave the size of the drift in much doubt


def test_pure_shift_costs_little_and_seldom_fails_the_check(rng, verdict):
    ratios, failures = [], []
    for _ in range(60):
        post = bs.GaussianModel().fit(*site(rng, 400, 0.5)).adapt(site(rng, 500, 0.3)[0], draws=1_000)
        ratios.append(width(post) / width(post.without_drift()))
        failures.append(verdict(post, "mixture") is False)
    assert np.median(ratios) < 1.15
    assert np.mean(failures) < 0.05 + 3.5 * np.sqrt(0.05 * 0.95 / 60)


def test_feature_columns_reveal_drift_to_a_score_model(rng, verdict):
    (x, y), target = site(rng, 1_000, 0.5), site(rng, 1_000, 0.3)[0]
    target[:, 1:] += 0.5
    blind = bs.ScoreModel().fit(x[:, 0], y).adapt(target[:, 0])
    seeing = bs.ScoreModel().fit(x[:, 0], y, features=x[:, 1:]).adapt(target[:, 0], features=target[:, 1:])
    assert verdict(seeing, "mixture") is False and width(seeing) > 2 * width(blind)


def test_drift_reaches_rows_and_risk(rows):
    model, target = bs.ScoreModel().fit(*rows(2_000, [0.5, 0.5])), rows(2_000, [0.7, 0.3])[0]
    costs = 1 - np.eye(2)
    for options in ({"X": target}, {"prevalence": [0.7, 0.3]}):
        still, moved = (model.adapt(**options, drift=drift) for drift in (0, 0.3))
        assert np.ptp(moved.predict_interval([1.4])[0, 1]) > 1.5 * np.ptp(still.predict_interval([1.4])[0, 1])
        assert (
            moved.risk(costs).sel(policy="adapted").std()
            > 1.5 * still.risk(costs).sel(policy="adapted").std()
        )


def test_one_binary_result_says_that_it_cannot_reveal_drift(rows):
    scores, y = rows(300, [0.5, 0.5])
    post = bs.ConfusionModel().fit(scores > 1, y).adapt(scores > 1)
    assert any(
        check.passed is None and "Nothing here can reveal drift" in check.message for check in post.checks
    )


def test_groups_need_two_names(rows):
    with pytest.raises(bs.InputError, match="two or more"):
        bs.ScoreModel().fit(*rows(50, [0.5, 0.5]), groups=["a"] * 49 + ["A "])

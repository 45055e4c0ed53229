import numpy as np
import pytest
from threadpoolctl import threadpool_limits


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="shift every seed, of the data and of the draws")


def pytest_configure(config):
    """A statistical test must pass under any seed, and this is how to find one that does not."""
    if shift := config.getoption("--seed"):
        plain = np.random.default_rng

        def shifted(seed=None):
            if not isinstance(seed, int | np.integer | list | tuple):
                return plain(seed)
            return plain(np.random.SeedSequence(seed, spawn_key=[shift]))

        np.random.default_rng = shifted


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Test processes run side by side, and threads that spin for a core would slow them all."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    """Draw (scores, classes) for n rows at a prevalence: one margin for two classes, else one a class."""

    def draw(n, prevalence, gap=2.0):
        k = len(prevalence)
        y = rng.choice(k, n, p=prevalence)
        return rng.normal(gap * (y if k == 2 else np.eye(k)[y])), y

    return draw


@pytest.fixture
def holds():
    """Whether the truth is within 4 posterior standard deviations, and those are at most `sd`.

    The default allows for some chance of a real shift, so `sd` is the bound
    without that allowance, which may widen it four times.
    """

    def check(post, truth, *, sd, **options):
        summary, still = post.summary(**options), post.without_drift().summary(**options)
        near = (np.abs(summary["mean"] - np.ravel(truth)) <= 4 * summary["sd"]).all()
        return bool(near and still["sd"].max() <= sd and summary["sd"].max() <= 4 * sd)

    return check


@pytest.fixture
def covers():
    """Whether intervals (mean, lower, upper) cover 95%, within 3.5 standard errors, and are sharp.

    Each case needs its own seed, or all would share one Monte Carlo error. From 300 cases that refuses
    under 90.6%. Their mean width may be `slack` times what their own errors call for; where the data say
    too little for that, it is held to `width`.
    """

    def check(found, truth, *, slack=1.3, width=None):
        mean, lower, upper = np.array(found, float).T
        assert len(mean) >= 300
        coverage = np.mean((lower <= truth) & (truth <= upper))
        most = width or slack * 3.92 * np.sqrt(np.mean((mean - truth) ** 2))
        print(f"coverage {coverage:.3f}; mean width {np.mean(upper - lower):.4f}, at most {most:.4f}")
        return coverage >= 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / len(mean)) and np.mean(upper - lower) <= most

    return check


@pytest.fixture
def verdict():
    return lambda post, name: next(check.passed for check in post.checks if check.name == name)

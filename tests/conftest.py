import numpy as np
import pytest
from threadpoolctl import threadpool_limits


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
    """Whether the truth is within 4 posterior standard deviations, which chance all but never breaks."""

    def check(post, truth, **options):
        summary = post.summary(**options)
        return bool((np.abs(summary["mean"] - np.ravel(truth)) <= 4 * summary["sd"]).all())

    return check


@pytest.fixture
def covers():
    """Whether independent hits are consistent with a coverage of at least 95%, within 3.5 standard errors."""
    return lambda hits: np.mean(hits) >= 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / len(hits))


@pytest.fixture
def verdict():
    return lambda post, name: next(check.passed for check in post.checks if check.name == name)

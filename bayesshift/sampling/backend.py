"""The one place that imports PyMC: use ``from bayesshift.sampling.backend import pm, pt``.

PyTensor refuses to import unless it can write a cache in the home directory, which containers and
serverless hosts often forbid. It then gets a private directory that lasts as long as the process.
No C compiler is needed: models run in Python or are compiled by numba.
"""

import atexit
import os
import shlex
import shutil
import tempfile
from pathlib import Path


def _provide_cache() -> None:
    try:
        cache = Path.home() / ".pytensor"
        cache.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except (OSError, RuntimeError):
        private = tempfile.mkdtemp(prefix="bayesshift-")
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        # Later flags win, so a directory that the user chose is kept.
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={shlex.quote(private)},{flags}"
        os.environ.setdefault("MPLCONFIGDIR", private)  # PyMC imports Matplotlib, which would complain too


_provide_cache()

import pymc as pm  # noqa: E402
import pytensor.tensor as pt  # noqa: E402

__all__ = ["pm", "pt"]

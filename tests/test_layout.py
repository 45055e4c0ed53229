import ast
import subprocess
import sys
from pathlib import Path

import bayesshift

LAYERS = [
    {"errors"},
    {"io"},
    {"formulas"},
    {"sampling"},
    {"parts"},
    {"problem", "evidence", "inference", "checks", "decisions", "posterior", "report", "models", "saving"},
]
ROOT = Path(bayesshift.__file__).parent


def height(name):
    return next((i for i, layer in enumerate(LAYERS) if name in layer), len(LAYERS))


def test_imports_point_down_only():
    upward = []
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            parts = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
            if parts[:1] == ["bayesshift"] and len(parts) > 1 and height(parts[1]) > height(layer):
                upward.append((path.name, node.module))
    assert not upward


def test_every_public_name_loads():
    assert all(getattr(bayesshift, name) is not None for name in bayesshift.__all__)


def test_the_default_path_loads_no_compiler():
    program = (
        "import sys, numpy as np, bayesshift as bs; y = np.arange(200) % 2; x = y + np.sin(np.arange(200))\n"
        "for model in bs.ScoreModel(), bs.GaussianModel(): model.fit(x, y).adapt(x).risk(1 - np.eye(2))\n"
        "print(sorted({'nutpie', 'pytensor.link.numba.dispatch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"

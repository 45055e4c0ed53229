import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import bayesshift

LAYERS = [
    {"errors", "words"},
    {"io"},
    {"formulas"},
    {"sampling"},
    {"parts"},
    {"problem", "evidence", "inference", "checks", "decisions", "posterior", "report", "models", "saving"},
]
OUTER = {"cli", "report", "saving"}
ROOT = Path(bayesshift.__file__).parent


def height(name):
    return next((i for i, layer in enumerate(LAYERS) if name in layer), len(LAYERS))


def imported(node, *, when_called):
    """Dotted names that this code imports when it runs: never those under `if TYPE_CHECKING`."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            if when_called or not isinstance(child, ast.FunctionDef):
                yield from imported(child, when_called=when_called)


def import_graph(*, when_called=True):
    """For each file, the package's files that it imports; `when_called` counts imports inside functions."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = imported(ast.parse(path.read_text(encoding="utf-8")), when_called=when_called)
        own = [name.removeprefix("bayesshift.") for name in names if name.startswith("bayesshift.")]
        graph[module] = {name if name in paths else name.rpartition(".")[0] for name in own} & paths.keys()
    return graph


def folder(module):
    return module.partition(".")[0]


def test_imports_point_down_only():
    edges = [(module, other) for module, others in import_graph().items() for other in others]
    assert [(a, b) for a, b in edges if height(folder(b)) > height(folder(a))] == []


def test_no_file_imports_itself_by_way_of_others():
    TopologicalSorter(import_graph()).prepare()  # raises an error that lists the cycle


def test_presentation_is_imported_only_when_a_public_method_asks_for_it():
    def users(**options):
        return {
            module
            for module, others in import_graph(**options).items()
            if folder(module) not in {*OUTER, "plots", "__main__"} and OUTER & {*map(folder, others)}
        }

    assert users(when_called=False) == set()
    assert {*map(folder, users())} <= {"posterior", "models"}


def test_every_public_name_loads():
    assert all(getattr(bayesshift, name) is not None for name in bayesshift.__all__)


def test_the_default_path_loads_no_compiler():
    program = (
        "import sys, numpy as np, bayesshift as bs; y = np.arange(200) % 2; x = y + np.sin(np.arange(200))\n"
        "for model in bs.ScoreModel(), bs.GaussianModel(): model.fit(x, y).adapt(x).risk(1 - np.eye(2))\n"
        "print(sorted({'nutpie', 'pytensor.link.numba.dispatch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"

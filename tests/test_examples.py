"""The notebooks run, and are committed with clean outputs."""

import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"
each_notebook = pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)


class ThisInterpreter(AsyncKernelManager):
    """Whichever Python an installed kernel names, run the one that runs the tests."""

    def format_kernel_cmd(self, extra_arguments=None):
        return [sys.executable, "-m", "ipykernel_launcher", "-f", self.connection_file]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_a_notebook_runs_and_draws_its_plots(path, tmp_path):
    notebook = nbformat.read(path, 4)
    committed = plots(notebook)
    shutil.copytree(EXAMPLES / "data", tmp_path / "data")
    NotebookClient(notebook, kernel_manager_class=ThisInterpreter).execute(cwd=tmp_path)
    assert plots(notebook) == committed > 0


@each_notebook
def test_a_notebook_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]
    assert path.stat().st_size < 450_000

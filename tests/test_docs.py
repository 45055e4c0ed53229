"""The manual's code runs, its links lead somewhere, and its reference is complete."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayesshift as bs
from bayesshift import errors
from bayesshift.report.plotting import Plots

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    """Each block, padded so that a traceback gives its line in the page."""
    text = read(page)
    found = (match for match in FENCE.finditer(text) if match[1] == language)
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


def test_console_blocks_run(tmp_path):
    lines = "\n".join(blocks(DOCS / "cli.md", "console")).replace("\\\n", " ").splitlines()
    commands = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    assert any(command.startswith("bayesshift ") for command in commands)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in commands:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("examples/**/*.md"))], ids=name_of)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def own_members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("bayesshift")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    # Class-level settings are not for users, and scikit-learn generates the request setters.
    return {
        name: member
        for name in names
        if hasattr(member := inspect.getattr_static(cls, name), "__get__") and not name.endswith("_request")
    }


def public():
    """Each public name, and its object."""
    yield from ((name, getattr(bs, name)) for name in bs.__all__)
    for cls in [*(getattr(bs, name) for name in bs.__all__), Plots]:
        if inspect.isclass(cls):
            yield from ((name, getattr(cls, name)) for name in own_members(cls))


def test_the_reference_names_everything_public_with_its_parameters():
    spans = re.findall(r"`([^`\n]+)`", read(DOCS / "api.md"))
    missing = set()
    for name, thing in public():
        shown = [set(re.findall(r"\w+", span)) for span in spans if re.match(rf"(\w+\.)*{name}\b", span)]
        takes_arguments = callable(thing) and thing not in (bs.Posterior, bs.InputError)
        parameters = inspect.signature(thing).parameters.values() if takes_arguments else ()
        wanted = {p.name for p in parameters if p.name != "self" and p.kind is not p.VAR_KEYWORD}
        if not any(wanted <= words for words in shown):
            missing.add(f"{name}({', '.join(sorted(wanted))})")
    assert missing == set()


def test_the_reference_states_the_limits():
    limits = [f"| {value:,} |" for name, value in vars(errors).items() if name.startswith("MAX_")]
    assert limits and [limit for limit in limits if limit not in read(DOCS / "api.md")] == []


def test_every_check_is_described():
    source = "".join(read(file) for file in (ROOT / "bayesshift").rglob("*.py"))
    described = re.findall(r"^\| `(\w+)` \|", read(DOCS / "checks.md"), re.MULTILINE)
    assert set(described) == set(re.findall(r'\bCheck\(\s*"(\w+)"', source))

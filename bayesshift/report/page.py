"""What a page is made of, and its HTML. Every string here is text: the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Value:
    """A figure, with its interval or a remark in smaller type."""

    text: str
    note: str = ""


@dataclass(frozen=True)
class Strip:
    """A point and its interval on a line from 0 to 1."""

    point: float
    lower: float
    upper: float
    muted: bool = False


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows. `folded` hides it behind those words until it is opened."""

    columns: Sequence[str | Value]
    rows: list[list[str | Value | Strip]]
    note: str = ""
    folded: str = ""


@dataclass(frozen=True)
class Picture:
    address: str  # a data: address, so that the page stays one file
    title: str
    caption: str


@dataclass(frozen=True)
class Gallery:
    pictures: list[Picture]


@dataclass(frozen=True)
class Finding:
    passed: bool | None
    title: str
    message: str


@dataclass(frozen=True)
class Findings:
    items: list[Finding]


@dataclass(frozen=True)
class Facts:
    items: dict[str, str]


type Block = str | Value | Grid | Gallery | Findings | Facts


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Verdict:
    """Whether to trust the answer; `passed` is None if something that matters could not be tested."""

    passed: bool | None
    headline: str
    reasons: list[str]


def render(template: str, **content: Any) -> str:
    """The HTML of "report" or "notebook"."""
    return _environment().get_template(f"{template}.html").render(content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bayesshift.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment

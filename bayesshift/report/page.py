"""What a page is made of, and its HTML. Every string here is text: the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayesshift.checks.check import Check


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


type Cell = str | Value | Strip


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows. `folded` hides it behind those words until it is opened."""

    columns: Sequence[str | Value]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    folded: str = ""


@dataclass(frozen=True)
class Picture:
    address: str  # a data: address, so that the page stays one file
    title: str
    caption: str


type Block = str | Value | Grid | list[Picture] | dict[str, str] | list[Check]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


def render(template: str, **content: Any) -> str:
    """The HTML of "report" or "notebook"."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # which the terminal does not need

    environment = Environment(
        loader=PackageLoader("bayesshift.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block[0] if isinstance(block, list) else block).__name__
    return environment.get_template(f"{template}.html").render(content)

"""Numbers and names as a reader wants them: few digits, and never a false 0 or 100%."""

import math
import unicodedata
from typing import Any


def percent(share: float) -> str:
    """A proportion, to a tenth of a point, or to two digits of its distance from the nearer end.

    >>> [percent(share) for share in (0, 0.00042, 0.1234, 0.99971)]
    ['0%', '0.042%', '12.3%', '99.971%']
    """
    if math.isnan(share):
        return "–"
    gap = 100 * min(share, 1 - share)
    if gap < 1e-7:
        return f"{abs(share):.0%}"
    return f"{share:.{max(1, 1 - math.floor(math.log10(gap)))}%}"


def points(gap: float, *, rough: bool = True) -> str:
    """The size of a difference between two proportions; unless `rough`, to the digits of `percent`."""
    if not rough:
        return percent(gap).replace("%", " points")
    return "under 0.1 points" if gap < 0.001 else f"{100 * gap:.{int(gap < 0.1)}f} points"


def signed(gap: float) -> str:
    """A difference between two proportions, as a number of points."""
    return ("+" if gap > 0 else "−" if gap < 0 else "") + percent(abs(gap)).removesuffix("%")


def level(share: float) -> str:
    """A proportion that somebody chose, such as an interval's level, with no trailing zero."""
    return f"{100 * share:.4g}%"


def interval_name(ci_prob: float) -> str:
    return f"{level(ci_prob)} interval"


def amounts(*values: float, currency: str = "") -> list[str]:
    """Costs to the same decimal place, that of the largest one's third digit, with no exponent.

    A currency's sign, such as €, goes first, and a code such as CHF last.

    >>> amounts(1.6912, -0.0728, 3.371), amounts(1234567, 106)
    (['1.69', '−0.07', '3.37'], ['1,230,000', '0'])
    """
    largest = max(map(abs, values))
    places = 2 - math.floor(math.log10(largest)) if largest > 1e-12 else 0
    texts = [f"{round(value, places):z,.{max(places, 0)}f}".replace("-", "−") for value in values]
    if not currency or currency.isalpha():
        return [f"{text} {currency}".rstrip() for text in texts]
    return ["−\u2060" * text.startswith("−") + currency + text.lstrip("−") for text in texts]


def chance(p: float) -> str:
    """A probability from a few thousand draws, which cannot show certainty."""
    return "over 99%" if p > 0.99 else "under 1%" if p < 0.01 else f"{p:.0%}"


def span(lower: float, upper: float) -> str:
    return "" if math.isnan(lower) else f"{percent(lower)} to {percent(upper)}"


def count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if round(n) == 1 else 's'}"


def plain(name: Any, most: int = 80) -> str:
    """A user's name for something, on one line, without control characters and cut in the middle if long."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(name))
    text = " ".join(text.split()).removesuffix(" 00:00:00")
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def quoted(name: Any, most: int = 80) -> str:
    return f"“{plain(name, most)}”"


def printable(text: object) -> str:
    r"""Text on one line, with whatever could steer a terminal written out.

    Examples
    --------
    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return "".join(ascii(c)[1:-1] if _steers(c) else c for c in str(text))


def _steers(character: str) -> bool:
    turns = unicodedata.bidirectional(character) in ("LRE", "RLE", "LRO", "RLO", "LRI", "RLI", "FSI")
    return turns or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")

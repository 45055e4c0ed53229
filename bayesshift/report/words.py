"""Numbers and names as a reader wants them: few digits, and never a false 0 or 100%."""

import math
import unicodedata
from collections.abc import Callable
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


def points(gap: float) -> str:
    """A difference between two proportions."""
    return percent(gap).replace("%", " points")


def level(share: float) -> str:
    """A proportion that somebody chose, such as an interval's level, with no trailing zero."""
    return f"{100 * share:.4g}%"


def amount(value: float) -> str:
    """Three significant digits, with no exponent.

    >>> [amount(value) for value in (0.012345, -3.14159, 1234567)]
    ['0.0123', '−3.14', '1,230,000']
    """
    if abs(value) < 1e-12:
        return "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}".replace("-", "−")


def chance(p: float) -> str:
    """A probability from a few thousand draws, which cannot show certainty."""
    return "over 99%" if p > 0.99 else "under 1%" if p < 0.01 else f"{p:.0%}"


def span(lower: float, upper: float, form: Callable[[float], str] = percent) -> str:
    return "" if math.isnan(lower) else f"{form(lower)} to {form(upper)}"


def count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if round(n) == 1 else 's'}"


def plain(name: Any, most: int = 80) -> str:
    """A user's name for something, on one line, without control characters and cut in the middle if long."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(name))
    text = " ".join(text.split()).removesuffix(" 00:00:00")
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def quoted(name: Any, most: int = 80) -> str:
    return f"“{plain(name, most)}”"

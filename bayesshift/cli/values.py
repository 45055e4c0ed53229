"""How an option's text becomes a value. Each function serves argparse as a `type`."""

import math
import re
from argparse import ArgumentTypeError

FORECASTS = ("source_labels", "target_rows", "audits")


def names(text: str) -> list[str]:
    """Split "a,b" at its commas. A comma before a space belongs to a name, as in "Price, net"."""
    parts = list(dict.fromkeys(re.split(",(?! )", text)))
    if not all(part.strip() for part in parts):
        raise ArgumentTypeError(f"{text!r} has an empty name; write NAME or NAME,NAME")
    return parts


def crossed(text: str) -> str | tuple[str, ...]:
    """One column, or several."""
    return (*found,) if len(found := names(text)) > 1 else found[0]


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"{text!r} is not a number; write one such as 0.5")
    return value


def whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more; write digits only")
    return int(text)


def probability(text: str) -> float:
    if not 0 < (value := number(text)) < 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1; write a share such as 0.95")
    return value


def cost(text: str) -> float | str:
    """A number, or else a column's name."""
    try:
        return float(text)
    except ValueError:
        return text


def pairs(text: str) -> dict[str, str]:
    """Read "a=1,b=2". The last equals sign splits, since a class may be called "<=50K"."""
    found: dict[str, str] = {}
    for part in re.split(r"(?<=\d)\s*,\s*(?=.*=)", text):
        name, _, value = part.rpartition("=")
        if not name or name in found:
            raise ArgumentTypeError(
                f"cannot read {text!r}; write NAME=NUMBER,NAME=NUMBER with each name once"
            )
        found[name] = value
    return found


def by_name(text: str) -> dict[str, float]:
    return {name: number(value) for name, value in pairs(text).items()}


def by_class(text: str) -> list[float] | dict[str, float]:
    """Numbers in class order or by class name. One number alone could be meant in several ways."""
    if "," not in text:
        raise ArgumentTypeError(
            f"{text!r} is one number; give one for each class, as CLASS=NUMBER,CLASS=NUMBER"
        )
    return by_name(text) if "=" in text else [number(part) for part in text.split(",")]


def capacity(text: str) -> int | dict[str, int]:
    action, named, rows = text.rpartition("=")
    return {action: whole(rows)} if named else whole(rows)


def forecast(text: str) -> dict[str, int]:
    more = {name.replace("-", "_"): whole(value) for name, value in pairs(text).items()}
    if not (more.keys() <= set(FORECASTS) and any(more.values())):
        raise ArgumentTypeError(
            f"cannot read {text!r}; give a count above 0 for any of {', '.join(FORECASTS)}"
        )
    return more


def cluster(text: str) -> str | bool:
    return text.lower() != "none" and text

"""The library's sentences and the user's names, made fit for a terminal."""

import re
import unicodedata
from collections.abc import Iterable

_ARGUMENTS = (
    "audit by capacity ci_kind ci_prob costs draws drift exclude features groups label labels method model "
    "ordered population positive prevalence prior result score seed sensitivity specificity threshold "
    "trained_prevalence weights audits confirm encoding keep time sampler currency positive_name"
)
# Python's spelling of a remedy, and the command line's.
_PHRASES = {
    "give a list in that order or a dict": "give them in that order or as CLASS=NUMBER, joined by commas",
    "The prior target_prevalence=": "prior=",
    "target_prevalence=": "prior=",
    "adapt(prevalence=...)": "--prevalence",
    "bs.estimate(table, label=...)": "`bayesshift estimate` with no TARGET",
    "Costs.binary needs": "--false-positive needs",
    "In Costs.binary": "In the costs ",
    "Costs(matrix)": "--costs FILE",
    "as X=": "as TARGET",
    ", or two dicts of them by region": "",
    ", or a scipy.stats beta on 0 to 1": "",
}


def as_flags(message: str, typed: Iterable[str] = ()) -> str:
    """Name options as the command line spells them, leaving alone what is quoted or was `typed`.

    Examples
    --------
    >>> as_flags("ci_prob=2 is too large for 'by=x'; give positive= or capacity={'call': 5}.")
    "--ci-prob 2 is too large for 'by=x'; give --positive or --capacity call=5."
    """
    for python, flags in _PHRASES.items():
        message = message.replace(python, flags)
    kept = [*(re.escape(word) for word in typed if "=" in word[1:-1]), r"(?<!\w)'[^']*'(?!\w)", "“[^”]*”"]
    name = rf"(?<![\w/\\-])(?P<name>{_ARGUMENTS.replace(' ', '|')})="
    value = r"(?:[{[](?P<items>[^]}]*)[]}]|(?P<plain>)(?=[-'\w]))?"

    def respell(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        flag = f"--{match['name'].replace('_', '-')}"
        if match["items"] is not None:
            return f"{flag} {match['items'].replace(': ', '=').replace(', ', ',').replace("'", '')}"
        return flag if match["plain"] is None else f"{flag} "

    return re.sub("|".join([*kept, name + value]), respell, message)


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

"""The library's sentences and the user's names, made fit for a terminal."""

import re
import unicodedata
from collections.abc import Iterable

_ARGUMENTS = (
    "audit by capacity ci_kind ci_prob costs draws drift exclude features groups label labels method model "
    "ordered population positive prevalence prior result score seed sensitivity specificity threshold "
    "trained_prevalence weights audits"
)
# Python's spelling of a remedy, and the command line's.
_PHRASES = {
    "give a list in that order or a dict": "list them in that order with commas, or as CLASS=NUMBER,...",
    "The prior target_prevalence=": "--prior ",
    "target_prevalence=": "--prior ",
    "adapt(prevalence=...)": "--prevalence",
    "A belief belongs in bs.Prior": "A belief belongs in --prior",
    "Costs.binary needs": "--false-positive needs",
    "Costs(matrix)": "--costs FILE",
    "adapt with by= first": "give --by when you estimate it",
    "as X=": "as TARGET",
    "use ScoreModel": "use --score",
}


def as_flags(message: str, typed: Iterable[str] = ()) -> str:
    """Name options as the command line spells them, leaving alone what is quoted or was `typed`.

    Examples
    --------
    >>> as_flags("ci_prob=2 is too large for 'by=x'; give positive=.")
    "--ci-prob 2 is too large for 'by=x'; give --positive."
    """
    kept = [*(re.escape(word) for word in typed if "=" in word[1:-1]), r"(?<!\w)'[^']*'(?!\w)", "“[^”]*”"]
    argument = rf"(?<![\w/\\-])(?P<name>{_ARGUMENTS.replace(' ', '|')})=(?P<value>(?![\s,;:)]|\.(?!\d)|$))?"

    def respell(match: re.Match[str]) -> str:
        if match["name"] is None:
            return _PHRASES.get(match[0], match[0])
        return f"--{match['name'].replace('_', '-')}{'' if match['value'] is None else ' '}"

    return re.sub("|".join([*kept, *map(re.escape, _PHRASES), argument]), respell, message)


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

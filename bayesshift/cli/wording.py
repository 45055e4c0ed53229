"""The library's messages in the command line's terms.

A message names an option as a word that starts `name=`, and each option is the flag of the same name.
"""

from collections.abc import Iterable, Iterator

from bayesshift.cli.flags import FLAGS

SPELLINGS = {name: f"--{name.replace('_', '-')}" for name in FLAGS if name.islower()} | {
    "X": "TARGET",
    "n": "--rows",
    "target_prevalence": "--prior",
}
# The remedies that exist only in Python, and the command line's.
REMEDIES = {
    "give a list in that order or a dict": "give them in that order or as CLASS=NUMBER, joined by commas",
    "The prior target_prevalence=": "prior=",
    "adapt(prevalence=...)": "--prevalence",
    "bs.estimate(table, label=...)": "`bayesshift estimate` with no TARGET",
    "cluster=False": "--cluster none",
    ", or its counts to bs.from_audit": "",
    "Costs.binary needs": "--false-positive needs",
    "In Costs.binary": "In the costs ",
    "Costs(matrix)": "--costs FILE",
    ", or two dicts of them by region": "",
    ", or a PyMC distribution on 0 to 1": "",
}
_STOPS = ".,;:?)"


def as_flags(message: str, typed: Iterable[str] = ()) -> str:
    """Name options as the command line spells them, leaving alone what is quoted or was `typed`.

    Examples
    --------
    >>> as_flags("ci_prob=2 is too large for 'a by=x'; give positive= or capacity={'call': 5}.")
    "--ci-prob 2 is too large for 'a by=x'; give --positive or --capacity call=5."
    """
    for python, remedy in REMEDIES.items():
        message = message.replace(python, remedy)
    own = {part for word in typed for part in word.split() if not part.endswith("=")}
    return " ".join(word if word.rstrip(_STOPS) in own else _spelt(word) for word in _words(message))


def _words(message: str) -> Iterator[str]:
    """Split at spaces, except within quotes and within an option's list or dict."""
    words = iter(message.split(" "))
    for word in words:
        opening = word.lstrip("([")[:1]
        end = {"'": "'", "“": "”"}.get(opening) or {"[": "]", "{": "}"}.get(word.partition("=")[2][:1])
        while end and end not in word.lstrip("([")[1:] and (more := next(words, None)) is not None:
            word += f" {more}"
        yield word


def _spelt(word: str) -> str:
    before, equals, value = word.partition("=")
    if not equals or (name := before.lstrip("(")) not in SPELLINGS:
        return word
    if value.startswith(("[", "{")):
        value = value.replace(": ", "=").replace(", ", ",").translate(str.maketrans("", "", "[]{}'"))
    return before.removesuffix(name) + SPELLINGS[name] + " " * bool(value.strip(_STOPS)) + value

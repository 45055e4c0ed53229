"""The commands, and which arguments each takes."""

import difflib
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from typing import Any, NoReturn

from bayesshift import __version__
from bayesshift.cli.flags import FLAGS, OUTCOMES
from bayesshift.errors import InputError

# Each is passed on to the library under the same name.
SOURCE = "label score result model features positive groups time weights cluster confirm trained_prevalence"
SAMPLING = "drift ordered draws seed"
TARGET = f"labels audit chance prevalence method sampler by {SAMPLING}"

_COSTS = f"{' '.join(OUTCOMES)} costs"
_DECISIONS = f"{_COSTS} capacity threshold"
_ANSWER = "json ci_prob ci_kind report positive_name currency chart difference mean_grade forecast"
_EXITS = "strict alert_above alert_chance"

# Each command's purpose, its usage, and its arguments by heading.
COMMANDS = {
    "demo": ("Try it on bundled tables of customers and of hotel bookings.", "", {"": "report"}),
    "estimate": (
        "Estimate the target's prevalence from labelled source rows.",
        "SOURCE [TARGET] --label COL",
        {
            "": "SOURCE TARGET encoding",
            "the source": f"{SOURCE} exclude",
            "the target": f"{TARGET} sheet population prior",
            "decisions": _DECISIONS,
            "the answer": f"{_ANSWER} output id save keep {_EXITS}",
        },
    ),
    "pick": (
        "Write the rows that are best to label next to a sheet, which --sheet takes back.",
        "SOURCE [TARGET] --label COL (--rows N | --width SHARE) --output SHEET.csv",
        {
            "": "SOURCE TARGET rows width goal output encoding",
            "the source": f"{SOURCE} exclude",
            "the target": "labels chance sheet by population drift seed",
        },
    ),
    "fit": (
        "Learn from the source once, and save the model.",
        "SOURCE --label COL --save MODEL.nc",
        {"": "SOURCE save keep encoding", "the source": f"{SOURCE} exclude prior"},
    ),
    "backtest": (
        "Estimate each past period or group without its labels, beside the truth.",
        "SOURCE --label COL (--time COL | --groups COL)",
        {
            "": "SOURCE encoding",
            "the source": f"{SOURCE} exclude prior drift draws seed",
            "decisions": _COSTS,
            "the answer": "json ci_prob",
        },
    ),
    "adapt": (
        "Adapt a saved model to new rows.",
        "MODEL.nc [TARGET]",
        {
            "": "SAVED TARGET encoding",
            "the target": f"weights time cluster confirm positive {TARGET} sheet population prior",
            "decisions": _DECISIONS,
            "the answer": f"{_ANSWER} output id save {_EXITS}",
        },
    ),
    "report": (
        "Show a saved posterior again, with any costs.",
        "POSTERIOR.nc [TARGET]",
        {
            "": "SAVED TARGET positive encoding",
            "decisions": _DECISIONS,
            "the answer": f"{_ANSWER} output id {_EXITS}",
        },
    ),
    "counts": (
        "Find the true prevalence behind an imperfect test's counts.",
        "(POSITIVES TOTAL | FILE --by COL) --sensitivity RATE --specificity RATE",
        {
            "": "COUNTS encoding",
            "the test": "sensitivity specificity study_sd",
            "the sample": f"pool_size audits positives total by {SAMPLING} population prior",
            "decisions": f"{_COSTS} capacity",
            "the answer": f"{_ANSWER} save {_EXITS}",
        },
    ),
    "latent": (
        "Find the prevalence from several tests or judges, with no gold standard.",
        "FILE",
        {
            "": "TARGET encoding",
            "the tests": "tests sensitivity specificity independent positive",
            "the sample": "count labels by population prior draws seed sampler",
            "decisions": f"{_COSTS} capacity",
            "the answer": f"{_ANSWER.removesuffix(' forecast')} output id save {_EXITS}",
        },
    ),
}
# Where an argument means something else in one command.
_OWN: dict[tuple[str, str], dict[str, Any]] = {
    ("demo", "report"): {"help": "where the report goes (bayesshift-demo.html)"},
    ("estimate", "TARGET"): {"help": "new rows (default: those of SOURCE with a blank label)"},
    ("pick", "SOURCE"): {"help": "labelled rows; or with no TARGET, the rows themselves, labelled or not"},
    ("pick", "output"): {"help": "where the sheet goes", "metavar": "SHEET.csv", "required": True},
    ("fit", "save"): {"help": "where the model goes", "metavar": "MODEL.nc", "required": True},
    ("adapt", "weights"): {"help": "survey weights"},
    ("adapt", "time"): {"help": "the rows' periods, if not in the column that `fit` used"},
    ("adapt", "positive"): {"help": "the class to act on, if not named before"},
    ("report", "positive"): {"help": "the class to act on, if not named before"},
    ("report", "SAVED"): {"help": "written by --save", "metavar": "POSTERIOR.nc"},
    ("report", "TARGET"): {"help": "rows, for --output or costs in a column"},
    ("counts", "drift"): {"help": "how far the test's error rates may have moved"},
    ("counts", "population"): {"help": f"{FLAGS['population']['help']}, or a column of FILE"},
    ("latent", "TARGET"): {"help": "a column of results for each test", "metavar": "FILE", "nargs": None},
    **{
        ("latent", name): {
            "help": "one test's: 103/122, 0.9, 0.6..1 or 'beta(4,13)'; may be repeated",
            "metavar": "COL=RATE",
            "required": False,
            "action": "append",
        }
        for name in ("sensitivity", "specificity")
    },
    **{("counts", outcome): {"metavar": "COST"} for outcome in OUTCOMES},
}
_EXAMPLES = """examples:
  bayesshift demo
  bayesshift estimate source.csv target.csv --label churned --report report.html
  bayesshift estimate weeks/ --label fraud --score p --time week --alert-above 0.05 --chart weeks.png
  bayesshift counts 50 3330 --sensitivity 103/122 --specificity 399/401

exit codes: 0 done, 1 the machine failed, 2 a mistake in the input, 3 a check failed under --strict,
4 the prevalence is likely above --alert-above"""


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument ')}. See `{self.prog} --help`.")


def parse(words: list[str]) -> Namespace:
    """The options of every command; those that this command lacks are None."""
    top, commands = build()
    if not words:
        top.print_help()
        top.exit()
    if words[0] in ("-h", "--help", "--version"):
        top.parse_args(words[:1])
    if words[0] not in commands:
        top.error(f"start with one of the commands {', '.join(commands)}")
    parser = commands[words[0]]
    # Unlike parse_args, this finds an optional TARGET that follows an option.
    args, strays = parser.parse_known_intermixed_args(words[1:])
    if strays and strays[0].startswith("--"):
        flag = strays[0].partition("=")[0]
        homes = [name for name, other in commands.items() if flag in other._option_string_actions]
        near = difflib.get_close_matches(flag, parser._option_string_actions, n=1)
        hint = (
            f"; it belongs to {', '.join(homes)}" if homes else f"; the nearest is {near[0]}" if near else ""
        )
        parser.error(f"{words[0]} has no option {flag}{hint}")
    if strays:
        parser.error(f"{strays[0]!r} is one word too many; join several columns with commas and no spaces")
    return Namespace(**dict.fromkeys(map(str.lower, FLAGS)) | vars(args), command=words[0])


def build() -> tuple[Parser, dict[str, Parser]]:
    top = Parser(
        prog="bayesshift",
        description="How common is each class in new, unlabelled rows, and what should be done about each?",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"bayesshift {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for command, (purpose, usage, groups) in COMMANDS.items():
        parser = commands.add_parser(
            command,
            help=purpose,
            description=purpose,
            usage=f"%(prog)s {usage} [options]",
            allow_abbrev=False,
        )
        for heading, names in groups.items():
            group = parser.add_argument_group(heading) if heading else parser
            for name in names.split():
                spelt = name.lower() if name.isupper() else f"--{name.replace('_', '-')}"
                group.add_argument(spelt, **FLAGS[name] | _OWN.get((command, name), {}))
    return top, commands.choices

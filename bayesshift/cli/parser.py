"""The commands and their options."""

import difflib
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from typing import Any, NoReturn

from bayesshift import __version__
from bayesshift.cli import values
from bayesshift.errors import InputError

MODELS = ("gaussian", "gaussian_per_class", "trees", "score", "beta", "confusion")
OUTCOMES = {
    "false_positive": "acting on a row that is not positive",
    "false_negative": "missing a positive row",
    "true_positive": "acting on a positive row (default 0)",
    "true_negative": "leaving a negative row alone (default 0)",
}
_COLUMNS: dict[str, Any] = {"type": values.names, "action": "extend", "metavar": "COL,..."}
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
    if words[0] not in commands:
        top.parse_args(words[:1] if words[0] in ("-h", "--help", "--version") else _no_command(top, commands))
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
    absent = {action.dest: None for other in commands.values() for action in other._actions}
    return Namespace(**absent | vars(args), command=words[0])


def _no_command(top: Parser, commands: dict[str, Parser]) -> NoReturn:
    top.error(f"start with one of the commands {', '.join(commands)}")


def build() -> tuple[Parser, dict[str, Parser]]:
    top = Parser(
        prog="bayesshift",
        description="How common is each class in new, unlabelled rows, and what should be done about each?",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"bayesshift {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, purpose: str, usage: str) -> Parser:
        return commands.add_parser(
            name, help=purpose, description=purpose, usage=f"%(prog)s {usage} [options]", allow_abbrev=False
        )

    demo = command("demo", "Try it on a bundled table of telecom customers.", "")
    demo.add_argument("--report", metavar="FILE.html", help="where the report goes (bayesshift-demo.html)")

    estimate = command(
        "estimate",
        "Estimate the target's prevalence from labelled source rows.",
        "SOURCE [TARGET] --label COL",
    )
    estimate.add_argument(
        "source", metavar="SOURCE", help="labelled rows: CSV, TSV, Parquet, xlsx, JSON Lines or a folder"
    )
    estimate.add_argument(
        "target", nargs="?", metavar="TARGET", help="new rows (default: those of SOURCE with a blank label)"
    )
    _source(estimate)
    _target(estimate, weights=False)
    _answer(estimate, rows=True)
    _keep(estimate)

    fit = command(
        "fit", "Learn from the source once, and save the model.", "SOURCE --label COL --save MODEL.nc"
    )
    fit.add_argument("source", metavar="SOURCE", help="labelled rows")
    fit.add_argument("--save", required=True, metavar="MODEL.nc", help="where the model goes")
    _keep(fit)
    _prior(_source(fit))

    backtest = command(
        "backtest",
        "Estimate each past period or group without its labels, beside the truth.",
        "SOURCE --label COL (--time COL | --groups COL)",
    )
    backtest.add_argument("source", metavar="SOURCE", help="labelled rows")
    _prior(group := _source(backtest))
    group.add_argument(
        "--drift", type=values.number, metavar="SD", help="0 for a pure prior shift (default: learnt)"
    )
    _draws(group)
    _costs(backtest, "COST|COL")
    _format(backtest.add_argument_group("the answer").add_argument)

    adapt = command("adapt", "Adapt a saved model to new rows.", "MODEL.nc [TARGET]")
    adapt.add_argument("saved", metavar="MODEL.nc", help="written by `bayesshift fit`")
    adapt.add_argument("target", nargs="?", metavar="TARGET", help="new rows")
    _target(adapt, weights=True)
    _answer(adapt, rows=True)

    report = command("report", "Show a saved posterior again, with any costs.", "POSTERIOR.nc [TARGET]")
    report.add_argument("saved", metavar="POSTERIOR.nc", help="written by --save")
    report.add_argument("target", nargs="?", metavar="TARGET", help="rows, for --output or costs in a column")
    report.add_argument("--positive", metavar="CLASS", help="the class to act on, if not named before")
    _answer(report, rows=True, save=False)

    counts = command(
        "counts",
        "Find the true prevalence behind an imperfect test's counts.",
        "(POSITIVES TOTAL | FILE --by COL) --sensitivity RATE --specificity RATE",
    )
    _counts(counts)
    _answer(counts, rows=False)
    for parser in (estimate, fit, backtest, adapt, report, counts):
        parser.add_argument("--encoding", metavar="NAME", help="of the text files, such as cp1250 or gbk")
    return top, commands.choices


def _source(parser: Parser) -> Any:
    group = parser.add_argument_group("the source")
    add = group.add_argument
    add("--label", required=True, metavar="COL", help="the column of true classes")
    add("--score", **_COLUMNS, help="a classifier's held-out score: one column, or one a class")
    add("--result", **_COLUMNS, help="hard results of a test, judge or classifier")
    add("--model", choices=MODELS, metavar="NAME", help=f"{', '.join(MODELS)} (default: chosen for you)")
    add("--features", **_COLUMNS, help="columns to learn from; with --score or --result, to watch for drift")
    add("--exclude", **_COLUMNS, help="columns never to learn from")
    add("--positive", metavar="CLASS", help="the class that one score speaks for and that costs act on")
    add("--groups", metavar="COL", help="the source rows' sites, from which the kind of shift is learnt")
    add("--time", metavar="COL", help="the rows' periods, to the same end; each of the target's is reported")
    add("--weights", metavar="COL", help="survey weights, in either table or both")
    _confirm(group)
    add(
        "--trained-prevalence",
        type=values.by_class,
        metavar="CLASS=SHARE,...",
        help="the class shares that a rebalanced classifier was trained on",
    )
    return group


def _confirm(group: Any) -> None:
    help = "columns or labels that are sound, though they look leaky, in-sample or mistyped"
    group.add_argument("--confirm", **_COLUMNS | {"metavar": "NAME,..."}, help=help)


def _keep(group: Any) -> None:
    group.add_argument("--keep", **_COLUMNS, help="columns of the source to store with --save, as costs")


def _prior(group: Any) -> None:
    group.add_argument(
        "--prior",
        type=values.by_class,
        metavar="CLASS=ROWS,...",
        help="a belief about the target's prevalence, as rows already seen: 0=18,1=2",
    )


def _target(parser: Parser, *, weights: bool) -> None:
    group = parser.add_argument_group("the target")
    add = group.add_argument
    if weights:
        add("--weights", metavar="COL", help="survey weights")
        add("--time", metavar="COL", help="the rows' periods, if not in the column that `fit` used")
        _confirm(group)
        add("--positive", metavar="CLASS", help="the class to act on, if not named before")
    add("--labels", metavar="COL", help="audited rows' classes, blank elsewhere")
    add("--audit", choices=("random", "score", "class"), help="how the audited rows were picked")
    add(
        "--prevalence",
        type=values.by_class,
        metavar="CLASS=SHARE,...",
        help="a known prevalence: 0=0.9,1=0.1",
    )
    add("--method", choices=("moments", "joint", "em"), help="default: moments")
    add(
        "--drift",
        type=values.number,
        metavar="SD",
        help="how far classes may have moved; 0 for a pure prior shift (default: learnt)",
    )
    add("--sampler", choices=("nuts",), help="compile the model and run NUTS, in place of the quick route")
    _sampling(group)


def _sampling(group: Any, more: str = "") -> None:
    add = group.add_argument
    _prior(group)
    add("--by", metavar="COL", help="give a prevalence for each stratum that this column names")
    add(
        "--ordered",
        nargs="?",
        const=True,
        type=values.names,
        metavar="FIRST,...",
        help="the strata are periods, to be smoothed: in their natural order, or the one listed",
    )
    add(
        "--population",
        metavar="SIZES",
        help=f"the strata's sizes: NAME=SIZE,... or a file of two columns{more}",
    )
    _draws(group)


def _draws(group: Any) -> None:
    add = group.add_argument
    add("--draws", type=values.whole, metavar="N", help="posterior draws (default 4000)")
    add("--seed", type=values.whole, metavar="N", help="default 0")


def _counts(parser: Parser) -> None:
    parser.add_argument(
        "counts",
        nargs="+",
        metavar="POSITIVES TOTAL | FILE",
        help="how many tested positive, of how many; or a table of them, with a row for each stratum",
    )
    group = parser.add_argument_group("the test and the sample")
    add = group.add_argument
    forms = "counts (103/122), a fixed share (0.9) or a range (0.6..1)"
    add("--sensitivity", required=True, metavar="RATE", help=f"among true positives: {forms}")
    add("--specificity", required=True, metavar="RATE", help="among true negatives, in the same forms")
    add(
        "--audits",
        metavar="K/N",
        help="of N further random cases whose truth is known, K were positive; with FILE, two columns",
    )
    add("--positives", metavar="COL", help="FILE's column of positive results (default: positives)")
    add("--total", metavar="COL", help="FILE's column of cases tested (default: total)")
    add("--drift", type=values.number, metavar="SD", help="how far the test's error rates may have moved")
    _sampling(group, ", or a column of FILE")


def _costs(parser: Parser, metavar: str) -> Any:
    add = parser.add_argument_group("decisions").add_argument
    for outcome, event in OUTCOMES.items():
        add(f"--{outcome.replace('_', '-')}", type=values.cost, metavar=metavar, help=f"the cost of {event}")
    add("--costs", metavar="FILE", help="a table with the true classes first, then a column for each action")
    return add


def _format(add: Any) -> None:
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    add("--ci-prob", type=values.probability, default=0.95, metavar="P", help="default 0.95")


def _answer(parser: Parser, *, rows: bool, save: bool = True) -> None:
    add = _costs(parser, "COST|COL" if rows else "COST")
    add("--capacity", type=values.capacity, metavar="[ACTION=]N", help="act on at most N rows")
    if rows:
        add(
            "--threshold",
            type=values.number,
            metavar="SCORE",
            help="also judge your own rule: act from here up",
        )

    add = parser.add_argument_group("the answer").add_argument
    _format(add)
    add("--report", metavar="FILE.html", help="write the decision report")
    add("--positive-name", metavar="WORDS", help="what the report calls the positive class")
    add("--currency", metavar="SIGN", help="of the report's costs, such as € or CHF")
    add(
        "--chart",
        metavar="FILE.png",
        help="draw the prevalence, by period or stratum if any; also .svg, .pdf",
    )
    if rows:
        add("--output", metavar="FILE", help="write each row's probabilities, intervals and action")
        add("--id", **_COLUMNS, help="columns to copy to --output; never learnt from")
    if save:
        add("--save", metavar="FILE.nc", help="write the posterior, for `bayesshift report` or ArviZ")
    add("--difference", nargs=2, action="append", metavar=("A", "B"), help="stratum A's prevalence less B's")
    add(
        "--forecast",
        type=values.forecast,
        metavar="KIND=N,...",
        help=f"the intervals' widths after N more of {', '.join(values.FORECASTS)}",
    )
    add("--ci-kind", choices=("eti", "hdi"), default="eti", help="equal tails (default) or the shortest")
    add("--strict", action="store_true", help="exit with code 3 if a check fails")
    add(
        "--alert-above",
        type=values.probability,
        metavar="SHARE",
        help="exit with code 4 if the prevalence, or the latest period's, is likely above this",
    )
    add("--alert-chance", type=values.probability, metavar="P", help="how likely (default 0.5)")

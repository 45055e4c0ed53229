"""Every argument of the command line, once, as argparse takes it. Names in capitals are positional."""

from collections.abc import Callable
from typing import Any

from bayesshift.cli.values import (
    FORECASTS,
    by_class,
    capacity,
    cluster,
    cost,
    crossed,
    forecast,
    names,
    number,
    probability,
    whole,
)

MODELS = ("gaussian", "gaussian_per_class", "trees", "score", "beta", "confusion")
OUTCOMES = {
    "false_positive": "acting on a row that is not positive",
    "false_negative": "missing a positive row",
    "true_positive": "acting on a positive row (default 0)",
    "true_negative": "leaving a negative row alone (default 0)",
}
_RATE = "counts (103/122), several studies' (78/85,27/37), a share (0.9), a range (0.6..1) or a column"


def _flag(metavar: Any, help: str, type: Callable[[str], Any] = str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type, **more}


def _columns(help: str, metavar: str = "COL,...") -> dict[str, Any]:
    return _flag(metavar, help, names, action="extend")


FLAGS: dict[str, dict[str, Any]] = {
    "SOURCE": _flag("SOURCE", "labelled rows: CSV, TSV, Parquet, xlsx, JSON Lines or a folder"),
    "TARGET": _flag("TARGET", "new rows", nargs="?"),
    "SAVED": _flag("MODEL.nc", "written by `bayesshift fit`"),
    "COUNTS": _flag(
        "POSITIVES TOTAL | FILE",
        "how many tested positive, of how many; or a table of them, with a row for each stratum",
        nargs="+",
    ),
    "encoding": _flag("NAME", "of the text files, such as cp1250 or gbk"),
    # The source
    "label": _flag("COL", "the column of true classes", required=True),
    "score": _columns("a classifier's held-out score: one column, or one a class"),
    "result": _columns("hard results of a test, judge or classifier"),
    "model": _flag("NAME", f"{', '.join(MODELS)} (default: chosen for you)", choices=MODELS),
    "features": _columns("columns to learn from; with --score or --result, to watch for drift"),
    "exclude": _columns("columns never to learn from"),
    "positive": _flag("CLASS", "the class that one score speaks for and that costs act on"),
    "groups": _flag("COL", "the source rows' sites, from which the kind of shift is learnt"),
    "time": _flag("COL", "the rows' periods, to the same end; each of the target's is reported"),
    "weights": _flag("COL", "survey weights, in either table or both"),
    "cluster": _flag(
        "COL|none", "each row's prompt, patient or village (default: any ID that repeats)", cluster
    ),
    "confirm": _columns(
        "columns or labels that are sound, though they look leaky, in-sample or mistyped", "NAME,..."
    ),
    "trained_prevalence": _flag(
        "CLASS=SHARE,...", "the class shares that a rebalanced classifier was trained on", by_class
    ),
    "keep": _columns("columns of the source to store with --save, as costs"),
    # The target
    "labels": _flag("COL", "audited rows' classes, blank elsewhere"),
    "audit": _flag(None, "how the audited rows were picked", choices=("random", "score", "class")),
    "chance": _flag("COL", "each audited row's chance of being picked"),
    "sheet": _flag(
        "FILE", "a sheet from `bayesshift pick`, filled in; give it once for each round", action="append"
    ),
    "prevalence": _flag("CLASS=SHARE,...", "a known prevalence: 0=0.9,1=0.1", by_class),
    "method": _flag(None, "default: moments", choices=("moments", "joint", "em")),
    "drift": _flag(
        "SD", "how far classes may have moved; 0 for a pure prior shift (default: learnt)", number
    ),
    "sampler": _flag(None, "compile the model and run NUTS, in place of the quick route", choices=("nuts",)),
    "prior": _flag(
        "CLASS=ROWS,...", "a belief about the target's prevalence, as rows already seen: 0=18,1=2", by_class
    ),
    "by": _flag(
        "COL,...", "give a prevalence for each stratum, or for each cell of several columns", crossed
    ),
    "ordered": _flag(
        "FIRST,...",
        "the strata are periods, to be smoothed: in their natural order, or the one listed",
        names,
        nargs="?",
        const=True,
    ),
    "population": _flag(
        "SIZES", "the strata's sizes: NAME=SIZE,... or a file with the --by columns and one of sizes"
    ),
    "draws": _flag("N", "posterior draws (default 4000)", whole),
    "seed": _flag("N", "default 0", whole),
    # Which rows to label
    "rows": _flag("N", "how many rows to pick", whole),
    "width": _flag("SHARE", "in place of --rows: as many as an interval this wide needs", probability),
    "goal": _flag(
        "total|strata|A,B", "what to narrow: the total (default), each stratum, or A less B", names
    ),
    # A test's counts
    "sensitivity": _flag("RATE", f"among true positives: {_RATE}", required=True),
    "specificity": _flag("RATE", "among true negatives, in the same forms", required=True),
    "study_sd": _flag("SD", "the prior's scale for how much studies' log odds differ (default 1)", number),
    "pool_size": _flag("N,...|COL", "the cases in each pool; the counts are then of pools"),
    "audits": _flag(
        "K/N", "of N further random cases whose truth is known, K were positive; with FILE, two columns"
    ),
    "positives": _flag("COL", "FILE's column of positive results (default: positives)"),
    "total": _flag("COL", "FILE's column of cases tested (default: total)"),
    # Several tests
    "tests": _columns("the tests' results (default: every column with no other role)"),
    "count": _flag("COL", "the cases that each row stands for"),
    "independent": {"help": "assume that the tests err independently", "action": "store_true"},
    # Decisions
    **{outcome: _flag("COST|COL", f"the cost of {event}", cost) for outcome, event in OUTCOMES.items()},
    "costs": _flag("FILE", "a table with the true classes first, then a column for each action"),
    "capacity": _flag("[ACTION=]N", "act on at most N rows", capacity),
    "threshold": _flag("SCORE", "also judge your own rule: act from here up", number),
    # The answer
    "json": {"help": "print one JSON object, and nothing else", "action": "store_true"},
    "ci_prob": _flag("P", "default 0.95", probability, default=0.95),
    "report": _flag("FILE.html", "write the decision report"),
    "positive_name": _flag("WORDS", "what the report calls the positive class"),
    "currency": _flag("SIGN", "of the report's costs, such as € or CHF"),
    "chart": _flag("FILE.png", "draw the prevalence, by period or stratum if any; also .svg, .pdf"),
    "output": _flag("FILE", "write each row's probabilities, intervals and action"),
    "id": _columns("columns to copy to --output; never learnt from"),
    "save": _flag("FILE.nc", "write the posterior, for `bayesshift report` or ArviZ"),
    "difference": _flag(("A", "B"), "stratum A's prevalence less B's", nargs=2, action="append"),
    "forecast": _flag(
        "KIND=N,...", f"the intervals' widths after N more of {', '.join(FORECASTS)}", forecast
    ),
    "mean_grade": {"help": "also give the mean of classes that are numbers", "action": "store_true"},
    "ci_kind": _flag(None, "equal tails (default) or the shortest", choices=("eti", "hdi"), default="eti"),
    "strict": {"help": "exit with code 3 if a check fails", "action": "store_true"},
    "alert_above": _flag(
        "SHARE",
        "exit with code 4 if the prevalence, or the latest period's, is likely above this",
        probability,
    ),
    "alert_chance": _flag("P", "how likely (default 0.5)", probability),
}

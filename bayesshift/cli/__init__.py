"""The `bayesshift` command. Nothing numerical is imported until the arguments have been read."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from bayesshift.cli.parser import parse
from bayesshift.cli.wording import as_flags
from bayesshift.errors import InputError
from bayesshift.words import printable

FAILED, MISTAKE, CHECK_FAILED, ALERT, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 4, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a console that lacks a name's letters
    try:
        return _run(words)
    except InputError as error:
        return _stop(f"error: {as_flags(str(error), words)}", MISTAKE)
    except KeyboardInterrupt:
        return _stop("interrupted; no file was left half written.", INTERRUPTED)
    except MemoryError:
        return _stop("error: out of memory; use fewer --draws, strata, columns or source rows.", FAILED)
    except OSError as error:
        if sys.stdout is sys.__stdout__:  # or Python would fail again when it flushes on the way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return PIPE_CLOSED if isinstance(error, BrokenPipeError) else _stop(f"error: {error}", FAILED)


def _run(words: list[str]) -> int:
    args = parse(words)

    from bayesshift.cli.commands import run

    # Whatever a library prints must not mix with the answer.
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
        answer, failed, alert = run(args)
    print(answer, flush=True)
    if failed and args.strict:
        return _stop(f"--strict: failed checks: {', '.join(failed)}.", CHECK_FAILED)
    return _stop(f"alert: {alert}", ALERT) if alert else 0


def _say(message: str) -> None:
    if sys.stderr is not None:  # closed; print would fall back on standard output
        print(f"bayesshift: {printable(message)}", file=sys.stderr)


def _stop(message: str, code: int) -> int:
    _say(message)
    return code

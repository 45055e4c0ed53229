"""A progress bar that appears only for long work that someone is watching."""

import html
import sys
import time
from collections.abc import Iterable, Iterator

PATIENCE = 2.0  # seconds of work before a bar appears
MANY_CELLS = 2_000_000


def track[T](
    iterable: Iterable[T], description: str, total: int | None = None, cells: int = 0
) -> Iterator[T]:
    """Yield the items, with a bar in a notebook, or on standard error if that is a terminal.

    Parameters
    ----------
    iterable : iterable
        The steps of the work.
    description : str
        Shown beside the bar, as plain text.
    total : int, optional
        The number of steps, if known.
    cells : int, optional
        The size of the table. Work on a large one is long in all, so each stage shows its bar at once.
    """
    items, start, done = iter(iterable), time.monotonic(), 0
    notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    watched = notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched and cells > MANY_CELLS):
        for item in items:
            yield item
            done += 1
            if watched and time.monotonic() - start > PATIENCE:
                break
        else:
            return

    yield from (_in_notebook if notebook else _in_terminal)(items, description, done, total)


def _in_notebook[T](items: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    from IPython.display import HTML, display

    shown = display(HTML(""), display_id=True)
    try:
        for count, item in enumerate(items, done):
            amount = f'value="{count}" max="{total}"' if total else ""
            if shown:
                shown.update(HTML(f"{html.escape(description)} <progress {amount}></progress>"))
            yield item
    finally:
        if shown:
            shown.update(HTML(""))


def _in_terminal[T](items: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True, force_terminal=True)
    with Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)

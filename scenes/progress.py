"""How long work reports its progress, and how a command shows it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[int, int], None]  # Called with the work done and the work in all.

LOG_INTERVAL_S = 10.0


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on a terminal's standard error. A log gets a line now and then."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        told_s = time.monotonic()

        def advance(done: int, total: int) -> None:
            nonlocal told_s
            bar.update(task, completed=done, total=total)
            if bar.disable and done < total and time.monotonic() > told_s + LOG_INTERVAL_S:
                print(f"{label}: {done / total:.0%}", file=sys.stderr)
                told_s = time.monotonic()

        yield advance

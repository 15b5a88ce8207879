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
    if sys.stderr.isatty():
        import rich.console
        import rich.progress

        with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    told_s = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal told_s
        if done < total and time.monotonic() > told_s + LOG_INTERVAL_S:
            print(f"{label}: {done / total:.0%}", file=sys.stderr)
            told_s = time.monotonic()

    yield log

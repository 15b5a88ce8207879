"""What the `raytrace` and `localize` commands share: site flags, one-line errors and progress bars."""

import atexit
import functools
import gc
import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from scenes.errors import InputError
from scenes.settings import Settings

Progress = Callable[[int, int], None]  # Called with the work done and the work in all.
Command = Callable[..., None]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Trace on the Dask cluster with this scheduler.")
]

LOG_INTERVAL_S = 10.0
_OBJECTS_PER_SWEEP = 200_000


def new_app(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def say(message: str) -> None:
    """Tell the user something on standard error, which keeps standard output for results."""
    typer.echo(message, err=True)


def plain_errors(command: Command) -> Command:
    """End on bad input with one line and exit status 1."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        # Sweeping the libraries' many long-lived objects, while they load and at exit, costs half a second.
        gc.set_threshold(_OBJECTS_PER_SWEEP)
        atexit.register(gc.freeze)
        try:
            command(*args, **kwargs)
        except (InputError, OSError) as error:
            file = getattr(error, "filename", None)
            message = f"{file}: {error.strerror}" if isinstance(error, OSError) and file else str(error)
            say("error: " + " ".join(message.splitlines()))
            raise typer.Exit(1) from None
        except MemoryError:
            say("error: out of memory; use a wider --spacing, or fewer APs, points or reflections")
            raise typer.Exit(1) from None

    return run


def _parameter(name: str, kind: Any, typer_info: Any, **default: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[kind, typer_info], **default
    )


def _setting_flags() -> list[inspect.Parameter]:
    """One flag per setting. They arrive as text, so that flags and site files share one validation."""
    flags = []
    for name, field in Settings.model_fields.items():
        if field.description:
            default = f"{field.default:g}" if isinstance(field.default, float) else field.default
            help_text = field.description + (f"  [default: {default}]" if default else "")
            option = typer.Option(
                "--" + (field.alias or name).replace("_", "-"), help=help_text, metavar="VALUE"
            )
            repeats = get_origin(field.annotation) in (dict, list)
            flags.append(_parameter(name, list[str] | None if repeats else str | None, option, default=None))
    return flags


def with_site(command: Command, load: Callable[..., Any] | None = None) -> Command:
    """Turn a command's `site` parameter into the SITE argument, `--aps` and a flag for each setting."""
    flags = _setting_flags()

    @functools.wraps(command)
    def run(site: str, aps: Path | None, **arguments: Any) -> None:
        from scenes.site import load_site

        overrides = {flag.name: value for flag in flags if (value := arguments.pop(flag.name)) is not None}
        command(site=(load or load_site)(site, aps=aps, **overrides), **arguments)

    own = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(command).parameters.items()
        if name != "site"
    ]
    parameters = [
        _parameter("site", str, typer.Argument(help="A site file, a plan file or a bundled name (office).")),
        *own,
        _parameter("aps", Path | None, typer.Option(help="Access points: name,x,y,z."), default=None),
        *flags,
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
            if bar.disable and time.monotonic() > told_s + LOG_INTERVAL_S:
                say(f"{label}: {done / total:.0%}")
                told_s = time.monotonic()

        yield advance

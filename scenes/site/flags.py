"""What the `raytrace` and `localize` commands share: site flags, checks of outputs, and messages."""

import atexit
import functools
import gc
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_origin

import typer

from scenes._support.errors import InputError
from scenes._support.files import check_output
from scenes.settings import Settings

Command = Callable[..., None]
MapFile = Annotated[Path, typer.Argument(metavar="MAP", help="A radio map (.nc).")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Trace on the Dask cluster with this scheduler.")
]

_OBJECTS_PER_SWEEP = 200_000
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Kind(NamedTuple):
    """Of an output. Its endings keep a slip of the pen from replacing a file of another kind."""

    endings: tuple[str, ...]
    rule: str


TABLE = Kind((".csv", ".gz", ".xlsx", ".txt", ""), "this is a table; write a .csv file, or .csv.gz or .xlsx")
MAP = Kind((".nc", ""), "a map is a .nc file")
PICTURE = Kind((".png", ".svg", ".pdf", ".jpg"), "a picture's name must end in .png, .svg, .pdf or .jpg")


def new_app(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    )


def output_flag(help_text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=help_text)


def show(*lines: str, err: bool = False) -> None:
    """Print results. A name from a user's file cannot work the terminal."""
    typer.echo(_CONTROLS.sub("\ufffd", "\n".join(lines)), err=err)


def say(message: str) -> None:
    """Tell the user something on standard error, which keeps standard output for results."""
    show(message, err=True)


def say_notes(notes: Iterable[str]) -> None:
    """List what was assumed. Commands do so after their work, so that a failure is the only thing said."""
    for note in notes:
        say(f"note: {note}")


def check_outputs(inputs: Iterable[Path | None], *outputs: tuple[Path | None, Kind | None]) -> None:
    """Refuse, before any long work, outputs that are inputs, that are misnamed or that are one file."""
    inputs, taken = list(inputs), set[Path]()
    for path, kind in outputs:
        if path is None:
            continue
        check_output(path, inputs)
        if kind and path.suffix.lower() not in kind.endings:
            raise InputError(f"{path}: {kind.rule}")
        if path.resolve() in taken:
            raise InputError(f"{path}: is named for two outputs; give each a name of its own")
        taken.add(path.resolve())


def plain_errors(command: Command) -> Command:
    """End on bad input with one line and exit status 1."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with _quick_imports(with_dask=bool(arguments.get("scheduler"))):
                command(**arguments)
        except (InputError, OSError) as error:
            file = getattr(error, "filename", None)
            message = f"{file}: {error.strerror}" if isinstance(error, OSError) and file else str(error)
            say("error: " + " ".join(message.splitlines()))
            raise typer.Exit(1) from None
        except MemoryError:
            say("error: out of memory; use a wider --spacing, or fewer APs, points or reflections")
            raise typer.Exit(1) from None

    return run


@contextmanager
def _quick_imports(*, with_dask: bool) -> Iterator[None]:
    # Sweeping the libraries' many long-lived objects, while they load and at exit, costs half a second.
    gc.set_threshold(_OBJECTS_PER_SWEEP)
    atexit.register(gc.freeze)
    if with_dask or {"xarray", "dask"} & sys.modules.keys() or not _xarray_imports_dask():
        yield
        return
    sys.modules["dask"] = None  # type: ignore[assignment]  # As if it were not installed.
    try:
        yield
    finally:
        del sys.modules["dask"]


def _xarray_imports_dask() -> bool:
    """Its releases up to 2026.9 spend half a second on that, only to learn that no array is Dask's.

    Later ones import it only to write a file, and fail if it is hidden.
    """
    from importlib import metadata, util

    if not util.find_spec("dask"):
        return False
    return tuple(map(int, metadata.version("xarray").split(".")[:2])) <= (2026, 9)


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
        from scenes.site.model import load_site

        overrides = {flag.name: value for flag in flags if (value := arguments.pop(flag.name)) is not None}
        command(site=(load or load_site)(site, aps=aps, **overrides), **arguments)

    own = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(command).parameters.items()
        if name != "site"
    ]
    site_help = "A site file, a plan file or a bundled name (office, polytechnic)."
    parameters = [
        _parameter("site", str, typer.Argument(metavar="SITE", help=site_help)),
        *own,
        _parameter("aps", Path | None, typer.Option(help="A table of APs: name,x,y,z."), default=None),
        *flags,
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run

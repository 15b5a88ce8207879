"""Writes reference.md from the public names' signatures and docstrings: `python docs/make_reference.py`."""

import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import localize
import raytrace
import scenes

HEAD = """# Python reference

Every public name, with its arguments. `python docs/make_reference.py` writes this page from the docstrings.
Bad input raises `scenes.InputError`.
"""
_LONGEST_DEFAULT = 24


def arguments(thing: Any) -> str:
    """As they are typed, without annotations. A long default is shown as an ellipsis."""
    try:
        signature = inspect.signature(thing)
    except ValueError:
        return "..."
    words = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = repr(parameter.default)
        default = "..." if len(default) > _LONGEST_DEFAULT or "<" in default else default
        if parameter.name != "self":
            words.append(
                stars + parameter.name + ("" if parameter.default is parameter.empty else f"={default}")
            )
    return ", ".join(words)


def text_of(thing: Any) -> str:
    """The docstring, with the entries under a heading such as `Args:` as a list."""
    text = re.sub(r"\n {8,}", " ", inspect.cleandoc(thing.__doc__ or ""))
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^(Returns|Raises):\n {4}", r"\1: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}(\*{0,2}\w+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.MULTILINE)


def entry(package: ModuleType, name: str) -> str:
    thing = getattr(package, name)
    lines = [f"### {name}", "", f"`{package.__name__}.{name}({arguments(thing)})`", "", text_of(thing)]
    methods = [
        f"- `.{method_name}({arguments(method)})`: {inspect.getdoc(method).splitlines()[0]}"
        for method_name, method in inspect.getmembers(thing, inspect.isroutine)
        if inspect.isclass(thing)
        and not method_name.startswith("_")
        and (getattr(method, "__module__", None) or "").startswith(package.__name__)
        and method.__doc__
    ]
    return "\n".join(lines + (["", *methods] if methods else []))


def page() -> str:
    parts = [HEAD]
    for package in (scenes, raytrace, localize):
        parts += [f"## {package.__name__}\n", *(f"{entry(package, name)}\n" for name in package.__all__)]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8")

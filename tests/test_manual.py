"""Every shell and Python block of the manual runs as written, in the order of its page."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import localize.cli
import raytrace.cli

ROOT = Path(__file__).parents[1]
APPS = {"raytrace": raytrace.cli.app, "localize": localize.cli.app}
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in sorted(ROOT.glob("docs/*.md")) if re.search("```(sh|python)", page.read_text("utf-8"))
]


def run_shell(script):
    """Our own commands run in this process, which saves their start-up."""
    for part in re.split(r"^((?:raytrace|localize) .*)$", script, flags=re.MULTILINE):
        if part.startswith(tuple(APPS)):
            program, *arguments = shlex.split(part, comments=True)
            result = CliRunner().invoke(APPS[program], arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{part}: {result.stderr}"
            assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).exists()
        elif part.strip():
            subprocess.run(["sh", "-ec", part], check=True)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs(page):
    names = {}
    for file_name, language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            run_shell(text)
        elif language == "python":
            exec(text, names)
        elif file_name:
            Path(file_name).write_text(text)


def test_the_readme_s_first_command_leaves_a_picture_and_the_accuracy_it_promises():
    _, _, line = BLOCK.search((ROOT / "README.md").read_text("utf-8")).groups()
    run_shell("\n".join(step for step in line.split(" && ") if step.startswith(tuple(APPS))))
    assert Path("fixes.png").stat().st_size > 10_000
    assert pd.read_csv("fixes.csv").error_m.mean() == pytest.approx(0.4, abs=0.05)

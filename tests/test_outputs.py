"""What commands leave behind: no drafts, and only text that the console can print."""

import io
import sys

from scenes._support.commands import show
from scenes._support.files import whole_file


def test_the_drafts_of_a_killed_run_go_with_the_next(tmp_path):
    for name in (".0123abcd.big.nc", ".4567abcd..0123abcd.big.nc", ".0123abcd.other.nc", ".my-notes.big.nc"):
        (tmp_path / name).touch()
    with whole_file(tmp_path / "big.nc") as draft:
        draft.touch()
    assert {path.name for path in tmp_path.iterdir()} == {"big.nc", ".0123abcd.other.nc", ".my-notes.big.nc"}


def test_a_letter_that_the_console_lacks_gets_a_stand_in(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console := io.BytesIO(), encoding="latin-1"))
    show("Salle € Büro")
    assert console.getvalue() == b"Salle ? B\xfcro\n"

import importlib.util
import shutil

import pytest

NEEDED = ("pypdfium2", "selenium", "tornado")
collect_ignore_glob = [] if all(map(importlib.util.find_spec, NEEDED)) else ["test_*.py"]


@pytest.fixture(scope="session")
def driver():
    """One browser for all tests."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    from tests.localize.planning.app.browser import chromium

    with chromium() as driver:
        yield driver


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Unsaved work is kept in the current folder."""
    monkeypatch.chdir(tmp_path)

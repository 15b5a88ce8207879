"""One definition is all that a new feature, matcher or log format needs."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

import scenes.radio.features
from localize import read_scans
from localize.matching.methods import METHODS, Method, new_method
from localize.matching.nearest import NearestFingerprint
from localize.scans import formats

TRIAL_FEATURE = """FEATURES = {
    "flight": Feature("time of flight", "us", Kind.ARRIVAL, lambda links: 1e6 * links.arrival_s, 0.003, True),
"""
# Runs the registry with one more entry, before anything has imported it, and then uses that feature.
USE_TRIAL_FEATURE = """
import sys, types
import scenes.radio
registry = sys.modules["scenes.radio.features"] = types.ModuleType("scenes.radio.features")
registry.__file__ = scenes.radio.__path__[0] + "/features.py"
exec(sys.stdin.read(), vars(registry))

import localize, numpy, raytrace, scenes
site = scenes.load_site("office", spacing=1.5, reflections=0, diffractions=0)
raytrace.write_map(site, "map.nc")
radio_map = raytrace.load_map("map.nc")
numpy.testing.assert_allclose(1e3 * radio_map.flight, radio_map.first_arrival, rtol=1e-6)
assert "time of flight (us)" in raytrace.map_figure(radio_map, "flight").axes[-1].get_ylabel()
raytrace.scan_table(raytrace.trace_points(site, [[5.0, 7.0, 1.5]])).to_csv("scans.csv", index=False)
for matcher in (localize.Locator, localize.NearestFingerprint):
    fix_m = matcher(use="flight").fit(radio_map).predict(localize.read_scans("scans.csv"))
    assert numpy.hypot(*(fix_m[0] - (5.0, 7.0))) < 1.1, fix_m
"""


def test_a_new_feature_is_mapped_drawn_scanned_and_matched(tmp_path):
    registry = Path(scenes.radio.features.__file__)
    subprocess.run(
        [sys.executable, "-c", USE_TRIAL_FEATURE],
        input=registry.read_text().replace("FEATURES = {\n", TRIAL_FEATURE),
        text=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(registry.parents[2])},
        check=True,
    )


def test_a_new_matcher_is_found_by_name_and_takes_its_options(monkeypatch):
    def build(**options):
        return NearestFingerprint(metric="manhattan", **options)

    monkeypatch.setitem(METHODS, "trial", Method(build, ("k",)))
    survey = pd.DataFrame({"x": [0.0, 4.0, 9.0], "y": 0.0, "rssi:A": [-40.0, -60.0, -80.0]})
    assert new_method("Trial", k=2).fit(survey).predict({"rssi:A": -50.0}).tolist() == [[2.0, 0.0]]


def test_a_new_log_format_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "trial.py").write_text(
        "import pandas\n"
        "SUFFIXES = ('.trial',)\n"
        "def read(text):\n"
        "    return pandas.DataFrame({'rssi:A': map(float, text.split())})\n"
    )
    (tmp_path / "walk.trial").write_text("-40 -50")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    assert read_scans(tmp_path / "walk.trial")["rssi:A"].tolist() == [-40.0, -50.0]

"""Scans as JSON lines on standard input."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from localize import Locator, Tracker
from localize.cli import app
from raytrace import save_map
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring

APS = ap_ring(6)
MAP = analytic_map(APS)
WALKS = [
    analytic_scans(APS, np.linspace(start_m, end_m, 20), range=0.5).assign(tag=tag, time_s=np.arange(20))
    for tag, start_m, end_m in (("a", (2, 2), (12, 4)), ("b", (18, 14), (4, 12)))
]
SCANS = pd.concat(WALKS).sort_values("time_s", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def map_file(tmp_path_factory):
    save_map(MAP, path := tmp_path_factory.mktemp("service") / "map.nc")
    return str(path)


def serve(command, map_file, text):
    result = CliRunner().invoke(app, [command, map_file, "-"], input=text, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return pd.DataFrame(map(json.loads, result.stdout.splitlines())), result.stderr


def lines(scans):
    return scans.to_json(orient="records", lines=True)


@pytest.mark.parametrize(("command", "estimator"), [("fix", Locator()), ("track", Tracker(smooth=False))])
def test_a_stream_gives_the_fixes_of_its_table(map_file, command, estimator):
    answers, _ = serve(command, map_file, lines(SCANS))
    np.testing.assert_allclose(answers[["x_est", "y_est"]], estimator.fit(MAP).predict(SCANS), atol=1e-4)
    assert answers["tag"].equals(SCANS["tag"])


def test_nested_forms_are_the_flat_one(map_file):
    ranges = {name[6:]: value for name, value in SCANS.filter(like="range:").iloc[0].items()}
    text = "\n".join(
        [
            json.dumps({f"Range:{ap.lower()}": str(value) for ap, value in ranges.items()}),
            json.dumps({"range_mm": {ap: 1e3 * value for ap, value in ranges.items()}}),
            "tags/a "
            + json.dumps({"seen": [{"anchor": ap, "distance": value} for ap, value in ranges.items()]}),
        ]
    )
    answers, _ = serve("fix", map_file, text)
    np.testing.assert_allclose(answers["x_est"], Locator().fit(MAP).predict(SCANS[:1])[0, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hello", "not a JSON object"),
        ('{"range:AP1": 3', "not a JSON object"),
        ("[1, 2]", "not a JSON object"),
        ('{"range:AP1": "far"}', "must be a number"),
        ('{"range:AP1": 1e999}', "too large"),
        ('{"rssi:AP1": 40}', "not dBm"),
        ('{"time": "noon", "range:AP1": 3}', "'noon' is not"),
        ('{"tag": "a", "time_s": -5, "range:AP1": 3}', "before the last"),
        ('{"tag": ["new"], "range:elsewhere": 3}', "no AP of the map"),
    ],
)
def test_a_bad_line_gets_its_own_answer_and_changes_no_other(map_file, line, cause):
    answers, _ = serve("track", map_file, f"{lines(SCANS[:2])}{line}\n\n{lines(SCANS[2:4])}")
    assert cause in answers["status"][2]
    expected_m = Tracker(smooth=False).fit(MAP).predict(SCANS[:4])
    np.testing.assert_allclose(answers.drop(index=2)[["x_est", "y_est"]], expected_m, atol=1e-4)


def test_a_stream_in_feet_is_converted(map_file):
    in_feet = SCANS.assign(**{name: SCANS[name] / 0.3048 for name in SCANS.filter(like="range:")})
    answers, said = serve("fix", map_file, lines(in_feet))
    assert said.count("feet") == 1
    assert answers["error_m"].mean(skipna=False) < 0.6


def test_each_line_is_answered_before_the_next_is_sent(map_file):
    command = [sys.executable, "-c", "from localize.cli import app; app()", "track", map_file, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:
        for line in lines(SCANS[:2]).splitlines():
            print(line, file=service.stdin, flush=True)
            assert json.loads(service.stdout.readline())["status"] == "ok"
        service.stdin.close()
    assert service.returncode == 0


def test_idle_tags_are_forgotten():
    tracker = Tracker(idle_s=10).fit(MAP)
    for second in range(30):
        tracker.update({"tag": f"visitor {second}", "range:AP1": 3.0}, time_s=second)
    assert tracker.stations == [f"visitor {second}" for second in range(19, 30)]


def test_a_tag_that_leaves_the_map_loses_its_fix():
    points_m = np.linspace((10, 8), (10, -32), 41)
    scans = analytic_scans(APS, points_m, range=0.3).assign(time_s=np.arange(41))
    status = Tracker().fit(MAP).locate(scans)["status"]
    assert (status[:8] == "ok").all()
    assert (status[25:] != "ok").all()

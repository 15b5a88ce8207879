"""Past a limit, the command says what to change before it has taken much memory."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from raytrace.engine.compiling import load_kernels
from raytrace.engine.tracer import Tracer
from scenes import generate_office, load_site, write_site

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")


def refusal(folder, cap_gb, code):
    load_kernels(Tracer(load_site("office"), np.ones((1, 3)), lists=True))  # So the other need not compile.
    cap = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({int(cap_gb * 1e9)},) * 2)\n"
    before, environment = set(folder.iterdir()), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", cap + code],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    assert set(folder.iterdir()) == before
    return done.stderr.splitlines()


def command(line):
    return f"from raytrace.cli import app; app({line.split()})"


@pytest.fixture
def folder(tmp_path):
    places_m = np.random.default_rng(0).uniform(1, (28, 28, 2), (700, 3))
    pd.DataFrame(places_m, columns=list("xyz")).to_csv(tmp_path / "aps.csv", index_label="name")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--spacing 0.001", "the limit is 10,000,000; raise it"),
        ("--spacing 0.01 --aps aps.csv", "links, over 5,000,000,000; raise --spacing"),
        ("--random 200000 --aps aps.csv", "links, over 100,000,000; give fewer points"),
        ("--reflections 13", "reflections: input should be less than or equal to 12"),
    ],
)
def test_too_large_a_map_or_order_is_refused(folder, flags, words):
    (line,) = refusal(folder, 1, command(f"map office -o out {flags}"))
    assert words in line


def test_a_map_too_large_for_memory_points_to_the_file_writer(folder):
    code = (
        "import raytrace, scenes; raytrace.trace_map(scenes.load_site('office', aps='aps.csv', spacing=0.01))"
    )
    assert "raise --spacing, or stream the map to a file with write_map" in refusal(folder, 1, code)[-1]


@pytest.mark.parametrize(("spacing", "words"), [(0.01, "would be too large"), (0.12, "APs are too many")])
def test_too_fine_a_surveyed_map_is_refused(tmp_path, spacing, words):
    rng = np.random.default_rng(0)
    survey = pd.DataFrame(rng.uniform(-90, -40, (900, 300))).add_prefix("rssi:")
    survey.assign(x=rng.uniform(0, 80, 900), y=rng.uniform(0, 80, 900)).to_csv(
        tmp_path / "s.csv", index=False
    )
    arguments = f"survey s.csv -o out --spacing {spacing}".split()
    (line,) = refusal(tmp_path, 1.5, f"from localize.cli import app; app({arguments})")
    assert f"{words}; raise --spacing" in line


def test_too_many_reflections_for_a_building_are_refused(tmp_path):
    write_site(generate_office(70, 70, np.random.default_rng(0), storeys=2), tmp_path / "big.toml")
    (line,) = refusal(tmp_path, 4, command("map big.toml -o out --reflections 12 --threads 1 --spacing 2"))
    assert "lower --reflections (now 12)" in line

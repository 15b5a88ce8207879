"""Site files and the tables that they name, as people type them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from scenes import InputError, load_site, read_access_points
from scenes.site.points import read_points
from scenes.tables.reader import read_table
from scenes.tables.writer import write_table
from tests.scenes.probes import feature, ring, save_plan

PLAN = 'plan = "plan.geojson"\n'


@pytest.fixture
def plan(tmp_path):
    return save_plan(tmp_path, feature(ring(0, 0, 10, 8), level="0;1"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('pln = "plan.geojson"', "did you mean 'plan'"),
        (PLAN + 'ap = "aps.csv"', "did you mean 'aps'"),
        (PLAN + "spacng = 1", "did you mean 'spacing'"),
        (PLAN + "[materails.adobe]\npermittivity = 4", "did you mean 'materials'"),
        (PLAN + "[materials.adobe]\npermitivity = 4", "materials.adobe: .*did you mean 'permittivity'"),
        (PLAN + '[materials.sandwich]\nlayers = ["brik:0.1"]', "did you mean 'brick'"),
        (PLAN + '[material]\nwall = "brik"', "did you mean 'brick'"),
        (PLAN + '[material]\nwall = "brick"\nspacing = 1', r"put it above \[material\]"),
        (PLAN + 'profile = "rssi,noise_bd=3"', "did you mean 'noise_db'"),
        (PLAN + 'antenna = "sector,azimut=3"', "did you mean 'azimuth'"),
        (PLAN + 'rx_antenna = "dipol"', "did you mean 'dipole'"),
        (PLAN + '[[aps]]\nname = "a"', 'aps = "FILE"'),
        ('plan = "C:\\Users\\plan.dxf"', "write paths with /"),
        (PLAN + "format = 2", "site format 2"),
    ],
)
def test_a_slip_in_a_site_file_is_named(plan, text, words):
    plan.with_name("site.toml").write_text(text)
    with pytest.raises(InputError, match=rf"site\.toml: .*{words}"):
        load_site(plan.with_name("site.toml"))


def test_paths_count_from_the_file_that_holds_them(plan, tmp_path):
    (tmp_path / "radio").mkdir()
    for name, gain_dbi in (("own.csv", 10), ("usual.csv", 20)):
        (tmp_path / "radio" / name).write_text(f"azimuth_deg,elevation_deg,gain_dbi\n0,0,{gain_dbi}\n")
    (tmp_path / "radio/aps.csv").write_text("name,x,y,z,antenna\na,1,1,2,own.csv\nb,2,1,2,\n")
    (tmp_path / "site.toml").write_text(
        PLAN + "format = '1'\naps = 'radio\\aps.csv'\nantenna = 'radio/usual.csv'"
    )
    site = load_site(tmp_path / "site.toml")
    assert [ap.antenna.pattern.gain.max() for ap in site.aps] == pytest.approx([10, 100])
    assert {file.name for file in site.files} == {"site.toml", plan.name, "aps.csv", "own.csv", "usual.csv"}


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("powr_dbm\na,1,1,2,5", "did you mean 'power_dbm'"),
        ("Power (mW)\na,1,1,2,100", "did you mean 'power_dbm'"),
        ("frequncy\na,1,1,2,5e9", "did you mean 'frequency_hz'"),
        ("floor\na,1,1,2,1", "line 2: z = 2 is not on floor 1"),
        ("note\n\x1b[32ma,1,1,2,", "line 2: .*control codes"),
    ],
)
def test_an_ap_table_that_would_be_misread_is_refused(plan, extra, words):
    plan.with_name("aps.csv").write_text("name,x,y,z," + extra)
    with pytest.raises(InputError, match=words):
        load_site(plan, aps=plan.with_name("aps.csv"))


def test_aps_and_points_may_stand_on_a_floor(plan):
    table = plan.with_name("aps.csv")
    table.write_text(
        "name,x,y,z,floor,height,Tx Power,Freq (MHz),channel\n"
        "a,1,1,,1,2.5,7,5200,40\nb,1,1,2,Ground,,7,5200,40"
    )
    first, second = load_site(plan, aps=table).aps
    assert (first.position_m[2], second.position_m[2], first.power_dbm, first.frequency_hz) == (
        5.5,
        2,
        7,
        5.2e9,
    )
    table.write_text("x,y,floor,height\n1,1,1,0.5\n1,1,1,\n1,1,,\n")
    assert read_points(table, load_site(plan))[0][:, 2] == pytest.approx([3.5, 4.2, 1.2])


@pytest.mark.parametrize(
    ("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", ".")]
)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("cp1252", "\r"), ("utf-16", "\n")])
def test_a_table_is_the_same_however_it_is_saved(tmp_path, delimiter, decimal, encoding, end):
    values = np.random.default_rng(0).uniform(-90, 90, (60, 2)).round(3)
    values[::7, 1] = np.nan
    clean = pd.DataFrame(values, columns=["x", "rssi:Café"]).assign(note="007, é; b")
    text = clean.rename(columns={"x": " X "}).to_csv(index=False, sep=delimiter, decimal=decimal)
    text = f"Survey\n\n{text}\nTotal{delimiter}1\n".replace("\n", end)
    (tmp_path / "scans.csv.gz").write_bytes(gzip.compress(text.encode(encoding)))
    frame = read_table(tmp_path / "scans.csv.gz", numeric=["x"], prefixes=["rssi"]).frame
    assert frame.index[0] == 4
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), clean)


@pytest.mark.parametrize("text", ["x;y\n1.234;2,5\n", 'x,y\n"1,234",2.5\n'])
def test_a_mark_that_may_group_thousands_is_not_guessed(tmp_path, text):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=r"line 2: .* may mark decimals or thousands"):
        read_table(tmp_path / "points.csv", numeric=["x", "y"])


@pytest.mark.parametrize("name", ["aps.csv", "aps.xlsx"])
def test_a_name_is_never_a_formula_and_reads_back_as_it_was(tmp_path, name):
    names = ["=1+1", "+a", "-b", "@c", "007"]
    write_table(pd.DataFrame({"name": names, "x": -1.0, "y": 2.0, "z": 3.0}), tmp_path / name)
    shown = (pd.read_csv if name.endswith("csv") else pd.read_excel)(tmp_path / name, dtype=str)["name"]
    assert [text[0] for text in shown] == ["'"] * 4 + ["0"]
    assert [ap.name for ap in read_access_points(tmp_path / name)] == names


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_a_written_table_is_what_pandas_would_write(tmp_path, name):
    frame = pd.DataFrame(
        {
            "a, b": [1e-6, np.nan, -np.inf, 1e20],
            "single": np.array([-60.1, np.nan, 0, 1], dtype=np.float32),
            "count": pd.array([1, None, 3, 1], dtype="Int64"),
            "flag": [True, False, True, True],
            "text": ['say "é"', "two\nlines", None, "NaN;=1"],
            "kind": pd.Categorical(["x", None, "y", "x"]),
        }
    )
    write_table(frame, tmp_path / name)
    frame.round(6).to_csv(tmp_path / "pandas.csv", index=False)
    ours, theirs = (pd.read_csv(tmp_path / file) for file in (name, "pandas.csv"))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_aps_without_x_and_y_are_kept_apart_and_cannot_be_traced(tmp_path):
    (tmp_path / "aps.csv").write_text("name,x,y,z,frequency_mhz\nA,1,2,2,\nB,,,2.6,5180\nC,,,,\n")
    site = load_site("office", aps=tmp_path / "aps.csv")
    assert [ap.name for ap in site.aps] == ["A"]
    assert [(ap.radio.name, ap.radio.frequency_hz, ap.height_m) for ap in site.unplaced] == [
        ("B", 5.18e9, 2.6),
        ("C", None, None),
    ]
    with pytest.raises(InputError, match="no x and y for 'B', 'C'"):
        site.check_aps()
    (tmp_path / "aps.csv").write_text("name,x,y,z\nA,1,,2\n")
    with pytest.raises(InputError, match="line 2: y must be a number"):
        load_site("office", aps=tmp_path / "aps.csv")

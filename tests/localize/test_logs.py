import numpy as np
import pandas as pd
import pytest

from localize import read_scans
from scenes import InputError

WIDE = pd.DataFrame(
    {"time_s": [0.0, 0.1, 2.0], "rssi:a": [-50.0, np.nan, -52.0], "rssi:b": [-60.0, -61.0, -62.0]}
    | {"rssi:c": [np.nan, -70.0, -71.0]}
)


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text)
    return read_scans(tmp_path / "log.csv", **options)


@pytest.mark.parametrize("order", ["ap", "time_s", "shuffled"])
def test_a_long_table_in_any_order_gives_the_wide_one(tmp_path, order):
    long = WIDE.rename(columns=lambda name: name.removeprefix("rssi:")).melt("time_s", var_name="ap").dropna()
    long = long.sample(frac=1, random_state=0) if order == "shuffled" else long.sort_values(order)
    pd.testing.assert_frame_equal(read(tmp_path, long.to_csv(index=False)), WIDE, check_like=True)


def test_single_ranges_gather_into_rounds(tmp_path):
    rows = ["0.0,A,1000,0", "0.1 s,B,2000,0", "0.2,a,1500,0", "0.3,B,9,1", "5.0,B,3000,0"]
    scans = read(tmp_path, "\n".join(["time_s,BSSID,Distance (mm),Status", *rows]))
    np.testing.assert_array_equal(scans[["range:A", "range:B"]], [[1, 2], [1.5, np.nan], [np.nan, 3]])


def test_features_by_row_and_dates(tmp_path):
    rows = [
        "2024-05-01T10:00:00Z,a,rssi,-50",
        "2024-05-01T10:00:00Z,a,range,4",
        "2024-05-01T10:01:00Z,a,range,5",
    ]
    scans = read(tmp_path, "\n".join(["timestamp,ap,feature,value", *rows]))
    assert scans["range:a"].tolist() == [4, 5]
    assert scans["time_s"].diff()[1] == 60


@pytest.mark.parametrize(
    ("first", "second", "apart_s"),
    [
        ("12/05/2024 23:59:00", "13/05/2024 00:01:00", 120),
        ("5/12/2024 11:59:00 PM", "5/13/2024 12:01:00 AM", 120),
        ("03.05.2024 23:59", "04.05.2024 00:01", 120),
        ("03/05/24 10:00:00.25", "03/05/24 10:00:02", 1.75),
        ("13 May 2024 10:00:00", "14 May 2024 10:00:00", 86400),
        ("9:59:30", "1:00 PM", 10830),
    ],
)
def test_dates_as_spreadsheets_save_them(tmp_path, first, second, apart_s):
    scans = read(tmp_path, f"time,ap,rssi\n{first},a,-50\n{second},a,-51\n")
    assert scans["time_s"].diff()[1] == pytest.approx(apart_s)


def test_a_walk_is_one_however_its_name_is_typed(tmp_path):
    scans = read(tmp_path, "time,walk,ap,rssi\n0,North,a,-50\n0,north ,b,-60\n1,NORTH,A,-51\n")
    assert scans["walk"].tolist() == ["North"] * 2
    np.testing.assert_array_equal(scans[["rssi:a", "rssi:b"]], [[-50, -60], [-51, np.nan]])


def test_a_long_survey_without_times(tmp_path):
    scans = read(tmp_path, "x,y,ap,rssi\n0,0,a,-50\n0,0,b,-60\n0,0,a,-51\n1,0,b,-62\n")
    np.testing.assert_array_equal(scans, [[0, 0, -50, -60], [0, 0, -51, np.nan], [1, 0, np.nan, -62]])


def test_bare_ap_columns_codes_and_mapped_headings(tmp_path):
    text = "WAP001,WAP002,lobby,East,North\n100,-60,-110,1,2\n-50,100,-70,3,4\n"
    scans = read(tmp_path, text, columns={"x": "east", "y": "North"}, not_heard=[-110], aps=["Lobby"])
    assert list(scans) == ["rssi:WAP001", "rssi:WAP002", "rssi:lobby", "x", "y"]
    np.testing.assert_array_equal(scans, [[np.nan, -60, np.nan, 1, 2], [-50, np.nan, -70, 3, 4]])


def test_wide_millimetres_by_wildcard(tmp_path):
    scans = read(tmp_path, "R1,R2\n1500,100000\n", columns={"range_mm": "R*"}, not_heard=[100000])
    np.testing.assert_array_equal(scans[["range:R1", "range:R2"]], [[1.5, np.nan]])


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("time,ap,value\n0,a,4.5\n", {}, "--column range=value"),
        ("AP1,AP2\n4.5,6\n", {}, "no RSSI"),
        ("rssi:a\n-50\n", {"x": "East"}, "no column 'east'"),
        ("rssi:a\n-50\n", {"tiem_s": "t"}, "did you mean 'time_s'"),
        ("time,ap,rssi\nnoon,a,-50\n", {}, "'noon' is not"),
        ("time,ap,rssi\n1,a,-50\n,b,-50\n", {}, "line 3: a reading has no time"),
        ("time,ap,rssi\n3/5/2024 23:59,a,-50\n4/5/2024 0:01,a,-50\n", {}, "the day or the month"),
        ("time,ap,rssi\n45425.41,a,-50\n45425.42,a,-50\n", {}, "--column time_s=time"),
        ("Signal\n-50\n", {}, "no header with readings"),
        ("rssi:a\n127\n", {}, "--not-heard"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, columns=columns)


def test_android_ranges_match_their_published_means(shared):
    folder = shared / "plans/scans/android-rtt"
    published = pd.read_csv(folder / "04_rtt-multiple-emitters.csv").groupby("Reference Position")
    for place, rows in published:
        scans = read_scans(folder / f"04_{place}-rtt.csv")
        means_m = scans.filter(like="range:").mean()
        np.testing.assert_allclose(sorted(means_m), sorted(rows["Distance (mm)"] / 1e3), rtol=1e-9)
        assert 200 <= len(scans) <= 210
        assert 0.02 < scans["time_s"].diff().median() < 2
    assert read_scans(folder / "01_rtt-poco.csv")["walk"].nunique() == 8


def test_a_campus_table_and_a_mall_trace(shared):
    campus = read_scans(shared / "plans/scans/campus-survey/wifi_scans.csv")
    assert campus.filter(like="rssi:").shape == (60, 16)
    assert campus["Location"].nunique() == 5
    mall = read_scans(next((shared / "plans/scans/mall-trace").glob("5*.txt")))
    assert len(mall) == 3
    assert mall["x"].between(147.08, 153.86).tolist() == [
        True,
        True,
        False,
    ]  # One is after the last waypoint.
    assert 300 < mall.filter(like="rssi:").count().sum() <= 0.63 * 1245

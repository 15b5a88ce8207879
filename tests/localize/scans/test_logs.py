import numpy as np
import pandas as pd
import pytest

from localize import read_scans
from scenes import InputError
from scenes.geo import projection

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
        ("ap,feature,value\na,rssi,127\n", {}, "line 2: .*--not-heard"),
        ("delay:a (us)\n1\n", {}, "is in us"),
        ("range:a,range:a (cm)\n1,100\n", {}, "two units"),
        ("ap,range,status\na,4,1\nb,0,0\n", {}, "--column status="),
        (
            "timestamp,ap,rssi\n1000000,a,-40\n1000020,b,-50\n1001000,a,-41\n",
            {},
            "--column time_ms=timestamp",
        ),
        ("timestamp,ap,level\n665331947123,a,-40\n665336947123,a,-41\n", {}, "--column time_us=timestamp"),
        ("floor,rssi:a\nGround,-50\n", {}, "line 2: floor .*--column floor="),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, columns=columns)


def notes(scans):
    return "\n".join(scans.attrs["notes"])


NAN = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (  # Two tags, ranged in turn.
            "time_s,Tag,ap,range\n0,u,a,1\n0.01,v,b,2\n0.02,u,b,3\n0.03,v,a,4\n",
            {"walk": ["u", "v"], "range:a": [1, 4], "range:b": [3, 2]},
        ),
        ("time_s,tag,rssi:a\n0,u,-40\n0,v,-50\n", {"walk": ["u", "v"]}),
        ("walk,device,rssi:a\n1,u,-40\n1,v,-50\n", {"walk": ["1 u", "1 v"]}),
        ("time,device,mac,rssi\n0,Door,a,-40\n0,Desk,b,-50\n", {"rssi:a": [-40], "rssi:b": [-50]}),
        (
            "room,ap,rssi\nden,a,-40\nhall,b,-50\nhall,a,-60\n",
            {"room": ["den", "hall"], "rssi:b": [NAN, -50]},
        ),
        ("time,room,ap,rssi\n0,den,a,-40\n0,den,b,-50\n0,hall,c,-60\n", {"rssi:c": [-60]}),  # The APs' rooms.
        ("date,time,ap,rssi\n1970-01-01,0:01,a,-40\n1970-01-02,0:01,b,-50\n", {"time_s": [60, 86460]}),
        ("level,AP1\n-1,-40\n1,-50\n", {"floor": [-1, 1]}),
        ("Storey,rssi:a\n2,-40\n", {"floor": [2]}),
        ("level,ap,rssi\n0,a,-40\n1,b,-50\n", {"floor": [0, 1], "rssi:a": [-40, NAN]}),
        ("bssid,level\na,-40\n", {"rssi:a": [-40]}),
        (
            "range:a (mm),range:b [cm],Range (ft):c\n1500,90,10\n",
            {"range:a": [1.5], "range:b": [0.9], "range:c": [3.048]},
        ),
        ("Range Mm:a,rss:a\n1500,-40\n", {"range:a": [1.5], "rssi:a": [-40]}),
        ("ap,Distance (cm)\n,cm\na,150 cm\n", {"range:a": [1.5]}),
        ("rssi:Hall (W),rssi:Hall (2)\n-40,-50\n", {"rssi:Hall (W)": [-40], "rssi:Hall (2)": [-50]}),
        ("rssi:a\n-999\n-200\n-163.2\n", {"rssi:a": [NAN, NAN, -163.2]}),
        ("rssi:a\n0\n0\n-40\n-110\n-110\n", {"rssi:a": [NAN, NAN, -40, NAN, NAN]}),
        ("rssi:a\n0\n0\n-3\n-100\n-100\n-98\n", {"rssi:a": [0, 0, -3, -100, -100, -98]}),
        ("range:a\n-1\n-1\n-999\n-0.3\n", {"range:a": [NAN, NAN, NAN, -0.3]}),
        (
            "ap,distanceMm,status\na,1500,OK\nb,9,FAIL\nc,2000,SUCCESS\n",
            {"range:a": [1.5], "range:b": [NAN], "range:c": [2]},
        ),
        ("ap,rssi,range,status\na,-40,2,0\nb,0,0,1\n", {"range:a": [2], "range:b": [NAN], "rssi:b": [NAN]}),
        (
            "x,y,ap,rssi\n1,1,a,-40\n1,1,a,-41\n1,1,b,-50\n1,1,b,-51\n",
            {"rssi:a": [-40, -41], "rssi:b": [-50, -51]},
        ),
        ("x,y,ap,rssi\n1,1,a,-40\n,,b,-50\n5,1,a,-41\n,,b,-51\n", {"x": [1, 5], "rssi:b": [-50, -51]}),
        ("time,x,y,ap,rssi\n0,1,1,a,-40\n0,,,b,-50\n9,,,a,-41\n", {"x": [1, NAN], "rssi:b": [-50, NAN]}),
    ],
)
def test_what_a_log_means(tmp_path, text, expected):
    scans = read(tmp_path, text)[list(expected)]
    pd.testing.assert_frame_equal(scans, pd.DataFrame(expected), check_dtype=False)


def test_what_is_left_out_is_named_and_a_column_can_be_ignored(tmp_path):
    text = "time,cart,tag,ap,range,status\n0,u,p,a,1,1\n0,v,p,b,2,1\n0,v,q,c,3,1\n"
    scans = read(tmp_path, text, columns={"status": "", "walk": ""})
    assert scans.filter(like="range:").to_numpy().tolist() == [[1, 2, 3]]
    assert "'cart', 'tag'" in notes(scans)
    assert "walk" not in read(tmp_path, "phone,rssi:a\n1,-40\n2,-50\n")


def test_beacons_are_waited_for(tmp_path):
    text = "time_s,mac,rssi\n" + "".join(f"{i / 5},b{i % 5},{-40 - i // 5}\n" for i in range(30))
    np.testing.assert_array_equal(read(tmp_path, text).filter(like="rssi").T, [-40 - np.arange(6)] * 5)
    assert read(tmp_path, text, window_s=2.9)["rssi:b4"].tolist() == [-41, -44]
    assert "only about 1 of 5 APs" in notes(read(tmp_path, text, window_s=0.1))


def test_passers_by_are_dropped_before_they_get_columns(tmp_path):
    text = "time_s,mac,rssi\n" + "".join(f"{i},a,-40\n{i},m{i},-80\n" for i in range(15_000))
    scans = read(tmp_path, text, aps=["A", "B"])
    assert scans.shape == (15_000, 2)
    assert "lacks 15000 of the file's 15001 APs" in notes(scans)
    with pytest.raises(InputError, match="limit of 200,000,000 cells"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("header", "columns", "aps", "expected"),
    [
        ("RSSI_A,RSSI_B", {"rssi": "rssi_*"}, ["RSSI_B"], "rssi:A,rssi:RSSI_B"),
        ("P_A,P_1", {"rssi": "P_*"}, ["a", "P_1"], "rssi:A,rssi:P_1"),
        ("P_A,D_A", {"rssi": "P_*", "range": "D_*"}, [], "rssi:A,range:A"),
        (
            "AP1 RSS(dBm),AP1 RTT[mm]",
            {"rssi": "AP* RSS(dBm)", "range": "* RTT[mm]"},
            [],
            "rssi:AP1,range:AP1",
        ),
    ],
)
def test_a_wildcard_gives_the_name_of_the_ap(tmp_path, header, columns, aps, expected):
    assert ",".join(read(tmp_path, f"{header}\n-40,-5\n", columns=columns, aps=aps)) == expected


def test_degrees_win_over_x_and_y_unless_those_are_asked_for(tmp_path):
    text, crs = "lon,lat,x,y,rssi:a\n11.5,48.1,7,8,-40\n", projection.local_crs(11.5, 48.1)
    scans = read(tmp_path, text, crs=crs)
    np.testing.assert_allclose(scans[["x", "y"]], [[0, 0]], atol=1e-6)
    assert "--column x=x" in notes(scans)
    assert read(tmp_path, text, crs=crs, columns={"x": "x"})["y"].tolist() == [8]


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


def moving(count=30):
    """Three APs' powers and ranges, which change widely from scan to scan."""
    rng = np.random.default_rng(0)
    powers = {f"rssi:{ap}": rng.integers(-85, -35, count).astype(float) for ap in "abc"}
    return pd.DataFrame(powers | {f"range:{ap}": rng.uniform(1, 20, count).round(2) for ap in "abc"})


@pytest.mark.parametrize(
    ("feature", "code"), [("rssi", -95), ("rssi", 1), ("range", 65.535), ("range", 25), ("range", -9.99)]
)
def test_a_value_that_several_aps_repeat_is_a_code(tmp_path, feature, code):
    clean = moving()
    clean.loc[::4, [f"{feature}:a", f"{feature}:b"]] = NAN
    scans = read(tmp_path, clean.fillna(code).to_csv(index=False))
    pd.testing.assert_frame_equal(scans, clean)
    assert f"{feature} = {code} was taken" in notes(scans)


def test_a_receiver_that_sticks_half_way_loses_only_that_half(tmp_path):
    log = moving()
    log.loc[15:, "rssi:b"] = -30
    assert read(tmp_path, log.to_csv(index=False))["rssi:b"].isna().tolist() == [False] * 15 + [True] * 15


def test_a_station_that_stands_still_is_not_stuck(tmp_path):
    log = moving()[:1].loc[[0] * 30].reset_index(drop=True)
    log["rssi:a"] += np.arange(30) % 3
    pd.testing.assert_frame_equal(read(tmp_path, log.to_csv(index=False)), log)


def test_getsensordata_in_its_older_form_with_beacons_and_marks(tmp_path):
    lines = [
        "POSI;0.0;1;40.0;-3.0;0;0",
        "WIFI;1.0;9.0;a;b;02:00:00:00:00:01;-50",
        "BLE4;1.0;iBeacon;02:00:00:00:00:02;-60;-59;1;2;uuid",
        "POSI;4.0;2;40.0004;-3.0;0;0",
    ]
    (tmp_path / "log.txt").write_text("\n".join(lines))
    scans = read_scans(tmp_path / "log.txt")
    assert scans.filter(like="rssi").to_numpy().tolist() == [[-50, -60]]
    assert scans["lat"].item() == pytest.approx(40.0001, abs=1e-9)

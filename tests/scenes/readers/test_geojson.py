import json
import zipfile
from collections import Counter

import numpy as np
import pyproj
import pytest
import shapely

import scenes
from scenes import InputError, load_site
from scenes.building.floors import footprint
from scenes.geo import projection
from scenes.site.model import BUNDLED
from scenes.site.points import read_points
from tests.scenes.probes import crossed, crossings, feature, load, notes, outward_lines, ring, save_plan

LINE = [[0, 0], [6, 0]]
ACROSS = ((3, -1, 1.2), (3, 1, 1.2))
GLOBE = pyproj.Geod(ellps="WGS84")


def in_degrees(points_m):
    """By geodesics from a point in Oslo, which the reader's projection does not use."""
    return [
        list(GLOBE.fwd(10.7, 59.9, np.degrees(np.arctan2(x, y)), np.hypot(x, y))[:2]) for x, y in points_m
    ]


def test_the_bundled_office_is_its_walls_as_typed_and_two_slabs():
    walls = json.loads((BUNDLED / "office/walls.geojson").read_text())["features"]
    surfaces = load("office").surfaces
    assert len(surfaces) == len(walls) + 2 == 79
    for wall, surface in zip(walls, surfaces, strict=False):
        given = wall["properties"]
        corners = {(*end, given[z]) for end in wall["geometry"]["coordinates"] for z in ("bottom", "top")}
        assert set(map(tuple, surface.outline_m.tolist())) == corners
        assert str(surface.slab) == f"{given['material']}:{given['thickness']}"
    assert [(s.kind, s.outline_m[0, 2], str(s.slab)) for s in surfaces[77:]] == [
        ("floor", 0.0, "concrete:0.2"),
        ("ceiling", 3.0, "concrete:0.2"),
    ]


def test_the_polytechnic_is_closed_and_its_aps_are_inside():
    site = load_site("polytechnic")
    inside = footprint(site.building, site.building.storeys[0])
    assert site.building.extent_m == pytest.approx([36, 36, 3])
    assert inside.area < 0.9 * inside.convex_hull.area
    assert [inside.contains(shapely.Point(ap.position_m)) for ap in site.aps] == [True] * 9
    assert all(crossings(site.building, *outward_lines(site.aps[4].position_m)))


def test_generated_offices_are_seeded_closed_and_as_dense_as_the_bundled_one():
    first, again, other = (scenes.generate_office(58, 29, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.aps == again.aps != other.aps
    assert len(first.aps) == 18
    assert first.building.extent_m == pytest.approx([58, 29, 3])
    assert all(crossings(first.building, *outward_lines(first.aps[0].position_m, 300)))


@pytest.mark.parametrize(
    ("properties", "material", "expected"),
    [
        ({"material": "Glass", "thickness": "0,01"}, {}, "glass:0.01"),
        ({"kind": "exterior"}, {}, "concrete:0.2"),
        ({"kind": "wall", "thickness": 0.17}, {}, "brick:0.17"),
        ({"kind": "wall", "thickness": 0.17}, {"WALL": "concrete"}, "concrete:0.17"),
        ({"kind": "wall", "thickness": 0.17}, {"wall": "concrete:0.3", "*": "wood"}, "concrete:0.3"),
        ({"kind": "cubicle", "material": "brick"}, {"*": "metal"}, "metal:0.001"),
        ({"material": "adobe", "thickness": 0.4}, {"adobe": "brick"}, "brick:0.4"),
        ({"kind": "lab wall"}, {"lab*": "6dB"}, "6dB"),
    ],
)
def test_flags_beat_the_file_which_beats_the_guess(tmp_path, properties, material, expected):
    building = load(save_plan(tmp_path, feature(LINE, **properties)), material=material)
    assert crossed(building, *ACROSS) == [expected]
    assert ("guessed" in notes(building)) == (not material and "material" not in properties)


def test_a_star_covers_added_slabs_unless_they_are_chosen_too(tmp_path):
    path = save_plan(tmp_path, feature(ring(0, 0, 5, 4)))
    assert {s.slab.name for s in load(path, material={"*": "metal"}).surfaces} == {"metal"}
    building = load(path, material={"*": "metal"}, slabs="wood:0.05", ceiling=2.5)
    assert crossed(building, (1, 1, 2.4), (1, 1, 2.6)) == ["wood:0.05"]
    assert len(load(path, slabs="none").surfaces) == 4


def test_gaps_and_overshoots_close_and_a_doubled_wall_counts_once(tmp_path):
    lines = [
        [[0.005, 0], [2.5, 0]],
        [[2.506, 0], [5.02, 0]],
        [[5, 0], [5, 3.99]],
        [[5, 4], [0, 4]],
        [[0, 4], [0, 0]],
    ]
    building = load(save_plan(tmp_path, *map(feature, [*lines, [[1, 4.004], [4, 4.004]]])))
    assert building.bounds_m == pytest.approx(np.array([[0, 0, 0], [5, 4, 3]]))
    centre_m, targets_m = (2.5, 2.0, 1.5), np.array([(0.002, 0, 1), (2.503, 0, 1), (5, 3.995, 1), (2, 4, 1)])
    assert [len(slabs) for slabs in crossings(building, centre_m, 2 * targets_m - centre_m)] == [1] * 4


@pytest.mark.parametrize(
    "upper", [{}, {"bottom": 0, "top": 3}, {"bottom": 3, "top": 6}, {"top": 3}, {"top": 6}]
)
def test_levels_stack_with_a_slab_between(tmp_path, upper):
    lower = feature(ring(0, 0, 5, 4), level=0)
    building = load(
        save_plan(tmp_path, lower, feature(ring(0, 0, 5, 4), level="1", material="wood", **upper))
    )
    assert building.storeys == (scenes.Storey(0, 0.0, 3.0), scenes.Storey(1, 3.0, 3.0))
    assert crossed(building, (1, 1, -1), (1, 1, 7)) == ["concrete:0.2"] * 3
    assert [crossed(building, (1, 1, z_m), (-1, 1, z_m)) for z_m in (2.9, 3.1, 5.9)] == [
        ["brick:0.12"],
        ["wood:0.04"],
        ["wood:0.04"],
    ]


@pytest.mark.parametrize(
    ("gap_m", "expected"), [(0.0, "brick:0.12"), (0.02, "brick:0.12"), (0.3, "brick:0.3")]
)
def test_rooms_in_degrees_share_one_wall_with_a_door_in_it(tmp_path, gap_m, expected):
    rooms = [ring(0, 0, 20, 10), ring(20 + gap_m, 0, 50, 10)]
    features = [feature([in_degrees(room)], "Polygon", indoor="room", level="0") for room in rooms]
    features.append(feature(in_degrees([(20, 8)])[0], "Point", door="hinged", level="0"))
    features.append(feature([in_degrees(ring(0, 10, 50, 14))], "Polygon", indoor="corridor", level="0"))
    building = load(save_plan(tmp_path, *features))
    assert building.extent_m == pytest.approx([50, 10, 3], abs=0.002)
    assert crossed(building, (15, 5, 1), (25, 5, 1)) == [expected]
    assert crossed(building, (15, 8, 1), (25, 8, 1)) == ["wood:0.04"]


@pytest.mark.parametrize("header", ["lon,lat", "Longitude,Latitude", "x,y"])
def test_aps_and_points_may_be_in_degrees(tmp_path, header):
    plan = save_plan(tmp_path, feature(in_degrees(ring(0, 0, 30, 20))))
    ((lon_deg, lat_deg),) = in_degrees([(12, 7)])
    table = tmp_path / "aps.csv"
    table.write_text(f"name,{header},z\nhall,{lon_deg},{lat_deg},2.5\n")
    site = load_site(plan, aps=table)
    assert site.aps[0].position_m == pytest.approx((12, 7, 2.5), abs=1e-3)
    assert read_points(table, site)[0][0] == pytest.approx((12, 7, 2.5), abs=1e-3)
    assert projection.to_lonlat(site.building.crs, 12, 7) == pytest.approx((lon_deg, lat_deg), abs=1e-8)


@pytest.mark.parametrize("code", [3857, 32632])
def test_projected_plans_come_out_true_to_scale(tmp_path, code):
    corners = np.transpose(pyproj.Proj(f"EPSG:{code}")(*np.transpose(in_degrees(ring(0, 0, 30, 20)))))
    crs = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}
    building = load(save_plan(tmp_path, feature(corners.tolist()), crs=crs))
    assert footprint(building, building.storeys[0]).area == pytest.approx(600, rel=0.002)


def test_an_imdf_archive_gives_its_levels(tmp_path):
    def collection(kind, *entries):
        return json.dumps({"features": [{**entry, "feature_type": kind} for entry in entries]})

    outline, room = [in_degrees(ring(0, 0, 30, 20))], [in_degrees(ring(5, 5, 10, 10))]
    levels = [{**feature(outline, "Polygon", ordinal=n), "id": f"L{n}"} for n in (0, 1)]
    with zipfile.ZipFile(tmp_path / "venue.zip", "w") as archive:
        archive.writestr("level.geojson", collection("level", *levels))
        archive.writestr(
            "unit.geojson", collection("unit", feature(room, "Polygon", category="office", level_id="L1"))
        )
    building = load(tmp_path / "venue.zip")
    assert Counter(crossed(building, (7, 7, 4), (7, -1, 4))) == {"brick:0.12": 1, "concrete:0.2": 1}
    assert crossed(building, (7, 7, 1), (7, -1, 1)) == ["concrete:0.2"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (feature(LINE, material="concret"), "feature 1: unknown material 'concret'; did you mean 'concrete'"),
        (feature([[1, 1], [1, 1]]), r"feature 1: the wall at \(1, 1\) has zero length"),
        (feature([[1, 1], [float("nan"), 2]]), "feature 1: coordinates must be finite"),
        (feature([[1, 1], [None, 2]]), "feature 1: coordinates must be finite"),
        (feature([[1, 1]]), "feature 1: needs at least 2 points"),
        (feature("here"), "feature 1: "),
        (feature(LINE, thickness=float("nan")), "feature 1: thickness must be a finite number"),
        (feature(LINE, thickness=120), "feature 1: thickness must be above 0 and at most 3 m"),
        (feature(LINE, bottom=2, top=1), "feature 1: its top .* must be above its bottom"),
        (feature(LINE, level="attic"), "feature 1: level must be a whole number"),
        (feature([[0, 0], [5000, 0]]), "is 5 km across .* try --units"),
    ],
)
def test_bad_features_are_named(tmp_path, bad, message):
    with pytest.raises(InputError, match="plan.geojson: " + message):
        load(save_plan(tmp_path, feature([[0, 5], [6, 5]]), bad))


def test_a_key_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"plan.geojson: --material: .*'wal'; did you mean 'wall'"):
        load(save_plan(tmp_path, feature(LINE)), material=["wal=brick"])

"""Occupancy maps, drawn cell by cell from a plan whose walls are known."""

import numpy as np
import pytest
import shapely
from PIL import Image

from scenes import InputError
from scenes.building.floors import footprint
from tests.scenes.probes import crossed, load, notes

# An L of two rooms, with a 0.2 m partition that has a doorway.
INSIDE = shapely.union(shapely.box(0, 0, 10, 4), shapely.box(0, 0, 4, 9))
FREE = INSIDE - shapely.box(5.9, 0, 6.1, 1) - shapely.box(5.9, 1.9, 6.1, 4)
CELL_M = 0.05


def write_map(folder, *, ending=".pgm", yaw=0.0, negate=0, noise=0.0):
    """The grid is turned by `yaw` about its corner, while the building stays where it is."""
    rng = np.random.default_rng(0)
    corner_m = complex(5, 4.5) - complex(9, 9) * np.exp(1j * yaw)
    steps_m = (np.arange(360) + 0.5) * CELL_M
    cells_m = corner_m + (steps_m + 1j * steps_m[:, None]) * np.exp(1j * yaw)
    x_m, y_m = np.array([cells_m.real, cells_m.imag]) + rng.normal(0, noise, (2, 360, 360))
    grey = np.where(shapely.contains_xy(FREE.buffer(0.08), x_m, y_m), 0, 205)
    grey[shapely.contains_xy(FREE, x_m, y_m)] = 254
    grey[np.abs(cells_m - complex(2, 2)) < 0.06] = 0  # A chair's leg.
    Image.fromarray((255 - grey if negate else grey)[::-1].astype(np.uint8)).save(folder / f"map{ending}")
    keys = f"image: /home/robot/map{ending}\nresolution: 5e-2\n"
    keys += f"origin: [{corner_m.real}, {corner_m.imag}, {yaw}]\n"
    (folder / "map.yaml").write_text(f"{keys}negate: {negate}\nfree_thresh: {0.196 if negate else 0.25}\n")
    return folder / "map.yaml"


@pytest.mark.parametrize("options", [{}, {"ending": ".png", "negate": 1}, {"yaw": 0.4}, {"noise": 0.015}])
def test_walls_stand_where_the_robot_saw_them(tmp_path, options):
    building = load(write_map(tmp_path, **options))
    assert building.bounds_m == pytest.approx(np.array([[0, 0, 0], [10, 9, 3]]), abs=0.08)
    assert sum(surface.is_wall for surface in building.surfaces) <= 12
    (partition,) = crossed(building, (5, 3, 1), (7, 3, 1))
    assert float(partition.removeprefix("brick:")) == pytest.approx(0.2, abs=0.03)
    assert crossed(building, (1, 2, 1), (9, 1.2, 1)) == []
    assert len(crossed(building, (2, 7, 1), (8, 7, 1))) == 1
    assert footprint(building, building.storeys[0]).area == pytest.approx(INSIDE.area, rel=0.03)
    assert "specks" in notes(building)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: robot", "not a ROS map"),
        ("image: map.pgm\nresolution: fine", "a resolution of up to 1 m"),
        ("image: gone.pgm\nresolution: 0.05", "gone.pgm.* is missing"),
        ("image: map.yaml\nresolution: 0.05", "is not a picture"),
    ],
)
def test_a_map_that_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "map.yaml")

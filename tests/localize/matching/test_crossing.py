import numpy as np
import shapely

from localize.matching.kernels.crossing import crosses_wall


def test_crossings_agree_with_shapely_also_where_steps_touch_or_follow_a_wall():
    rng = np.random.default_rng(0)
    steps_m = rng.integers(6, size=(500, 2, 2)) * 0.25  # So coarse that many ends lie on the wall's line.
    steps_m = steps_m[np.ptp(steps_m, axis=1).any(axis=1)]
    for wall_m in steps_m[:20]:
        expected = shapely.intersects(shapely.linestrings(steps_m), shapely.LineString(wall_m))
        found = crosses_wall(steps_m[:, 0], steps_m[:, 1], wall_m.reshape(1, 4))
        np.testing.assert_array_equal(found, expected)

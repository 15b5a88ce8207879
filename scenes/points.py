"""Tables of receiver points."""

import numpy as np
import pandas as pd

from scenes import projection
from scenes.arrays import Floats, as_points
from scenes.files import PathLike
from scenes.site import Site
from scenes.tables import read_table


def read_points(path: PathLike, site: Site) -> tuple[Floats, pd.DataFrame]:
    """The (n, 3) points, and the table that they came from.

    A row without z is at its `height` or the site's, on its `floor` or else on the lowest.
    """
    table = read_table(path, numeric=(*projection.COLUMNS, "z", "floor", "height"))
    elevations_m = {float(storey.floor): storey.elevation_m for storey in site.building.storeys}
    floors = table.numbers("floor", default=min(elevations_m))
    heights_m = table.numbers("height", default=site.settings.height_m)
    z_m = table.numbers("z", default=np.nan)
    for row in np.flatnonzero(np.isnan(z_m)):
        if floors[row] not in elevations_m:
            known = ", ".join(f"{floor:g}" for floor in elevations_m)
            raise table.error(int(row), f"the building has no floor {floors[row]:g}, only {known}")
        z_m[row] = elevations_m[floors[row]] + heights_m[row]
    xy_m = projection.table_xy_m(table, site.building.crs)
    points_m = as_points(np.column_stack([xy_m, z_m]), str(table.path))
    return points_m, table.frame.assign(x=xy_m[:, 0], y=xy_m[:, 1], z=z_m).reset_index(drop=True)

"""Tables of receiver points."""

import pandas as pd

from scenes._support.arrays import Floats
from scenes._support.files import PathLike
from scenes.building.positions import COLUMNS, positions_m
from scenes.site.model import Site
from scenes.tables.reader import read_table


def read_points(path: PathLike, site: Site) -> tuple[Floats, pd.DataFrame]:
    """The (n, 3) points, and the table that they came from."""
    table = read_table(path, numeric=COLUMNS)
    points_m = positions_m(table, site.building, site.settings.height_m)
    x_m, y_m, z_m = points_m.T
    return points_m, table.frame.assign(x=x_m, y=y_m, z=z_m).reset_index(drop=True)

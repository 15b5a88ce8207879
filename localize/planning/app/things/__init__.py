"""What can be selected on the plan: APs, walls, racks and marked areas. Each kind is one module."""

from functools import lru_cache

from localize.planning.app.design import Design
from localize.planning.app.things.aps import aps_on
from localize.planning.app.things.base import Thing
from localize.planning.app.things.marked_areas import areas_on
from localize.planning.app.things.racks import racks_on
from localize.planning.app.things.walls import walls_on
from scenes.building.model import Storey


@lru_cache(maxsize=8)
def things_on(design: Design, storey: Storey) -> dict[str, Thing]:
    """By key, in the order of drawing."""
    site = design.site
    things: list[Thing] = [
        *areas_on(design, storey),
        *racks_on(site.building, storey),
        *walls_on(site.building, storey, site.settings.height_m),
        *aps_on(site, storey),
    ]
    return {thing.key: thing for thing in things}

"""What one tab is looking at. It is no part of the design, but it outlasts a reload and a restart."""

from typing import Any

from pydantic import BaseModel


class View(BaseModel):
    floor: int | None = None
    layer: str = "expected_error"
    ap: str = ""  # Whose map and rays are shown; empty for the serving AP in each place.
    selection: str | None = None  # The key of a thing on this floor.
    probe_m: tuple[float, float] | None = None  # Where rays are drawn to.
    wall_layers: str = "brick:0.12"  # What new walls are made of.
    screen: dict[str, Any] = {}  # The zoom, the tool and the open panel, which only the scripts read.

"""Small things attenuate, but do not reflect.

Each reflecting surface multiplies the paths to search, so a busy scene keeps only its large ones as mirrors.
"""

from dataclasses import replace

import numpy as np

from scenes._support.arrays import Floats
from scenes.building.model import FURNITURE, Storey, storey_indices
from scenes.geo.shapes import widths_m
from scenes.repair.draft import Draft
from scenes.repair.panels import Batch, Panel, Ply

BUSY_PANELS = 100  # A scene with fewer is traced as it is.
MIN_MIRROR_M = 0.3  # Narrower than a few wavelengths, a surface scatters more than it reflects.
MIN_MIRROR_M2 = 0.8  # A smaller one is under the first Fresnel zone of most indoor links.
MIN_KEPT_M = 0.04  # Narrower scraps cost tracing time and block almost nothing.
MIN_KEPT_M2 = 0.05  # As do smaller ones.
MAX_FURNITURE_M = 1.5  # Above the floor.
MAX_FURNITURE_M2 = 4.0  # A larger low surface is a parapet or a stage.


def sort_clutter(
    panels: list[Panel], storeys: list[Storey], draft: Draft, *, furniture: bool = True
) -> list[Panel]:
    """With `furniture`, low things become furniture and scraps go; without, every panel is part of a wall."""
    if len(panels) < BUSY_PANELS:
        return panels
    batch = Batch(panels)
    # Panels that were stacked on one plane share their axes, and reflect as one.
    patches = np.unique([id(panel.axes) for panel in panels], return_inverse=True)[1]

    def most(values: Floats) -> Floats:
        largest = np.full(patches.max() + 1, -np.inf)
        np.maximum.at(largest, patches, values)
        return largest[patches]

    area_m2 = np.bincount(patches, batch.areas_m2)[patches]
    width_m = most(widths_m(batch.shapes))
    elevations_m = np.array([storey.elevation_m for storey in storeys])
    low_m = -most(-batch.boxes_m[:, 0, 2])
    high_m = most(batch.boxes_m[:, 1, 2])
    floor_m = elevations_m[storey_indices(elevations_m, low_m + 0.1, ties_go_below=True)]
    is_low = (
        furniture
        & (high_m > floor_m + 0.1)
        & (high_m < floor_m + MAX_FURNITURE_M)
        & (area_m2 < MAX_FURNITURE_M2)
    )
    is_scrap = (
        furniture
        & ((width_m < MIN_KEPT_M) | (area_m2 < MIN_KEPT_M2))
        & (is_low | (batch.thickness_m > 0.0) | (width_m < MIN_KEPT_M))
    )
    only_attenuates = is_low | (width_m < MIN_MIRROR_M) | (area_m2 < MIN_MIRROR_M2)
    kept = []
    for panel, low, scrap, quiet in zip(panels, is_low, is_scrap, only_attenuates, strict=True):
        if low and not panel.label.kind:
            panel = replace(panel, plies=(Ply(replace(panel.label, kind=FURNITURE, thickness_m=None)),))
        if not scrap:
            kept.append(replace(panel, reflects=False) if quiet else panel)
    draft.note(int(is_scrap.sum()), "left out {} scraps of trim")
    draft.note(int((only_attenuates & ~is_scrap).sum()), "{} small surfaces attenuate but do not reflect")
    return kept

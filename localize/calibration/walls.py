"""Walls in groups whose loss can be changed: one group per kind and material."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raytrace.physics.coefficients import slab_response
from scenes._support.arrays import Floats
from scenes.building.model import Building
from scenes.radio.materials import AIR, Layer, Slab

MAX_LOSS_DB = 60.0  # Past this, nothing that comes through is ever heard.
_FACTORS = np.geomspace(1e-2, 1e4, 61)  # On the conductivity: from nearly clear to opaque.
_LEAST_CONDUCTIVITY_S_PER_M = 1e-4  # So that a factor can make a lossless material lossy.
_USUAL_COSINE = 0.8  # Of the angle at which paths cross a wall.


def loss_db(slab: Slab, frequency_hz: float, cosine: float = 1.0) -> float:
    amplitude = abs(slab_response(slab, frequency_hz, cosine).through[0, 0])
    return float(-20.0 * np.log10(max(amplitude, 1e-15)))


def lossier(slab: Slab, factor: float, tag: str) -> Slab:
    """With the conductivity, or else the stated loss, times a factor. Materials get `tag` in their name."""
    if slab.loss_db is not None:
        return replace(slab, loss_db=max(slab.loss_db, 0.01) * factor)
    layers = []
    for layer in slab.layers:
        material = layer.material
        if material != AIR:
            conductivity = factor * max(material.conductivity_s_per_m, _LEAST_CONDUCTIVITY_S_PER_M)
            material = replace(material, name=f"{material.name}_{tag}", conductivity_s_per_m=conductivity)
        layers.append(Layer(material, layer.thickness_m))
    return Slab(tuple(layers))


@dataclass(frozen=True)
class WallGroup:
    """Its loss is that of its commonest slab, head-on."""

    kind: str
    slabs: tuple[Slab, ...]  # The commonest first.
    tag: str
    losses_db: Floats  # At each of _FACTORS,
    slant_losses_db: Floats  # and of each slab at a usual angle: (n_slabs, n_factors).
    planned_db: float

    def factor(self, wanted_db: float) -> float:
        return float(np.exp(np.interp(wanted_db, self.losses_db, np.log(_FACTORS))))

    def slab(self, slab: Slab, wanted_db: float) -> Slab:
        return lossier(slab, 1.0 if wanted_db == self.planned_db else self.factor(wanted_db), self.tag)

    def crossing_db(self, wanted_db: float) -> Floats:
        return np.array([np.interp(wanted_db, self.losses_db, row) for row in self.slant_losses_db])


def wall_groups(building: Building, frequency_hz: float) -> list[WallGroup]:
    areas_m2: dict[tuple[str, str], dict[Slab, float]] = {}
    for surface in building.surfaces:
        own = areas_m2.setdefault((surface.kind, surface.slab.name), {})
        own[surface.slab] = own.get(surface.slab, 0.0) + surface.area_m2
    groups: list[WallGroup] = []
    for (kind, _), own in areas_m2.items():
        slabs = tuple(sorted(own, key=own.__getitem__, reverse=True))
        if (planned_db := loss_db(slabs[0], frequency_hz)) < MAX_LOSS_DB:
            changed = [[lossier(slab, factor, "") for factor in _FACTORS] for slab in slabs]
            losses_db = np.maximum.accumulate([loss_db(slab, frequency_hz) for slab in changed[0]])
            slant_db = np.array(
                [[loss_db(slab, frequency_hz, _USUAL_COSINE) for slab in row] for row in changed]
            )
            groups.append(WallGroup(kind, slabs, f"fit{len(groups) + 1}", losses_db, slant_db, planned_db))
    return groups


def with_losses(building: Building, groups: Sequence[WallGroup], losses_db: Sequence[float]) -> Building:
    slabs = {
        (group.kind, slab): group.slab(slab, wanted_db)
        for group, wanted_db in zip(groups, losses_db, strict=True)
        for slab in group.slabs
    }
    surfaces = [replace(own, slab=slabs.get((own.kind, own.slab), own.slab)) for own in building.surfaces]
    return replace(building, surfaces=tuple(surfaces))

"""The paths of the surveyed links, kept so that other wall losses and thresholds need no new trace."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from raytrace.channels.paths import tile_events
from raytrace.engine.executors import run
from raytrace.engine.tracer import TilePaths, Tracer
from raytrace.kernels.layout import SPEED_OF_LIGHT_M_PER_S, THROUGH, Records
from raytrace.maps.reduction import trace_points
from raytrace.physics.detection import detected_delay_s
from scenes._support.arrays import Bools, Floats
from scenes.site.model import Site

MAX_LINKS = 2**16 - 1  # A path numbers its receiver in 16 bits.
_SPARE_RANGE_DB = 6.0  # So that paths which a lighter wall would lift over the cut are there.


def _keep(found: TilePaths, wanted: Bools) -> tuple[Records, sparse.csr_array, np.ndarray]:
    found = replace(found, paths=found.paths[wanted[found.ap, found.points[found.paths["point"]]]])
    events, counts = tile_events(found)
    crosses = events["mechanism"] == THROUGH
    where = (np.repeat(np.arange(len(counts)), counts)[crosses], events["face"][crosses] // 2 - 1)
    shape = (len(counts), len(found.tracer.model.slabs))
    return (
        found.paths,
        sparse.csr_array((np.ones(crosses.sum()), where), shape),
        found.points[found.paths["point"]],
    )


class Links:
    """The `wanted` (AP, point) pairs that have a path, in the order of `ap` and `point`."""

    def __init__(self, site: Site, points_m: Floats, wanted: Bools) -> None:
        range_db = site.settings.dynamic_range_db + _SPARE_RANGE_DB
        tracer = Tracer(replace(site, settings=site.settings.updated(dynamic_range_db=range_db)), points_m)
        parts = sorted(run(tracer, partial(_keep, wanted=wanted)), key=lambda part: part[:2])
        keys = np.concatenate([ap * len(points_m) + points for ap, _, (_, _, points) in parts])
        order = np.argsort(keys, kind="stable")
        keys, self._starts, self._link = np.unique(keys[order], return_index=True, return_inverse=True)
        self.ap, self.point = np.divmod(keys, len(points_m))
        self.slabs, self.site = tracer.model.slabs, site
        self.crossings = sparse.vstack([part[1] for _, _, part in parts], format="csr")[order]
        self._paths = np.concatenate([part[0] for _, _, part in parts])[order]
        self._paths["point"] = self._link
        self._sent_mw = 10.0 ** (np.array([ap.power_dbm for ap in site.aps])[self.ap] / 10.0)
        self._powers_mw = np.abs(self._paths["amplitude"]) ** 2 * self._sent_mw[self._link]
        self._listed_mw = np.add.reduceat(self._powers_mw, self._starts) + 1e-30
        self._points_m = points_m

    @cached_property
    def _levels_dbm(self) -> Floats:
        """All of each link's power. The listed paths may hold only a part."""
        levels_dbm = trace_points(self.site, self._points_m)["rssi"].to_numpy()[self.ap, self.point]
        return np.where(np.isnan(levels_dbm), 10.0 * np.log10(self._listed_mw), levels_dbm)

    def powers_mw(self, extra_db: Floats) -> Floats:
        """Of each path, if each of `slabs` lost this much more."""
        return self._powers_mw * np.exp(self.crossings @ (extra_db * (-np.log(10.0) / 10.0))) + 1e-30

    def rssi_dbm(self, powers_mw: Floats) -> Floats:
        """The power that is not listed is taken to change as the listed paths do."""
        return self._levels_dbm + 10.0 * np.log10(np.add.reduceat(powers_mw, self._starts) / self._listed_mw)

    def range_m(self, powers_mw: Floats, threshold_db: float, late: float) -> Floats:
        """The detected range, moved by the share `late` towards the centre of the power."""
        self._paths["amplitude"] = np.sqrt(powers_mw)
        profile = replace(self.site.settings.receiver(), threshold_db=threshold_db)
        first_s = detected_delay_s(self._paths, np.maximum.reduceat(powers_mw, self._starts), 0.0, profile)
        moments = np.add.reduceat(powers_mw * self._paths["delay_s"], self._starts)
        centre_s = moments / np.add.reduceat(powers_mw, self._starts)
        return SPEED_OF_LIGHT_M_PER_S * (first_s + late * (centre_s - first_s))

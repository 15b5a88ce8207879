"""The paths of the surveyed links, kept so that other wall losses and thresholds need no new trace."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from raytrace.channels.paths import tile_events
from raytrace.engine.executors import run
from raytrace.engine.tracer import TilePaths, Tracer
from raytrace.kernels.layout import SPEED_OF_LIGHT_M_PER_S, THROUGH, Records
from raytrace.physics.detection import detected_delay_s
from scenes._support.arrays import Bools, Floats
from scenes.site.model import Site

MAX_LINKS = 2**16 - 1  # A path numbers its receiver in 16 bits.
REFLECTIONS = 2  # In those short lists. The time grows steeply with it.
_SPARE_RANGE_DB = 6.0  # So that paths which a lighter wall would lift over the cut are there.


def with_short_paths(site: Site, *, for_ranges: bool) -> Site:
    """The site, set to list a few exact paths a link, unless its own settings already limit them.

    They show how a link changes with the walls or with an AP's place, for a small part of a full trace's
    time. Only ranges need diffraction for that, since a first arrival often comes round a corner.
    """
    if site.settings.reflections is not None:
        return site
    diffractions = site.settings.diffractions if for_ranges else 0
    return replace(site, settings=site.settings.updated(reflections=REFLECTIONS, diffractions=diffractions))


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
        self.slabs = tracer.model.slabs
        self.site = site
        self.crossings = sparse.vstack([part[1] for _, _, part in parts], format="csr")[order]
        self._paths = np.concatenate([part[0] for _, _, part in parts])[order]
        self._paths["point"] = self._link
        self._sent_mw = 10.0 ** (np.array([ap.power_dbm for ap in site.aps])[self.ap] / 10.0)
        self._powers_mw = np.abs(self._paths["amplitude"]) ** 2 * self._sent_mw[self._link]

    def powers_mw(self, extra_db: Floats) -> Floats:
        """Of each path, if each of `slabs` lost this much more."""
        return self._powers_mw * np.exp(self.crossings @ (extra_db * (-np.log(10.0) / 10.0))) + 1e-30

    def rssi_dbm(self, powers_mw: Floats) -> Floats:
        """Of the listed paths alone."""
        return 10.0 * np.log10(np.add.reduceat(powers_mw, self._starts))

    def range_m(self, powers_mw: Floats, threshold_db: float, late: float) -> Floats:
        """The detected range, moved by the share `late` towards the centre of the power."""
        self._paths["amplitude"] = np.sqrt(powers_mw)
        profile = replace(self.site.settings.receiver(), threshold_db=threshold_db)
        first_s = detected_delay_s(self._paths, np.maximum.reduceat(powers_mw, self._starts), 0.0, profile)
        moments = np.add.reduceat(powers_mw * self._paths["delay_s"], self._starts)
        centre_s = moments / np.add.reduceat(powers_mw, self._starts)
        return SPEED_OF_LIGHT_M_PER_S * (first_s + late * (centre_s - first_s))

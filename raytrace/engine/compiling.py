"""Compiling the tracer's kernels, or loading them from the cache, before any thread needs them."""

from functools import cache

import numpy as np

from raytrace.engine.tracer import Tracer
from scenes.building.model import Building, Surface
from scenes.radio.access_points import AccessPoint
from scenes.radio.materials import parse_slab
from scenes.settings import Settings
from scenes.site.model import Site


def load_kernels(tracer: Tracer) -> None:
    """Do it on the calling thread, where Ctrl-C can interrupt it."""
    if tracer.launches:
        _trace_a_corner(None)
    if tracer.grows_trees:
        _trace_a_corner(0)
    if tracer.launches:
        tracer.ray_scene()


@cache
def _trace_a_corner(reflections: int | None) -> None:
    wall = Surface.wall((0.0, 0.0), (1.0, 1.0), parse_slab("brick"), bottom_m=0.0, top_m=1.0)
    site = Site(Building((wall,)), (AccessPoint("AP", (0.2, 0.7, 0.5)),), Settings(reflections=reflections))
    tracer = Tracer(site, np.array([(0.7, 0.2, 0.5)]))
    tracer.trace(0, tracer.source(0), 0)

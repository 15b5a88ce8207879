"""A short way through every kernel of the tracer. `.ci/run` runs it again with Numba's bounds checks on."""

from dataclasses import replace

import numba
import numpy as np
import pytest

import raytrace
from raytrace.kernels.layout import LINK, PATH, TILE
from raytrace.kernels.links import sum_links
from scenes import generate_office
from tests.raytrace import rooms


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_an_index_past_the_end_is_caught():
    paths = np.zeros(1, PATH)
    paths["point"] = 1
    with pytest.raises(IndexError):
        sum_links(np.zeros(1, TILE), paths, np.zeros(1, LINK))


def test_two_storeys_are_heard_everywhere():
    site = generate_office(14, 12, np.random.default_rng(3), storeys=2, profile="ftm80", floor_dbm=-150)
    radio_map = raytrace.trace_map(replace(site, aps=site.aps[:1]))
    assert radio_map["rssi"].notnull().all() and radio_map["range"].notnull().all()


def test_slanted_facets_give_paths_over_two_edges():
    surfaces, (ap_m, *points_m) = rooms.random_building(np.random.default_rng(5))
    paths = rooms.paths(surfaces, ap_m, points_m, diffractions=2, dynamic_range=40, vertices=True)
    assert (paths.mechanisms.str.count("D") == paths.diffractions).all() and paths.diffractions.max() == 2

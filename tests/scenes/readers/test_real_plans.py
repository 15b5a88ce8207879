"""Other people's files, against the sizes that were judged from their doors, walls and dimension text."""

import numpy as np
import pytest

from benchmarks.imports import PLANS
from raytrace.geometry.model import model_of
from scenes import load_site

TRUE_SIZES = {
    "duplex": (8.8, 17.8, 2),
    "barcelona-ifc": (52.0, 22.2, 1),
    "us-house": (20.2, 14.3, 1),
    "wrld": (57.9, 27.9, 1),
    "barcelona-dxf": (50.3, 21.4, 1),
    "avz": (27.9, 48.5, 1),
    "aws-hospital": (25.1, 56.1, 1),
    "smart-home": (15.4, 7.0, 1),
    "vault": (19.0, 15.2, 1),
    "elmia": (41.7, 30.3, 1),
    "ris-office": (16.8, 16.8, 1),
    "tkn-two-rooms": (8.2, 6.0, 1),
    "mall": (239.8, 176.4, 1),
    "caserne": (316.0, 191.0, 3),
    "office-a": (50.5, 36.8, 2),
}


@pytest.mark.parametrize("name", TRUE_SIZES)
def test_it_loads_at_its_true_size_with_no_flags(shared, name):
    building = load_site(shared / "plans" / PLANS[name]).building
    assert building.extent_m[:2] == pytest.approx(TRUE_SIZES[name][:2], rel=0.01)
    assert len(building.storeys) == TRUE_SIZES[name][2]
    assert len(model_of(building).geometry(with_edges=True).edges) or name == "tkn-two-rooms"


def test_an_envelope_model_has_its_four_storeys(shared):
    building = load_site(shared / "plans" / PLANS["engel-house"]).building
    assert np.diff([storey.elevation_m for storey in building.storeys]) == pytest.approx([3.25] * 3, abs=0.1)

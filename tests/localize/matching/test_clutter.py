from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from localize import Fingerprints, Locator
from scenes.radio.receivers import parse_profile


@pytest.mark.parametrize(("profile", "extra_db_per_m"), [("rssi,noise_db=2", 0.0), ("ideal", 0.4)])
def test_allowing_for_clutter_helps_in_a_lossy_corridor_and_spares_a_simulated_one(profile, extra_db_per_m):
    rng = np.random.default_rng(0)
    nodes_m = np.column_stack([np.arange(0.0, 100.0, 0.5), np.zeros(200)])
    aps_m = np.column_stack([np.arange(5.0, 100.0, 15.0), np.ones(7)])
    distances_m = np.linalg.norm(nodes_m - aps_m[:, None], axis=2)
    guided_dbm = -20.0 - 12.0 * np.log10(distances_m)
    traced = Fingerprints(
        list("ABCDEFG"), nodes_m, {"rssi": guided_dbm}, ap_positions_m=aps_m, ap_at_1_m_dbm=[-20.0] * 7
    )
    traced = replace(traced, profile=parse_profile(profile))
    readings = guided_dbm - extra_db_per_m * distances_m + rng.normal(0.0, 2.0, distances_m.shape)
    scans = pd.DataFrame(
        np.where(distances_m < 40.0, readings, np.nan).T, columns=[f"rssi:{ap}" for ap in traced.aps]
    )
    plain_m, allowing_m = (
        -Locator().fit(replace(traced, has_all_paths=allows)).score(scans, nodes_m)
        for allows in (False, True)
    )
    assert allowing_m < (0.8 if extra_db_per_m else 1.1) * plain_m

"""CSI data sets beside Sionna RT's `PathSolver` and `cfr`: whether they agree, and how long each takes.

    python -m benchmarks.channels [--only agreement] [--only speed] [--peer-points N]

The agreement is in one room, where both tools find every path. The speed is for one AP of the office, with
Rayprint at its defaults and writing its file. Sionna runs without diffraction or diffuse scattering, on the
first --peer-points points, and its time is scaled to all of them.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

import raytrace
from benchmarks.peer import PATH_DEPTH, PATH_RAYS, Sionna
from benchmarks.timing import best_s, in_fresh_process, peak_gib, timed
from scenes import AccessPoint, Settings, Site, from_shapely, load_site
from scenes.site.stations import random_stations

POINTS = 10_000
PEER_BATCH = 512  # The batch at which Sionna was fastest in the performance page's runs.
BAND = {"bandwidth_hz": 80e6, "subcarriers": 256}
OFFSETS_HZ = raytrace.ofdm_offsets_hz(256, 80e6 / 256)


def peer_with_arrays(
    site: Site, sent: tuple[int, int], received: tuple[int, int], polarisation: str
) -> Sionna:
    peer = Sionna(site)
    peer.scene.tx_array, peer.scene.rx_array = (
        peer.rt.PlanarArray(num_cols=columns, num_rows=rows, pattern="iso", polarization=polarisation)
        for columns, rows in (sent, received)
    )
    return peer


def peer_csi(peer: Sionna, points_m: np.ndarray, **options: Any) -> np.ndarray:
    """As (point, rx, tx, subcarrier), in Sionna's order of elements."""
    peer.place(peer.site.aps, points_m)
    paths = peer.path_solver(peer.scene, **options)
    return paths.cfr(OFFSETS_HZ.astype(np.float32), normalize_delays=False, out_type="numpy")[:, :, 0, :, 0]


def agreement() -> None:
    # Sionna's walls are sheets, so these are thin enough for their thickness to shift no phase.
    thin = {"material": {"wall": "metal:0.00002"}, "slabs": "metal:0.00002"}
    room = from_shapely(shapely.box(0, 0, 18, 14).exterior, ceiling=6, **thin)
    points_m = np.random.default_rng(0).uniform((9, 1, 1), (17, 13, 5), (20, 3))
    for reflections in (0, 1, 2):
        keys = {"reflections": reflections, "diffractions": 0, "dynamic_range": np.inf, "frequency": 5.2e9}
        site = Site(room, (AccessPoint("AP", (3.1, 4.3, 2.6)),), Settings().updated(**keys))
        data = raytrace.trace_channels(site, points_m, array="4x2,vh", rx_array="2x1,vh", **BAND)
        ours = (data.csi_real + 1j * data.csi_imag).to_numpy()[0]
        ours = ours.reshape(20, 4, -1, 2, 256)[..., ::-1, :].reshape(ours.shape)  # Its rows count downwards.
        peer = peer_with_arrays(site, (4, 2), (2, 1), "VH")
        for label, is_synthetic in (("as plane waves", True), ("element by element", False)):
            options = {"max_depth": reflections, "samples_per_src": 200_000, "synthetic_array": is_synthetic}
            errors = np.abs(peer_csi(peer, points_m, **options) - ours) ** 2
            whole, carrier = (
                np.sqrt(errors[..., part].sum() / (np.abs(ours[..., part]) ** 2).sum())
                for part in (slice(None), 128)
            )
            print(
                f"{reflections} reflections, Sionna {label}: {carrier:.2%} apart at the carrier, {whole:.2%}"
                " in all"
            )


def office() -> tuple[Site, np.ndarray]:
    site = load_site("office", frequency="wifi5")
    return replace(site, aps=site.aps[4:5]), random_stations(site, POINTS, np.random.default_rng(0))[0]


def our_speed() -> tuple[float, float]:
    (site, points_m), arrays = office(), {"array": "4x1", "rx_array": "2x1"}
    with tempfile.TemporaryDirectory() as folder:
        raytrace.write_channels(
            site, points_m[:2], Path(folder, "csi.nc"), **arrays, **BAND
        )  # Loads the code.
        return best_s(
            lambda: raytrace.write_channels(site, points_m, Path(folder, "csi.nc"), **arrays, **BAND), 9
        ), peak_gib()


def peer_speed(count: int) -> tuple[float, float]:
    site, points_m = office()
    peer, options = (
        peer_with_arrays(site, (4, 1), (2, 1), "V"),
        {"max_depth": PATH_DEPTH, "samples_per_src": PATH_RAYS},
    )
    peer_csi(peer, points_m[:2], **options)
    batches = np.split(points_m[:count], range(PEER_BATCH, count, PEER_BATCH))
    return sum(timed(peer_csi, peer, batch, **options)[1] for batch in batches) * POINTS / count, peak_gib()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=("agreement", "speed"))
    parser.add_argument("--peer-points", type=int, default=2 * PEER_BATCH)
    arguments = parser.parse_args()
    if arguments.only != "agreement":
        ours_s, ours_gib = in_fresh_process(our_speed)
        peer_s, peer_gib = in_fresh_process(peer_speed, arguments.peer_points)
        print(f"Rayprint: {ours_s:.2f} s, {ours_gib:.2f} GiB. Sionna: {peer_s:.0f} s, {peer_gib:.2f} GiB.")
        print(f"{peer_s / ours_s:.0f} times as fast")
    if arguments.only != "speed":
        agreement()


if __name__ == "__main__":
    main()

"""Time each import: the parse, our own work after it, and a first trace of the same building.

    python -m benchmarks.imports ../shared [NAME ...]

Also compares the office, saved as solids, with its centre lines, and reads files of ten times the size.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import raytrace
import scenes
from benchmarks.extrusions import WRITERS
from benchmarks.timing import in_fresh_process, timed
from raytrace.maps.mapfile import Cell
from scenes.building.floors import footprint
from scenes.readers import reader_for
from scenes.repair.draft import Draft
from scenes.tables.reader import read_table

PLANS = {
    "duplex": "ifc/duplex/duplex.ifc",
    "office-a": "ifc/office-a/Office_A_20110811.ifc",
    "barcelona-ifc": "ifc/barcelona/Pabellon de Barcelona.ifc",
    "us-house": "dxf/us-house/floorplan.dxf",
    "wrld": "dxf/wrld/cad.dxf",
    "barcelona-dxf": "dxf/barcelona/pabellon de barcelona.dxf",
    "avz": "mesh/avz/avz.dae",
    "aws-hospital": "mesh/aws-hospital/aws_robomaker_hospital_floor_01_walls_visual.dae",
    "smart-home": "mesh/smart-home/home.gltf",
    "engel-house": "mesh/engel-house/AngelHouse_Bauhaus-in-Israel-r2.obj",
    "vault": "mesh/vault/vault.obj",
    "elmia": "mesh/elmia/elmia.ply",
    "ris-office": "mitsuba/ris-office/Indoor_Scenario_OJAP.xml",
    "tkn-two-rooms": "mitsuba/tkn-two-rooms/2_rooms_with_door.xml",
    "mall": "geojson/mall-site1-f1/geojson_map.json",
    "westport": "geojson/westport-house/westport-house.zip",
    "caserne": "geojson/osm-caserne/caserne.geojson",
}
MAX_CELLS = 5000  # Larger buildings get a coarser grid, which only makes the trace a harder mark to beat.


def timed_import(path: Path) -> tuple[scenes.Building, float, float]:
    reader = reader_for(path)
    parsed, parse_s = timed(reader.parse, path)
    building, own_s = timed(reader.build, parsed, Draft(scenes.Settings()))
    return building, parse_s, own_s


def one_ap_site(building: scenes.Building, max_cells: int = MAX_CELLS) -> scenes.Site:
    """One AP, 2.2 m up, inside the ground floor."""
    storey = building.storey_at(0.5)
    x_m, y_m = shapely.get_coordinates(footprint(building, storey).representative_point())[0] + (0.137, 0.211)
    area_m2 = building.extent_m[:2].prod() * len(building.storeys)
    settings = scenes.Settings(spacing=max(0.4, np.sqrt(area_m2 / max_cells)))
    return scenes.Site(building, [scenes.AccessPoint("AP", (x_m, y_m, storey.elevation_m + 2.2))], settings)


def real_plans(shared: Path, names: list[str]) -> None:
    print("| Plan | Walls, m | Surfaces | Parse, s | Own work, s | First trace, s | Own / the larger |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        building, parse_s, own_s = timed_import(shared / "plans" / PLANS[name])
        _, trace_s = timed(raytrace.trace_map, one_ap_site(building))
        size = "{:.1f} x {:.1f}".format(*building.extent_m)
        times = f"{parse_s:.2f} | {own_s:.2f} | {trace_s:.2f} | {own_s / max(parse_s, trace_s):.2f}"
        print(f"| {name} | {size} | {len(building.surfaces)} | {times} |", flush=True)


def solids(folder: Path) -> None:
    print("\n| Office as | Median difference, dB | 95th percentile, dB |\n|---|---|---|")
    office = scenes.load_site("office")
    expected = raytrace.trace_map(office)
    for suffix, write in WRITERS.items():
        write(office.building, folder / f"office{suffix}")
        building = scenes.load_site(folder / f"office{suffix}").building
        # The same receivers, although solid floors have their top 0.1 m above their centre.
        traced = raytrace.trace_map(
            replace(office, building=replace(building, storeys=office.building.storeys))
        )
        errors_db = np.abs(traced.rssi.values - expected.rssi.values)[:, expected.cell.values == Cell.FREE]
        print("| {} | {:.3f} | {:.3f} |".format(suffix[1:].upper(), *np.nanpercentile(errors_db, [50, 95])))


def _read(path: Path) -> None:
    if path.suffix == ".csv":
        read_table(path, numeric=("x", "y"), prefixes=("rssi",))
    else:
        scenes.load_site(path)


def _cost(warm: Path, path: Path) -> tuple[float, float]:
    """The seconds and the MB that reading a file adds, once its libraries are loaded. Linux only."""

    def status_mb(key: str) -> float:
        return float(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1024

    _read(warm)
    before_mb = status_mb("VmRSS")
    return timed(_read, path)[1], status_mb("VmHWM") - before_mb


def _write_office(path: Path, side_m: float, storeys: int) -> None:
    office = scenes.generate_office(side_m, side_m, np.random.default_rng(0), storeys=storeys)
    writers = WRITERS | {".geojson": scenes.write_geojson, ".xml": scenes.write_mitsuba}
    writers[path.suffix](office.building, path)


def _write_scans(path: Path, rows: int, columns: int, delimiter: str = ",", decimal: str = ".") -> None:
    """A tenth of the rows, ten times over."""
    readings = np.random.default_rng(0).uniform(-90.0, -30.0, (rows // 10, columns)).round(1)
    text = pd.DataFrame(readings).add_prefix("rssi:").to_csv(index=False, sep=delimiter, decimal=decimal)
    header, _, body = text.partition("\n")
    path.write_text(f"{header}\n{body * 10}")


def growth(folder: Path) -> None:
    print("\n| File | Usual size | s | MB | Ten times that, s | MB |\n|---|---|--:|--:|--:|--:|")
    floors = [(8.0, 1), (40.0, 1), (126.5, 1)]
    jobs = [(end, "1,600 m²", _write_office, floors) for end in (*WRITERS, ".geojson", ".xml")]
    jobs += [
        (".obj", "3 storeys", _write_office, [(8.0, 1), (30.0, 3), (30.0, 30)]),
        (".csv", "100,000 rows of 10", _write_scans, [(rows, 10) for rows in (10, 10**5, 10**6)]),
        (".csv", "The same, decimal commas", _write_scans, [(n, 10, ";", ",") for n in (10, 10**5, 10**6)]),
        (".csv", "5,000 rows of 500", _write_scans, [(rows, 500) for rows in (10, 5000, 50_000)]),
    ]
    for end, usual, write, sizes in jobs:
        warm, *paths = (folder / f"{name}{end}" for name in ("warm", "usual", "large"))
        for path, size in zip((warm, *paths), sizes, strict=True):
            write(path, *size)
        costs = ("{:.2f} | {:.0f}".format(*in_fresh_process(_cost, warm, path)) for path in paths)
        print(f"| {end[1:].upper()} | {usual} | {' | '.join(costs)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder that holds plans/")
    parser.add_argument("names", nargs="*", help=f"any of: {' '.join(PLANS)} solids growth; all by default")
    arguments = parser.parse_args()
    names = arguments.names or [*PLANS, "solids", "growth"]
    with tempfile.TemporaryDirectory() as folder:
        # Libraries load and kernels compile before anything is timed.
        small = scenes.generate_office(8.0, 8.0, np.random.default_rng(0))
        raytrace.trace_map(small)
        for suffix, write in WRITERS.items():
            write(small.building, Path(folder, f"warm{suffix}"))
            timed_import(Path(folder, f"warm{suffix}"))
        if plans := [name for name in names if name not in ("solids", "growth")]:
            real_plans(arguments.shared, plans)
        for part in (solids, growth):
            if part.__name__ in names:
                part(Path(folder))


if __name__ == "__main__":
    main()

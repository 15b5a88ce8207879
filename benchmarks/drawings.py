"""How many generated DXF drawings are read rightly, with no flags.

    python -m benchmarks.drawings --first 3000 --count 200

A reading is right if it has the true size and storeys, 90% of the walls' length and of the doors, and no more
than 10% of wall that is not there. Every reading that is not right is listed with its seed and style.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from benchmarks.drawn_floors import Truth, write_drawing
from scenes import Building, InputError, load_site
from scenes.building.sections import section

REACH_M = 0.2  # Half of the thickest wall.
OVER_DOORS_M = 2.5


def _share_near(lines_m: np.ndarray, others_m: np.ndarray) -> float:
    lines = shapely.multilinestrings(lines_m)
    near = shapely.union_all(shapely.buffer(shapely.linestrings(others_m), REACH_M))
    return lines.intersection(near).length / shapely.union_all(lines).length


def fault(building: Building, truth: Truth) -> str:
    """What is wrong with a reading, or nothing."""
    size_m = np.ptp([wall.ends_m for wall in truth.floors[0].walls], axis=(0, 1))
    read_m = np.ptp(building.bounds_m, axis=0)[:2]
    if len(building.storeys) != len(truth.floors) or np.abs(read_m - size_m).max() > 2.0 * REACH_M:
        return f"size: {read_m.round(1)} m in {len(building.storeys)} storeys, not {size_m.round(1)} m"
    scores = []
    for storey, floor in zip(building.storeys, truth.floors, strict=True):
        true_m = np.array([wall.ends_m for wall in floor.walls])
        walls_m = section(building, storey.elevation_m + OVER_DOORS_M).ends_m
        ends_m, _, owners = section(building, storey.elevation_m + 1.0)
        doors = shapely.multilinestrings(ends_m[[building.surfaces[k].kind == "door" for k in owners]])
        found = [
            shapely.dwithin(doors, shapely.Point(door.ends_m.mean(axis=0)), REACH_M) for door in floor.doors
        ]
        scores.append([_share_near(true_m, walls_m), _share_near(walls_m, true_m), np.mean(found)])
    names = ("walls found", "walls that are real", "doors found")
    shares = zip(names, np.mean(scores, axis=0), strict=True)
    return "; ".join(f"{name}: {share:.0%}" for name, share in shares if share < 0.9)


def outcome(path: Path, truth: Truth) -> tuple[str, str]:
    """Whether a drawing is read rightly, wrongly or not without a question, and how."""
    try:
        cause = fault(load_site(path).building, truth)
    except InputError as question:
        return "asked", str(question).removeprefix(f"{path}: ")
    return "wrong size or storeys" if cause.startswith(
        "size"
    ) else "wrong walls or doors" if cause else "right", cause


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--first", type=int, default=3000)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.count):
            truth = write_drawing(path := Path(folder) / "plan.dxf", seed)
            verdict, cause = outcome(path, truth)
            counts[verdict] += 1
            if cause:
                print(f"{seed} ({truth.style}) {verdict}: {cause[:150]}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()

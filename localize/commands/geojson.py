"""Fixes and tracks as GeoJSON, for a GIS.

Each fix is a point with the columns of the table as its properties. A track adds a line for each stretch of
a walk on one floor. Coordinates are degrees if the map has them, and otherwise the plan's own metres.
"""

import json
from typing import Any

import pandas as pd

from localize.scans.times import times_s
from scenes._support.files import PathLike, whole_file


def write_fixes(fixes: pd.DataFrame, path: PathLike, *, as_walks: bool = False) -> None:
    """Write a table of fixes as a GeoJSON file. A scan without a fix is a feature without a geometry.

    Args:
        fixes: What `locate` returns.
        path: The file to write, whole or not at all.
        as_walks: Whether to join the fixes of each `walk` by lines, in order of time.
    """
    fixes = fixes.reset_index(drop=True)
    places = fixes[["lon_est", "lat_est"] if "lon_est" in fixes else ["x_est", "y_est"]].round(9).dropna()
    points = dict(zip(places.index, places.to_numpy().tolist(), strict=True))
    features = [
        _feature(row, {"type": "Point", "coordinates": points[k]} if k in points else None)
        for k, row in enumerate(_records(fixes))
    ]
    if as_walks:
        features += _lines(fixes.loc[places.index], points)
    with whole_file(path) as draft:
        lines = ",\n".join(json.dumps(feature, ensure_ascii=False) for feature in features)
        draft.write_text(f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n', "utf-8")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Through pandas' own JSON, which writes null for what JSON has no number for."""
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=9))


def _feature(properties: dict[str, Any], geometry: dict[str, Any] | None) -> dict[str, Any]:
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def _lines(fixes: pd.DataFrame, points: dict[int, list[float]]) -> list[dict[str, Any]]:
    keys = fixes.reindex(columns=["walk", "floor_est"]).assign(time_s=times_s(fixes))
    lines = []
    for _, walk in keys.sort_values("time_s", kind="stable").groupby("walk", dropna=False, sort=False):
        for _, stretch in walk.groupby(walk["floor_est"].diff().fillna(0).ne(0).cumsum()):
            if len(stretch) > 1:
                line = {"type": "LineString", "coordinates": [points[k] for k in stretch.index]}
                lines.append(_feature(_records(stretch[["walk", "floor_est"]][:1])[0], line))
    return lines

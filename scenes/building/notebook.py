"""A building as a notebook shows it: a small plan of each storey."""

from collections.abc import Sequence
from html import escape

import numpy as np

from scenes.building.model import Building
from scenes.building.sections import section
from scenes.radio.access_points import AccessPoint

SIDE_PIXELS, MARGIN_PIXELS = 340.0, 30.0


def building_html(building: Building, aps: Sequence[AccessPoint] = ()) -> str:
    if not building.surfaces:
        return "<p>A building without surfaces</p>"
    (left_m, _, _), (_, top_m, _) = building.bounds_m
    size_m = np.ptp(building.bounds_m, axis=0)[:2]
    scale = SIDE_PIXELS / max(size_m.max(), 1.0)
    width, height = scale * size_m + 2.0 * MARGIN_PIXELS

    def pixels(x_m: float, y_m: float) -> tuple[float, float]:
        return round(MARGIN_PIXELS + scale * (x_m - left_m), 1), round(
            MARGIN_PIXELS + scale * (top_m - y_m), 1
        )

    parts = [f"<p>{size_m[0]:.1f} x {size_m[1]:.1f} m, {len(building.surfaces):,} surfaces</p>"]
    for storey in building.storeys:
        parts.append(
            f'<figure style="display:inline-block;margin:0"><svg width="{width:.0f}" height="{height:.0f}">'
        )
        cut = section(building, storey.elevation_m + storey.height_m / 2.0)
        for ends_m, thickness_m, owner in zip(*cut, strict=True):
            (x1, y1), (x2, y2) = (pixels(*end_m) for end_m in ends_m)
            parts.append(
                f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="currentColor"'
                f' stroke-width="{max(scale * thickness_m, 0.7):.1f}">'
                f"<title>{escape(str(building.surfaces[owner].slab))}</title></line>"
            )
        for ap in (ap for ap in aps if building.storey_at(ap.position_m[2]) == storey):
            x, y = pixels(*ap.position_m[:2])
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="#0072B2"/>')
            parts.append(f'<text x="{x + 6}" y="{y}" font-size="11" fill="#0072B2">{escape(ap.name)}</text>')
        parts.append(f"</svg><figcaption>Floor {storey.floor}</figcaption></figure>")
    parts += [f"<div>{escape(note)}</div>" for note in building.assumptions]
    return f"<div>{''.join(parts)}</div>"

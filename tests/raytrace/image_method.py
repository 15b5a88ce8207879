"""The image method at its plainest: every sequence of surfaces, 3-D field vectors, and slabs from `tmm`."""

from itertools import pairwise, product

import numpy as np
import shapely
import tmm

from tests.raytrace.rooms import LIGHT_M_PER_S, WAVELENGTH_M, WAVENUMBER_PER_M, free_space


class Sheet:
    def __init__(self, surface):
        self.normal, self.origin_m, self.slab = surface.normal, surface.outline_m[0], surface.slab
        self.axes = np.linalg.svd(self.normal[None])[2][1:].T
        self.shape = shapely.Polygon(surface.outline_m @ self.axes, [h @ self.axes for h in surface.holes_m])

    def height_m(self, point_m):
        return (point_m - self.origin_m) @ self.normal

    def meet(self, start_m, end_m):
        before_m, after_m = self.height_m(start_m), self.height_m(end_m)
        if before_m * after_m >= 0:
            return None
        point_m = start_m + (end_m - start_m) * before_m / (before_m - after_m)
        return point_m if shapely.contains_xy(self.shape, *(point_m @ self.axes)) else None

    def scatter(self, field, direction, kind):
        """The field after a reflection ("r") or a crossing ("t"), and the delay that the thickness adds."""
        cosine = abs(direction @ self.normal)
        layers = self.slab.layers[:: 1 if direction @ self.normal < 0 else -1]
        permittivities = np.array([layer.material.complex_permittivity(2.4e9) for layer in layers])
        thicknesses_m = np.array([layer.thickness_m for layer in layers])
        # tmm works under exp(-jωt).
        stack = [1, *np.sqrt(permittivities.conj()), 1], [np.inf, *thicknesses_m, np.inf]
        te, tm = (np.conj(tmm.coh_tmm(pol, *stack, np.arccos(cosine), WAVELENGTH_M)[kind]) for pol in "sp")
        after = direction - 2 * (direction @ self.normal) * self.normal if kind == "r" else direction
        s = np.cross(direction, self.normal)
        s /= np.linalg.norm(s)
        field = te * (field @ s) * s + tm * (field @ np.cross(s, direction)) * np.cross(s, after)
        inside_m = thicknesses_m @ np.sqrt(permittivities - 1 + cosine**2).real if kind == "t" else 0.0
        depth_m = thicknesses_m.sum() * cosine
        return field * np.exp(1j * WAVENUMBER_PER_M * depth_m), (inside_m - depth_m) / LIGHT_M_PER_S


def _vertical(direction):
    down = direction * direction[2] - (0, 0, 1)
    return down / np.linalg.norm(down)


def _corners_m(sequence, ap_m, point_m):
    images_m = [ap_m]
    for sheet in sequence:
        images_m.append(images_m[-1] - 2 * sheet.height_m(images_m[-1]) * sheet.normal)
    corners_m = [point_m]
    for sheet, image_m in zip(sequence[::-1], images_m[:0:-1], strict=True):
        if (corner_m := sheet.meet(image_m, corners_m[0])) is None:
            return None
        corners_m.insert(0, corner_m)
    return [ap_m, *corners_m]


def all_paths(surfaces, ap_m, point_m, reflections):
    """Rows of (length in m, delay in ns, amplitude, mechanisms, vertices), shortest first."""
    sheets, rows = [Sheet(surface) for surface in surfaces], []
    for sequence in (s for order in range(reflections + 1) for s in product(sheets, repeat=order)):
        if any(a is b for a, b in pairwise(sequence)):
            continue
        if (corners_m := _corners_m(sequence, ap_m, point_m)) is None:
            continue
        field, length_m, delay_s, letters, vertices_m = None, 0.0, 0.0, "", [ap_m]
        for (start_m, end_m), ends in zip(
            pairwise(corners_m), pairwise([None, *sequence, None]), strict=True
        ):
            length_m += (leg_m := np.linalg.norm(end_m - start_m))
            direction = (end_m - start_m) / leg_m
            field = _vertical(direction) if field is None else field
            met = [(sheet.meet(start_m, end_m), sheet, "t") for sheet in sheets if sheet not in ends]
            met = sorted((m for m in met if m[0] is not None), key=lambda m: m[0] @ direction)
            for place_m, sheet, kind in met + ([(end_m, ends[1], "r")] if ends[1] else []):
                field, extra_s = sheet.scatter(field, direction, kind)
                delay_s, letters, vertices_m = (
                    delay_s + extra_s,
                    letters + kind.upper(),
                    [*vertices_m, place_m],
                )
        delay_s = max(delay_s + length_m / LIGHT_M_PER_S, np.linalg.norm(point_m - ap_m) / LIGHT_M_PER_S)
        amplitude = field @ _vertical(direction) * free_space(length_m)
        rows.append((length_m, 1e9 * delay_s, amplitude, letters, np.array([*vertices_m, point_m])))
    return sorted(rows, key=lambda row: row[0])

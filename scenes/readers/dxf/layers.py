"""Which layers of a drawing hold its walls."""

import re
from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, unknown
from scenes._support.names import listing, name_key
from scenes.readers.dxf.measures import completes, doubling, lengths_of, segments_of
from scenes.readers.dxf.strokes import Drawing, Stroke
from scenes.repair.draft import Draft
from scenes.repair.labels import OPENINGS, Label, material_in, role_in, roles_in, words_of
from scenes.settings import Settings

WALL_ROLES = ("wall", "exterior", "core", "column", "cubicle")
_WALL_MATERIALS = ("concrete", "brick", "plasterboard", "stud_wall")
_CENTRE_LINES = r"\b(cntr|cent(er|re) ?(lines?)?|cl)$"


def named_layers(layers: list[str], settings: Settings) -> list[str]:
    """The layers that `--layers` names. One flag may list several, with commas."""
    keys = {name_key(layer): layer for layer in layers}
    named = []
    for text in settings.layers:
        for pattern in [text] if name_key(text) in keys else text.split(","):
            wanted = name_key(pattern)
            found = [
                layer
                for key, layer in keys.items()
                if wanted in (key, key.rpartition("$")[2]) or fnmatchcase(key, wanted)
            ]
            if not found:
                raise InputError(f"--layers: {unknown('layer', pattern.strip(), layers)}")
            named += found
    return named


def wall_layers(by_layer: dict[str, list[Stroke]], drawing: Drawing, draft: Draft) -> set[str]:
    """By `--layers`; else by name and `--material`; else those without a telling name, doubled if any is."""
    drawn = {layer: ends for layer, strokes in by_layer.items() if len(ends := segments_of(strokes))}
    if drawing.references:
        if not draft.settings.layers and not any(role_in(layer) in WALL_ROLES for layer in drawn):
            raise InputError(
                f"has no wall layer, but refers to {listing(drawing.references)}; bind it, or load that"
            )
        draft.tell(f"left out the external references {listing(drawing.references)}")
    if not drawn:
        if drawing.solids:
            raise InputError(
                "holds only ACIS solids, which are not read; export it as OBJ or IFC, or as a 2-D plan"
            )
        raise InputError(
            "has no lines in its model space"
            + (" within --crop" if draft.settings.crop else "; paper space and text are not read")
        )
    palette = draft.palette
    chosen = named_layers(list(drawn), draft.settings)
    if not chosen:
        shown = [layer for layer in drawn if layer not in drawing.hidden] or list(drawn)
        plain = [layer for layer in shown if not role_in(layer)]
        chosen = [layer for layer in shown if role_in(layer) in WALL_ROLES]
        faces = [layer for layer in chosen if not re.search(_CENTRE_LINES, words_of(layer))]
        chosen = faces if any(role_in(layer) != "column" for layer in faces) else chosen
        has_walls = any(role_in(layer) != "column" for layer in chosen)
        by_material = [layer for layer in plain if material_in(layer) in _WALL_MATERIALS]
        # Beside a wall layer, bare plaster is a finish.
        chosen += [
            layer for layer in by_material if not (has_walls and name_key(layer) in ("plaster", "putz"))
        ]
        if not has_walls and not by_material:
            chosen += [layer for layer in plain if doubling(drawn[layer]).distance] or plain
        elif walls := [drawn[layer] for layer in chosen]:
            chosen += [layer for layer in plain if completes(drawn[layer], np.concatenate(walls))]
        chosen += [
            layer
            for layer in drawn
            if palette.assigned(layer, wildcard=False) and role_in(layer) not in OPENINGS
        ]
        chosen = chosen or [layer for layer in shown if role_in(layer) == "window"]
    chosen = [layer for layer in dict.fromkeys(chosen) if not palette.is_left_out(wall_label(layer))]
    if not chosen:
        raise InputError(
            f"has no layer that looks like walls; name one with --layers, from {listing(list(drawn))}"
        )
    if not draft.settings.layers:
        _check_one_storey(by_layer, chosen)
    unused = [layer for layer in drawn if layer not in chosen and role_in(layer) not in OPENINGS]
    draft.tell(f"took the walls from the layers {listing(chosen)}")
    draft.note(len(unused), "left out {} layers: " + listing(unused))
    return set(chosen)


def wall_label(layer: str) -> Label:
    return Label(role_in(layer) if role_in(layer) in (*WALL_ROLES, "window") else "wall", (layer,))


def opening_role(stroke: Stroke) -> str:
    """ "door", "window", "opening" for a layer that holds both, or ""."""
    role = stroke.role or role_in(stroke.layer)
    is_mixed = not stroke.role and {"door", "window"} <= roles_in(stroke.layer).keys()
    return "" if role not in OPENINGS else "opening" if is_mixed else role


def _check_one_storey(by_layer: dict[str, list[Stroke]], chosen: list[str]) -> None:
    """Layers that differ only in a number, and whose lines largely coincide, are storeys over each other."""
    for pair in combinations(chosen, 2):
        if words_of(pair[0]) != words_of(pair[1]) or not all(re.search(r"\d", layer) for layer in pair):
            continue
        first, second = (segments_of([s for s in by_layer[layer] if s.fill is None]) for layer in pair)
        if len(first) and len(second) and min(_share_on(first, second), _share_on(second, first)) > 0.25:
            raise InputError(
                f"draws {pair[0]!r} and {pair[1]!r} over each other, as storeys are; choose with --layers"
            )


def _share_on(lines: Floats, others: Floats) -> float:
    """Of the lines' length, that which runs along the others."""
    tree, reach = shapely.STRtree(shapely.linestrings(others)), 1e-4 * np.ptp(others, axis=(0, 1)).max()
    probes = [shapely.points(share * lines[:, 0] + (1.0 - share) * lines[:, 1]) for share in (0.3, 0.7)]
    on = np.intersect1d(*(tree.query(points, "dwithin", reach)[0] for points in probes))
    return float(lengths_of(lines)[on].sum() / lengths_of(lines).sum())


def other_storeys(layers: list[str], chosen: set[str]) -> set[str]:
    """The layers that are numbered like walls which were not chosen, such as L2-DOOR beside L1-WALL."""
    numbers = {layer: tuple(re.findall(r"\d+", layer)) for layer in layers}
    words, own = {words_of(layer) for layer in chosen}, {numbers[layer] for layer in chosen}
    others = {numbers[layer] for layer in layers if words_of(layer) in words and role_in(layer)} - own - {()}
    return {layer for layer in layers if numbers[layer] in others}

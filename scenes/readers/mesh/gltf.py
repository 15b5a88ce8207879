"""What a glTF file needs beyond what trimesh reads: its required extensions, and instances on the GPU.

An extension that a file requires changes what it means. Those of looks do not matter here, instancing is
written out as plain nodes, and any other is refused.
"""

import base64
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from scenes._support.errors import InputError
from scenes._support.limits import MAX_PARTS, check_count

INSTANCING = "EXT_mesh_gpu_instancing"
_OF_LOOKS = re.compile(r"[A-Z]+_(materials?|textures?|lights?|techniques|xmp)(_\w+)?")
_FLOAT = 5126
_MODES = {
    0: "point sets",
    1: "lines",
    2: "lines",
    3: "lines",
    6: "triangle fans",
}  # Those that trimesh skips.


def load_gltf(path: Path) -> tuple[Any, Counter[str]]:
    """The trimesh scene of a .gltf or .glb file, and what it leaves out."""
    import trimesh

    data = path.read_bytes()
    is_binary = data.startswith(b"glTF")
    end = 20 + int.from_bytes(data[12:16], "little")
    document = json.loads(data[20:end] if is_binary else data)
    for name in document.get("extensionsRequired", ()):
        if re.search("draco|meshopt", name):
            raise InputError("its meshes are compressed; export it without Draco or meshopt compression")
        if name != INSTANCING and not _OF_LOOKS.fullmatch(name):
            raise InputError(f"requires the extension {name}, which is not read; export it without that")
    modes = (part.get("mode") for mesh in document.get("meshes", ()) for part in mesh.get("primitives", ()))
    unread = Counter(_MODES[mode] for mode in modes if mode in _MODES)
    instanced = [node for node in document.get("nodes", ()) if INSTANCING in node.get("extensions", {})]
    if not instanced:
        return trimesh.load_scene(path, process=False), unread
    resolver = trimesh.resolvers.FilePathResolver(str(path))
    buffers = []
    for buffer in document["buffers"]:
        uri = buffer.setdefault("uri", "data:;base64," + base64.b64encode(data[end + 8 :]).decode())
        buffers.append(base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else resolver[uri])
        if is_binary:
            buffer["uri"] = "data:;base64," + base64.b64encode(buffers[-1][: buffer["byteLength"]]).decode()
    for node in instanced:
        _write_out(node, document, buffers)
    plain = io.BytesIO(json.dumps(document).encode())
    return trimesh.load_scene(plain, "gltf", resolver=resolver, process=False), unread


def _write_out(node: dict[str, Any], document: dict[str, Any], buffers: list[bytes]) -> None:
    """Give a node one child for each of its instances."""
    attributes = node["extensions"].pop(INSTANCING)["attributes"]
    poses = {}
    for name, size in (("translation", 3), ("rotation", 4), ("scale", 3)):
        if name.upper() in attributes:
            accessor = document["accessors"][attributes[name.upper()]]
            if accessor["componentType"] != _FLOAT or "sparse" in accessor:
                raise InputError("its instances are quantised or sparse; export it without GPU instancing")
            check_count(len(document["nodes"]) + accessor["count"], MAX_PARTS, "instances")
            view = document["bufferViews"][accessor["bufferView"]]
            offset = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
            strides = (view.get("byteStride", 4 * size), 4)
            poses[name] = np.ndarray(
                (accessor["count"], size), "<f4", buffers[view["buffer"]], offset, strides
            ).tolist()
    mesh = node.pop("mesh")
    for pose in zip(*poses.values(), strict=True):
        node.setdefault("children", []).append(len(document["nodes"]))
        document["nodes"].append({"mesh": mesh, **dict(zip(poses, pose, strict=True))})

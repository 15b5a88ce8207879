"""Triangle meshes."""

import lazy_loader

SUFFIXES = (".obj", ".stl", ".ply", ".gltf", ".glb", ".dae")

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"reader": ["parse", "build"]})

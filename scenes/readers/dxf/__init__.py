"""DXF drawings."""

import lazy_loader

SUFFIXES = (".dxf",)
OPTIONS = ("layers", "crop")

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"reader": ["parse", "build"]})

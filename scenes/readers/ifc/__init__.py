"""IFC building models."""

import lazy_loader

SUFFIXES = (".ifc", ".ifczip")

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"reader": ["parse", "build"]})

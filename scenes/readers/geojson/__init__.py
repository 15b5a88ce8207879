"""GeoJSON plans and zipped indoor maps."""

import lazy_loader

SUFFIXES = (".geojson", ".json", ".zip")
OPTIONS = ("layers", "crop")  # For a DXF that a GIS program saved as GeoJSON.

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"reader": ["parse", "build"]})

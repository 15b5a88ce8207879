"""GeoJSON plans and zipped indoor maps."""

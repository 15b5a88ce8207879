"""Where rays go: beams, the corners of paths, and the facets that they cross."""

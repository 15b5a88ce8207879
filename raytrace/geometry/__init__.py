"""From a building to the facets, edges and voxels that the kernels read."""

"""What happens to a ray's field: antennas, slabs and edges."""

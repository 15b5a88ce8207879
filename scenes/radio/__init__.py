"""Materials, antennas, bands, receivers and access points."""

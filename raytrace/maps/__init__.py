"""Radio maps: their features, their grid and their file."""

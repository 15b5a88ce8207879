"""Maps fitted to measurements."""

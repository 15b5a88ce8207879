"""Saving a building for other programs, or for editing."""

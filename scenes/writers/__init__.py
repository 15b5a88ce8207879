"""Saving tables, and saving a building for other programs or for editing."""

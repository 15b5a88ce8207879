"""A site: a building with its access points and settings."""

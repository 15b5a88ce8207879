"""Scans: reading logs into one table with a row per scan."""

"""Accuracy studies: sweeps over sites, receivers and methods, and their reports."""

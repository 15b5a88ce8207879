"""Compiled code for the placement search."""

"""Compiled code, in a folder of its own so that no other change makes it compile again."""

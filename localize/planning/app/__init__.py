"""The live planner page."""

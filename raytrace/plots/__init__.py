"""Pictures of plans, maps and rays."""

"""From what was drawn to slabs on centre planes that meet exactly. Every reader shares these steps."""

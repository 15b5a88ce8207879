"""From what was drawn to slabs on centre planes that meet exactly. Every reader shares these steps.

A reader turns its file into panels: flat shapes with a label (`panels`, `labels`). Opposite faces are paired
into slabs (`pairing`), slabs that touch become one (`stacking`), and edges are moved to meet (`joints`).
`draft` takes the last steps, and asks `palette` for the materials. The thresholds in this folder are sizes
from ordinary building practice, checked on the plans of `benchmarks.imports`.
"""

"""The compiled core of the tracer. It checks no bounds and allocates nothing: `raytrace.tracer` does both."""

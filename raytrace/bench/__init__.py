"""Timing the tracer on a site, stage by stage and beside a peer."""

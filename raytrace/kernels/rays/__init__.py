"""Launched rays, which estimate in sum the power of all the paths that are not solved one by one."""

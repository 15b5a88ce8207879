"""Running the kernels: each AP's beams against tiles of receivers, on threads or a cluster."""

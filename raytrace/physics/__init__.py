"""Physics that needs no ray: slab coefficients, the diffuse tail and a receiver's detection."""

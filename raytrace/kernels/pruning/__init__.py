"""Upper bounds on power, which skip work and never change a result."""

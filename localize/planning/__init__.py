"""Planning a deployment: the error to expect, and where the APs should go."""

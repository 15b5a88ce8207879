"""Units of length, and the step between degrees and metres."""

"""Following a station along a walk."""

"""What any program needs: errors, files, limits, progress and the plumbing of commands."""

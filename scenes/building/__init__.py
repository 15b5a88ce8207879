"""The building that every reader ends in, and its sections from above."""

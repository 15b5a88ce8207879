"""Tables as people save them: read in one place and written in one place."""

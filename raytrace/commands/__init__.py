"""The subcommands of `raytrace`. Each imports what it needs, so that `--help` is instant."""

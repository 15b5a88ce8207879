"""The subcommands of `localize`. Each imports what it needs, so that `--help` is instant."""

"""The `lattice` command: one file a subcommand, each a thin wrapper of a public function."""

"""Train on lattice datasets, and tag text."""

"""What `lattice check` finds, as data."""

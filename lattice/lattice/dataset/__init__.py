"""Lattice samples: building them from a corpus and a lexicon, and reading them back."""

"""Lattices, checks and scores as HTML."""

"""Moved to `shards`."""

from lattice.dataset.shards import integers, whole_column

__all__ = ["integers", "whole_column"]

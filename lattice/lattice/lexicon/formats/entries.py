"""Moved to `lattice.lexicon.options`."""

from lattice.lexicon.options import MAX_WORD

__all__ = ["MAX_WORD"]

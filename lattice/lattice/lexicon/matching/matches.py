"""Moved to `trie`."""

from lattice.lexicon.matching.trie import Match, Matches, as_texts

__all__ = ["Match", "Matches", "as_texts"]

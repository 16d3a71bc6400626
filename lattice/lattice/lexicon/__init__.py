"""Vector files and word lists in, a compiled lexicon out."""

"""A corpus and a lexicon in, shards of lattice samples out."""

"""One reader a lexicon format. Each yields `Entries`, and counts what it skips in a `Tally`."""

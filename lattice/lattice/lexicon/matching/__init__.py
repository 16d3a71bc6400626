"""Finding a lexicon's words in text."""

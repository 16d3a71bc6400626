"""A text with its entities and words, laid out for a notebook, a page or a terminal."""

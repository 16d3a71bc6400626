"""The vectors of words, characters and bigrams."""

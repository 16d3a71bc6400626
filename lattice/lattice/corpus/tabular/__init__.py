"""What the columns of a table mean, for reading a corpus and for writing predictions beside it."""

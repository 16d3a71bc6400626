"""Which files a corpus has, and which split each belongs to."""

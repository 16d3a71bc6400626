"""Opening users' files: compression, archives and encodings, all known by content."""

"""One reader per format. Each yields `Entries`, and counts what it skips in a `ReadLog`."""

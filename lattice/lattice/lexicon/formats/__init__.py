"""One reader per format. Each yields rows, and counts what it skips in a `ReadLog`."""

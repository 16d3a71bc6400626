"""One reader per format. Each yields `ListRow`s or `VectorRows`, and counts what it skips in a `ReadLog`."""

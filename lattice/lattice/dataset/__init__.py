"""A built dataset, opened for reading."""

"""Numerical operations: each has a plain torch reference, and a faster way on some device."""

"""Numerical operations: each has a plain torch reference, and CPU and GPU kernels."""

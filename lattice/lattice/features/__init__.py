"""Text to the arrays that a network reads."""

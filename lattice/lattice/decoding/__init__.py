"""A network's scores to entities and their probabilities."""

"""The torch modules that models are assembled from."""

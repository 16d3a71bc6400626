"""What is in a dataset or a prediction, as data and as pictures."""

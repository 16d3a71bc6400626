"""A training run: its loop, objectives, optimisers and checkpoints."""

"""Text to entities, with no torch. A back end only turns arrays into scores."""

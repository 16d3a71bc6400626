"""From states to entities. A decoder owns its projection, its targets and its loss."""

"""What a run learns: gold entities, teachers' probabilities, or masked words."""

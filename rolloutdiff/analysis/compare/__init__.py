"""What changed between checkpoints, and whether the gain is real."""

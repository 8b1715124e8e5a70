"""Conduct: features of a rollout's form and course, whatever its words."""

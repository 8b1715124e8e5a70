"""Conduct: what a rollout does, whatever its words, such as an empty answer or a loop."""

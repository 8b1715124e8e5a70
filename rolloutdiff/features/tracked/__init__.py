"""Behaviours that the user defines: how a definition is read, and how one rollout is tested."""

"""`--track`: apply the user's definitions to the rollouts of open stores."""

from rolloutdiff.commands.tracking.marking import mark_rollouts

__all__ = ["mark_rollouts"]

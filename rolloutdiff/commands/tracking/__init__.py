"""`--track`: apply the user's definitions to the rollouts of open stores."""

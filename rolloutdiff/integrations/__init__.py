"""Where a live run's notices go: into a trainer, to W&B, or to a webhook."""

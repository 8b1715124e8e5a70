"""Stage 1: which features and measures changed, live and in retrospect."""

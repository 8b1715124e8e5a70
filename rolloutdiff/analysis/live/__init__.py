"""What to tell someone who follows a live run: one notice a behaviour."""

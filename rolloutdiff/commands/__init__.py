"""What each command does: open the dumps, call the analysis, and save the result."""

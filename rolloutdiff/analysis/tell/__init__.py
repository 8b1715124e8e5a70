"""Stage 4: title, cite and rank the behaviours, and give the run its verdict."""

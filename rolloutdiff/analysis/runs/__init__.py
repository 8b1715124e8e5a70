"""Several runs side by side: each behaviour under one name, measured in every run."""

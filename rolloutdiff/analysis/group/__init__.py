"""Stage 2: which of the changed features are one behaviour."""

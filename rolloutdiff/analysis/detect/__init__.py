"""Which features changed, live and in retrospect, and which of them are one behaviour."""

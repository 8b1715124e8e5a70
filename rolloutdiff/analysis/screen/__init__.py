"""Which features changed or are favoured, and which of them are one behaviour."""

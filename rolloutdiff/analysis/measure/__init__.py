"""What is known of one behaviour in one run."""

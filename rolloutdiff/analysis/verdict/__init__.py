"""From evidence to severity, status and advice."""

"""Typed results as terminal text, JSON, HTML, Markdown, frames and plots. No statistics here."""

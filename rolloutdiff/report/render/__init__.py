"""Blocks drawn for a terminal, as HTML and as Markdown. Model text stays text in each."""

"""Lay out the figures of `analysis`: terminal, JSON, CSV, Markdown, JUnit and HTML."""

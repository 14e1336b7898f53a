"""Whitespace normalization and character spans."""

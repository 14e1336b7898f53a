"""Retrieval of evidence from a work's wiki page, which adjusts the scores of texts about that work."""

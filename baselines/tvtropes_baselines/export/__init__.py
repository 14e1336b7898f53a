"""Exports: a corpus for Hugging Face `datasets` or spaCy, and a run as a model for inference."""

"""Decoding of the span network's token scores into a spoiler."""

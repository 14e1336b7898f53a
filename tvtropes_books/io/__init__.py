"""File input and output: text decoding, compression and atomic writes."""

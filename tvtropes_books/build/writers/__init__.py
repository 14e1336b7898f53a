"""The second pass of a build: buffered rows are written to the splits and to the works and tropes tables."""

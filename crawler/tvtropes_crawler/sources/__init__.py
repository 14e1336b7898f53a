"""Page sources: the live site and the Wayback Machine."""

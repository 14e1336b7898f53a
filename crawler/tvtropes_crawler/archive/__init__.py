"""Storage: fetch records, their WARC serialization, and the archive directory."""

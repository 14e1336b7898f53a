"""A rate-limited, resumable crawler that lists TV Tropes pages and stores them in WARC files.

>>> from tvtropes_crawler.crawl import Settings, crawl
>>> result = crawl(Settings(limit=10, contact="you@example.org"))
"""

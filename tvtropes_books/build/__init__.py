"""Building a dataset directory from saved pages.

`pipeline` runs the steps in order: `readers`, `extract`, `revisions`, `works`, `writers` and `report`.
"""

from tvtropes_books.build.pipeline import SAMPLE, build
from tvtropes_books.build.settings import Settings

__all__ = ["SAMPLE", "Settings", "build"]

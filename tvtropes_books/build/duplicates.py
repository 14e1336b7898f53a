"""Detection of one trope list under two work names, as when a page is renamed without a redirect."""

from collections import defaultdict
from collections.abc import Mapping

from tvtropes_books.build.extract import Page

# A few entries can match by coincidence, as in the pages of a formulaic series. Below the first count,
# the descriptions must match too.
_MIN_SHARED_ENTRY_COUNT = 8
_MIN_SHARED_ENTRY_COUNT_WITH_DESCRIPTION = 3
_MIN_SHARED_FRACTION = 0.5
_MIN_REDUNDANT_FRACTION = 0.9
# To take linear time, only works that share a description or one of their lowest entry hashes are compared.
_SKETCH_SIZE = 6
_MAX_BUCKET_SIZE = 8


def find_duplicate_works(pages_by_work: Mapping[str, list[Page]]) -> dict[str, str]:
    """Map each work whose list duplicates another's to that work, which is newer or else longer."""

    def get_rank(work: str) -> tuple[object, ...]:
        pages = pages_by_work[work]
        return max(page.timestamp.time for page in pages), sum(page.entry_count for page in pages), work

    buckets: dict[int, list[str]] = defaultdict(list)
    duplicates = {}
    for work in sorted(pages_by_work, key=get_rank, reverse=True):
        pages = pages_by_work[work]
        sketch = sorted(_collect_hashes(pages))[:_SKETCH_SIZE]
        sketch += [page.description_hash for page in pages if page.description_hash]
        candidates = dict.fromkeys(other for value in sketch for other in buckets.get(value, ()))
        matches = (other for other in candidates if _is_same_list(pages, pages_by_work[other]))
        if original := next(matches, None):
            duplicates[work] = original
            continue
        for value in sketch:
            if len(buckets[value]) < _MAX_BUCKET_SIZE:
                buckets[value].append(work)
    return duplicates


def is_redundant(page: Page, other_pages: list[Page]) -> bool:
    """Return whether nearly all entries of `page` are also on `other_pages`."""
    hashes = set(page.entry_hashes)
    return len(hashes & _collect_hashes(other_pages)) >= _MIN_REDUNDANT_FRACTION * len(hashes)


def _is_same_list(pages: list[Page], other_pages: list[Page]) -> bool:
    hashes, other_hashes = _collect_hashes(pages), _collect_hashes(other_pages)
    shared_count = len(hashes & other_hashes)
    descriptions = {page.description_hash for page in pages if page.description_hash}
    has_same_description = any(page.description_hash in descriptions for page in other_pages)
    min_count = _MIN_SHARED_ENTRY_COUNT_WITH_DESCRIPTION if has_same_description else _MIN_SHARED_ENTRY_COUNT
    return shared_count >= max(min_count, _MIN_SHARED_FRACTION * max(len(hashes), len(other_hashes)))


def _collect_hashes(pages: list[Page]) -> set[int]:
    return set().union(*(page.entry_hashes for page in pages))

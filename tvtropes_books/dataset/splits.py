"""Deterministic 80/10/10 assignment to the train, validation and test splits."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import count

SPLITS = ("train", "validation", "test")
UNLABELLED = "unlabelled"
_SPLIT_BY_BUCKET = ("train",) * 8 + ("validation", "test")


def compute_stable_hash(key: str) -> int:
    """Return a 64-bit hash of `key` that is the same on every machine and in every release."""
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest())


def assign_split(key: str) -> str:
    """Return the split for `key` from its hash alone, so a work keeps its split when the crawl grows.

    Letter case is ignored, as it is in the site's page names.
    """
    return _SPLIT_BY_BUCKET[compute_stable_hash(key.lower()) % 10]


def iter_stratified_splits(stratum: str) -> Iterator[str]:
    """Yield a split for each successive entry of `stratum`. Every block of ten is a shuffled 8/1/1."""
    for block in count():
        hashes = [compute_stable_hash(f"{stratum} {block} {bucket}") for bucket in range(10)]
        yield from (split for _, split in sorted(zip(hashes, _SPLIT_BY_BUCKET, strict=True)))

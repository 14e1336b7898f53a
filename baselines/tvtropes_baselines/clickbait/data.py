"""The train and held-out split of labelled posts, and the fingerprints that identify training posts."""

import re
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from hashlib import sha256
from heapq import nlargest
from pathlib import Path

from tvtropes_baselines import runs
from tvtropes_baselines.clickbait.posts import Post, read_posts
from tvtropes_books import UserError
from tvtropes_books.dataset.splits import compute_stable_hash

SEEN_FILE, TRAINED, HELD_OUT = "seen.json", "trained", "held_out"  # the file of fingerprints, and its keys
HELD_OUT_DIVISOR = 10


def compute_fingerprints(posts: Iterable[Post]) -> set[int]:
    """Hash the text of each post together with each of the three longest sentences of its article.

    The text alone is not unique, because a generic teaser is reused for many articles. A post without an
    article is hashed with the empty string.
    """
    return {
        compute_stable_hash(f"{_to_letters(post.text)} {sentence}")
        for post in posts
        for sentence in nlargest(3, map(_to_letters, re.split("[.!?]", "".join(post.paragraphs))), key=len)
        if sentence or not any(post.paragraphs)
    }


def _to_letters(text: str) -> str:
    """Return the case-folded letters and digits of `text`."""
    return re.sub(r"[\W_]+", "", text.casefold())


def is_seen(post: Post, fingerprints: Set[int]) -> bool:
    """Return whether `post`, with or without its article, has one of `fingerprints`."""
    return not fingerprints.isdisjoint(compute_fingerprints([post, Post(post.text)]))


def load_seen_fingerprints(directory: Path, *keys: str) -> set[int]:
    """Return the fingerprints under `keys` in the `SEEN_FILE` of a submodel `directory`, if it has one."""
    stored = runs.read_json(directory / SEEN_FILE) if (directory / SEEN_FILE).exists() else {}
    return {fingerprint for key in keys for fingerprint in stored.get(key, ())}


@dataclass(frozen=True)
class PostSplit:
    """The posts of the file `path`, divided into training and held-out posts."""

    path: Path
    train: list[Post]
    held_out: list[Post]

    def get_metadata(self) -> dict[str, str | int]:
        """Return the description of the data that a run stores, and compares before it resumes."""
        return {
            "file": self.path.name,
            "sha256_of_posts": sha256(repr((self.train, self.held_out)).encode()).hexdigest(),
            "train_posts": len(self.train),
            "held_out_posts": len(self.held_out),
        }

    def check_types(self, read_article: bool) -> None:
        """Raise `UserError` if the training posts are unsuitable for a type classifier.

        They need two types and, with `read_article`, an article for at least half the posts of each type.
        """
        counts = Counter(post.type for post in self.train)
        if len(counts) < 2:
            raise UserError(
                f"{self.path}: every training post has the type {min(counts)}, "
                "and a classifier needs two types. Pass --only spoilers."
            )
        for spoiler_type, count in Counter(p.type for p in self.train if not any(p.paragraphs)).items():
            if read_article and count > counts[spoiler_type] / 2:
                raise UserError(
                    f"{self.path}: {count:,} of {counts[spoiler_type]:,} {spoiler_type} training posts "
                    "have no article, which would leak their type to the classifier. Omit --read-article."
                )


def split_posts(
    path: Path, spoilers: bool, exclude: Path | None = None, limit: int | None = None
) -> PostSplit:
    """Read labelled posts, and hold out a tenth by a hash of their text, so that duplicates stay together.

    Args:
        path: A JSON Lines file of posts with their types.
        spoilers: Whether to require and read the gold spoilers too.
        exclude: A file of posts to drop from both sets.
        limit: The maximum number of distinct post texts to use.

    Raises:
        UserError: A line is invalid, or fewer than two distinct posts remain.
    """
    posts = list(read_posts(path, types=True, spoilers=spoilers))
    if exclude:
        excluded = list(read_posts(exclude))
        excluded_keys, fingerprints = {post.key for post in excluded}, compute_fingerprints(excluded)
        posts = [post for post in posts if post.key not in excluded_keys and not is_seen(post, fingerprints)]
    keys = sorted({post.key for post in posts}, key=compute_stable_hash)[:limit]
    if len(keys) < 2:
        raise UserError(f"{path}: training needs at least two different posts, but there are {len(keys)}")
    held_out_count = max(1, len(keys) // HELD_OUT_DIVISOR)
    held_out, train = set(keys[:held_out_count]), set(keys[held_out_count:])
    return PostSplit(path, [p for p in posts if p.key in train], [p for p in posts if p.key in held_out])

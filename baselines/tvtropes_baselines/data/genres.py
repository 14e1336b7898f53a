"""Goodreads' ten genre groups, and the two genre encodings of the paper's section 4.3."""

from collections.abc import Mapping
from pathlib import Path

from tvtropes_books import UserError, load_works
from tvtropes_books.records import GENRES

_WORDS = "children comics fantasy fiction history mystery fact poetry romance youth"
GENRE_WORDS = dict(zip(GENRES, _WORDS.split(), strict=True))
"""The word that represents each genre group in a model's input text."""
GenreVotes = Mapping[str, float]
"""The number of readers' votes for each genre group of a work."""


def validate_genre_votes(votes: object) -> GenreVotes:
    """Return the groups of `votes` that have a positive count. Goodreads' file has some negative counts.

    Raises:
        TypeError: `votes` is not a mapping to numbers.
        ValueError: A key is not a genre group.
    """
    if not isinstance(votes, Mapping):
        raise TypeError("genres must be an object that maps each genre group to its votes")
    if unknown := votes.keys() - GENRE_WORDS.keys():
        raise ValueError(f"the genre group {min(unknown)!r} is not one of: {'; '.join(GENRE_WORDS)}")
    return {group: count for group, count in votes.items() if count > 0}


def load_genre_votes(works_table: Path) -> dict[str, GenreVotes]:
    """Map each work in a dataset's `works_table` that has genres to one vote for each of them.

    Raises:
        UserError: The table has an unknown genre group.
    """
    try:
        works = load_works(works_table)
        return {w.work: validate_genre_votes(dict.fromkeys(w.genres, 1)) for w in works if w.genres}
    except ValueError as error:
        raise UserError(f"{works_table}: {error}") from error


def compute_genre_vector(votes: GenreVotes) -> list[float]:
    """Return each group's fraction of `votes`, in the order of `GENRE_WORDS`. No votes give all zeros."""
    total = sum(votes.values())
    return [votes.get(group, 0) / total if total else 0.0 for group in GENRE_WORDS]


def format_genre_list(votes: GenreVotes) -> str:
    """Return the comma-separated words of the groups that have `votes`, by descending count."""
    groups = [group for group in GENRE_WORDS if votes.get(group, 0) > 0]
    return ", ".join(GENRE_WORDS[group] for group in sorted(groups, key=lambda group: -votes[group]))

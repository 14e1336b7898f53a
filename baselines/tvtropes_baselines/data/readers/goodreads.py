"""The Goodreads spoiler corpus (Wan, Misra, Nakashole and McAuley 2019) and its file of genres."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import orjson

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import validate_genre_votes
from tvtropes_books import UserError
from tvtropes_books.io.tables import Row, Table
from tvtropes_books.text.normalization import normalize_whitespace

Record = TypeVar("Record")


def read_genres(path: Path) -> dict[str, bytes]:
    """Return each book's genre votes by its id, serialized as JSON because there are two million books."""
    return dict(_parse_rows(path, _parse_book, "book"))


def read_reviews(path: Path, genres: Mapping[str, bytes]) -> Iterator[Document]:
    """Yield the non-empty reviews. A review's own `genres` field takes precedence over `genres`."""
    reviews = _parse_rows(path, partial(_parse_review, genres=genres), "review")
    return (review for review in reviews if review.sentences)


def _parse_book(row: Row) -> tuple[str, bytes]:
    # orjson's buffers are far larger than their content, so keep a copy.
    return str(row["book_id"]), bytes(memoryview(orjson.dumps(validate_genre_votes(row["genres"]))))


def _parse_review(row: Row, genres: Mapping[str, bytes]) -> Document:
    sentences, labels = [], []
    for label, text in row["review_sentences"]:
        if label not in (0, 1) or not isinstance(text, str):
            raise ValueError("a sentence must be a list of its label, 0 or 1, and its text")
        if text := normalize_whitespace(text):
            sentences.append(text)
            labels.append(bool(label))
    book_id = str(row["book_id"])
    votes = validate_genre_votes(row.get("genres") or {}) or orjson.loads(genres.get(book_id, b"{}"))
    return Document(sentences, genres=votes, work=book_id, labels=labels, id=str(row.get("review_id") or ""))


def _parse_rows(path: Path, parse_row: Callable[[Row], Record], record_type: str) -> Iterator[Record]:
    """Apply `parse_row` to each row, and convert its errors to a `UserError` that names the row."""
    table = Table(path, ["book_id"])
    for number, row in table.read_rows():
        try:
            yield parse_row(row)
        except KeyError as error:
            raise UserError(f"{table.locate_row(number)}: the field {error} is missing") from error
        except (TypeError, ValueError) as error:
            raise UserError(f"{table.locate_row(number)}: not a valid {record_type} ({error})") from error

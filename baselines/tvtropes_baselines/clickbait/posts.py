"""Clickbait posts: reading and validating them, and normalizing their text for a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tvtropes_books import UserError
from tvtropes_books.io.tables import Row, Table
from tvtropes_books.io.text import open_text

# Copies of the corpus differ in their quotation marks, in ways that correlate with the spoiler type.
_QUOTES = str.maketrans(dict.fromkeys('"“”‘’', "'"))
_QUESTION_WORD = re.compile(r"\b(?:how(?: much\b| many\b)?|what|when|where|which|who|whom|whose|why)\b")


def normalize_quotes(text: str) -> str:
    """Replace every quotation mark in `text` by an apostrophe, which changes no offset."""
    return text.translate(_QUOTES)


def normalize_post(text: str) -> str:
    """Collapse the whitespace of `text` and normalize its quotation marks."""
    return normalize_quotes(" ".join(text.split()))


def rewrite_question(text: str) -> str:
    """Lower-case `text` and move its first question word to the front, as the paper does."""
    text = normalize_post(text).lower()
    match = _QUESTION_WORD.search(text)
    if not match or not match.start():
        return text
    return " ".join([match.group(), *text[: match.start()].split(), *text[match.end() :].split()])


def build_question(text: str, rewrite: bool) -> str:
    """Return the post `text` as the model's question, rewritten if `rewrite` is set."""
    return rewrite_question(text) if rewrite else normalize_post(text)


PHRASE, PASSAGE, MULTI = TYPES = ("phrase", "passage", "multi")
MAX_CHARACTERS = 1_000_000
# Prediction fields, present only if true, that tell `score` about leaked labels.
TYPE_GIVEN, SEEN_IN_TRAINING = "typeGiven", "seenInTraining"

# A paragraph (-1 is the title) and an offset in it. A position is a start and an exclusive end.
Point = tuple[int, int]
Position = tuple[Point, Point]


@dataclass(frozen=True)
class Post:
    """A clickbait post and the article that it links to.

    Attributes:
        text: The post.
        paragraphs: The article's paragraphs.
        title: The article's title.
        uuid: The post's id, which its prediction repeats.
        type: The labelled spoiler type: `phrase`, `passage`, `multi`, or "" if there is none.
        spoiler: The labelled spoiler texts.
        positions: The start and end of each labelled spoiler, as `(paragraph, offset)`.
    """

    text: str
    paragraphs: tuple[str, ...] = ()
    title: str = ""
    uuid: str | int = "post"
    type: str = ""
    spoiler: tuple[str, ...] = ()
    positions: tuple[Position, ...] = ()

    @property
    def key(self) -> str:
        """The normalized text, which duplicates of a post share."""
        return normalize_post(self.text).lower()

    @property
    def size(self) -> int:
        """The number of characters in the post and the article."""
        return len(self.text) + len(self.title) + sum(map(len, self.paragraphs))


@dataclass(frozen=True)
class PostRow:
    """A row of a posts or predictions file. Its getters raise a `UserError` that names `location`."""

    location: str
    uuid: str | int
    fields: Row

    def get_texts(self, name: str) -> tuple[str, ...]:
        """Return the field `name` as strings. A null item becomes "", because positions count it."""
        value = self.fields.get(name)
        items = [] if value is None else value if isinstance(value, list) else [value]
        if not all(item is None or isinstance(item, str) for item in items):
            raise UserError(f'{self.location}: "{name}" must be a text or a list of texts')
        return tuple(item or "" for item in items)

    def get_spoiler_type(self, name: str) -> str:
        """Return the first spoiler type in the field `name`, or "" if there is none."""
        value = next(iter(self.get_texts(name)), "").strip().lower()
        if value and value not in TYPES:
            raise UserError(f'{self.location}: "{name}" is {value[:40]!r}, not phrase, passage or multi')
        return value

    def require_type(self) -> str:
        """Return the labelled spoiler type, which must be present."""
        if spoiler_type := self.get_spoiler_type("tags") or self.get_spoiler_type("spoilerType"):
            return spoiler_type
        raise UserError(f'{self.location}: no "tags" to give the type (phrase, passage or multi)')

    def require_spoiler(self) -> tuple[str, ...]:
        """Return the labelled spoiler texts, which must be present."""
        if any(spoiler := self.get_texts("spoiler")):
            return spoiler
        raise UserError(f'{self.location}: no "spoiler"')

    def get_positions(self) -> tuple[Position, ...]:
        """Return the spoiler positions, skipping any that has no end."""
        try:
            pairs = (pair for pair in self.fields.get("spoilerPositions") or () if len(pair) != 1)
            return tuple(((int(a), int(b)), (int(c), int(d))) for (a, b), (c, d) in pairs)
        except (TypeError, ValueError) as error:
            expected = "[[paragraph, offset], [paragraph, offset]]"
            raise UserError(f'{self.location}: each of "spoilerPositions" must be {expected}') from error


def read_rows(path: str | Path) -> Iterator[PostRow]:
    """Yield the rows of a posts or predictions file. Each needs a unique `uuid`, or else `id`."""
    table = Table(path, ["postText", "spoiler", "spoilerType", "tags"])
    first_lines: dict[str | int, int] = {}
    for number, fields in table.read_rows():
        location, uuid = table.locate_row(number), fields.get("uuid", fields.get("id"))
        if not isinstance(uuid, str | int) or uuid == "":
            raise UserError(f'{location}: no "uuid" or "id" to identify the post')
        if (first_line := first_lines.setdefault(uuid, number)) != number:
            raise UserError(f"{location}: the uuid {uuid!r} is already on line {first_line}")
        yield PostRow(location, uuid, fields)
    if not first_lines:
        raise UserError(f"{path}: the file is empty")


def read_posts(path: str | Path, *, types: bool = False, spoilers: bool = False) -> Iterator[Post]:
    """Yield the posts at `path`. `types` and `spoilers` request labels, which every post must then have."""
    for row in read_rows(path):
        post = Post(
            text=" ".join(row.get_texts("postText")),
            paragraphs=row.get_texts("targetParagraphs"),
            title=" ".join(row.get_texts("targetTitle")),
            uuid=row.uuid,
            type=row.require_type() if types else "",
            spoiler=row.require_spoiler() if spoilers else (),
            positions=row.get_positions() if spoilers else (),
        )
        if "postText" not in row.fields:
            raise UserError(f'{row.location}: no "postText"')
        if "targetParagraphs" not in row.fields:
            raise UserError(f'{row.location}: no "targetParagraphs" (give [] for a post without an article)')
        if post.size > MAX_CHARACTERS:
            limit = f"{MAX_CHARACTERS:,} characters"
            raise UserError(f"{row.location}: the article is too long (the limit is {limit})")
        yield post


def read_single_post(text: str, article: str | Path, title: str = "") -> Post:
    """Build a post from the file `article`, split into paragraphs at blank lines, or else at line ends."""
    paragraphs = re.split(r"\n\s*\n", open_text(article, MAX_CHARACTERS).read().strip())
    return Post(text, tuple(paragraphs if len(paragraphs) > 1 else paragraphs[0].split("\n")), title)

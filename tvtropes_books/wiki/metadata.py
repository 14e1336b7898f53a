"""The columns of the works table that come from a work's own page."""

from dataclasses import dataclass
from itertools import tee

from tvtropes_books.records import Span
from tvtropes_books.wiki import names
from tvtropes_books.wiki.credits import extract_creators, select_indexed_author
from tvtropes_books.wiki.dates import extract_year, resolve_date
from tvtropes_books.wiki.description import join_paragraphs, read_description
from tvtropes_books.wiki.indexes import get_genres, get_periods, get_subjects, read_indexes
from tvtropes_books.wiki.markup import Element
from tvtropes_books.wiki.statements import get_medium, iter_statements


@dataclass(frozen=True, slots=True)
class WorkMetadata:
    """The fields of `records.Work` with the same names. A value that the page does not show is None."""

    description: str | None = None
    description_spans: tuple[Span, ...] | None = None
    indexes: tuple[str, ...] | None = None
    creators: tuple[str, ...] | None = None
    year: int | None = None
    decade: int | None = None
    century: int | None = None
    genres: tuple[str, ...] | None = None
    subjects: tuple[str, ...] | None = None


def extract_work_metadata(html: bytes, article: Element, name: str, title: str) -> WorkMetadata:
    """Extract a work's description, authors, date and genres from its page.

    Args:
        html: The complete page, because its indexes follow the part that is parsed.
        article: The page's parsed article.
        name: The page's name, such as `Literature/Emma`.
        title: The work's title.

    Returns:
        The metadata of the work itself. An adaptation never credits or dates it.
    """
    namespace, medium = names.get_namespace(name), get_medium(name)
    index_titles = read_indexes(html, name)
    indexes = tuple(page.removeprefix("Main/") for page in index_titles or ())
    paragraphs = read_description(article)
    description, spans = join_paragraphs(paragraphs)
    # The statements are produced lazily, and both extractors usually stop at the first.
    for_creators, for_year = tee(iter_statements(paragraphs, title, name))
    creators = extract_creators(for_creators, medium)
    if not creators and medium.is_book:
        creators = select_indexed_author(index_titles or {}, description, medium)
    stated_year = extract_year(for_year, paragraphs, medium)
    year, decade, century = resolve_date(stated_year, title, get_periods(namespace, indexes))
    return WorkMetadata(
        description=description or None,
        description_spans=spans if description else None,
        indexes=None if index_titles is None else indexes,
        creators=tuple(creators) or None,
        year=year,
        decade=decade,
        century=century,
        genres=get_genres(namespace, indexes) or None,
        subjects=get_subjects(indexes) or None,
    )

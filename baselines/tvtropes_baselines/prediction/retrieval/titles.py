"""Matching of free-form titles, such as "moonstone, the" or "Dune (Dune, #1) by Frank Herbert", to works."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tvtropes_books.wiki import names

_MAX_TITLE_LENGTH = 300
_BOOK_MEDIUM = "literature"
_NUMBERS = {
    word: str(number)
    for words in ("one two three four five six seven eight nine ten", "i ii iii iv v vi vii viii ix x")
    for number, word in enumerate(words.split(), start=1)
}
_MEDIA = {name: name for name in names.MEDIA} | dict.fromkeys(["book", "novel", "novella"], _BOOK_MEDIUM)
_MEDIA |= {"movie": "film", "tv": "series", "show": "series", "play": "theatre", "game": "videogame"}
_YEAR = r"(?:1[5-9]|20)\d\d"
# A title, and its last suffix: brackets, a year, an author, ": A Novel" or "; or, ...".
_SUFFIX = re.compile(
    rf"(.*\S)\s*(?:[(\[](?P<brackets>[^()\[\]]*)[)\]]|(?<=[\s,])(?P<year>{_YEAR})|\sby\s+(?P<author>\S.*)"
    r"|:\s*an? (?:novel|memoir)|[;:,]\s*or,? .*)",
    re.IGNORECASE,
)
_SEQUEL = re.compile(
    rf"(?!{_YEAR}$)(?:(?:part|pt|chapter|vol|volume|book|season|episode)\.? ?)?#?(?:\d+|{'|'.join(_NUMBERS)})"
)
# The name of each series in "discworld, #8; city watch, #1" or "the expanse book 2".
_SERIES = re.compile(r"(?:^|; ?)([^;]*?),? ?(?:#|\bbook \d)")
_SERIES_SUFFIX = re.compile(r" (?:series|trilogy|saga)$")


class WorkCandidate(NamedTuple):
    """A work that a title may refer to.

    Attributes:
        work: The page name, such as `Literature/Emma`.
        title: The title that the page displays.
        year: The year of publication, if the dataset has it.
        creators: The creators' names, separated by commas.
    """

    work: str
    title: str
    year: int | None
    creators: str

    def __str__(self) -> str:
        return f"{self.work} ({self.year})" if self.year and str(self.year) not in self.work else self.work


class _TitleQuery(NamedTuple):
    """A title to look up, with constraints on the work. An empty string is no constraint."""

    title: str
    medium: str = ""
    year: str = ""
    author: str = ""


def get_title_keys(work: WorkCandidate) -> set[str]:
    """Return the index keys of `work`: its page name, and its titles with and without year and article."""
    titles = {work.title, names.split_camel_case(names.get_title(work.work) or work.work)}
    titles |= {re.sub(rf"(?<=\S)\s+(?:\([^()]*\)|{work.year})$", "", title) for title in titles}
    return {work.work.casefold(), *(key for title in titles for key in _compute_keys(title))} - {"", "~"}


def match_title(title: str, find_candidates: Callable[[str], list[WorkCandidate]]) -> list[WorkCandidate]:
    """Find the works that a user's title refers to.

    Args:
        title: A page name, a URL, or a title with an optional subtitle, series, medium, year and author.
        find_candidates: A function that returns the works whose `get_title_keys` contain a key.

    Returns:
        The works that match the most specific interpretation of `title`. With several, it is ambiguous.
    """
    title = " ".join(title.split()).strip('"“”*_')[:_MAX_TITLE_LENGTH]
    if "/" in title and (works := find_candidates((names.parse_page_name(title) or title).casefold())):
        return works
    for query in _build_queries(title):
        for key in _compute_keys(query.title):
            if works := _filter_candidates(find_candidates(key), query):
                return works
    return []


def _compute_keys(title: str) -> tuple[str, str]:
    """Return `title` without case, spaces and punctuation, and a second key that also omits its article.

    The second is tried last, so "Batman" finds "The Batman" only if no work has the exact title.
    """
    words = [_NUMBERS.get(word, word) for word in map(str.casefold, names.split_title_words(title))]
    has_article = len(words) > 1 and words[0] in ("the", "a", "an")
    return "".join(words), "~" + "".join(words[has_article:])


def _build_queries(title: str) -> list[_TitleQuery]:
    """Return the interpretations of `title`, in the order in which to try them.

    The first is `title` itself. Each following one removes another suffix and turns it into a constraint.
    Then come the title without each subtitle, and the names of its series. These two fallbacks match only
    books: a series' page covers its volumes, whereas "Mad Max: Fury Road" is a different work from "Mad Max".
    If `title` names a series, as Goodreads' titles do, any matching book precedes works of other media.
    """
    queries, series_names = [query := _TitleQuery(title)], []
    while suffix := _SUFFIX.fullmatch(query.title):
        qualifier = (suffix["brackets"] or suffix["year"] or "").casefold()
        if _SEQUEL.fullmatch(qualifier):  # "Dune (Part Two)" is not "Dune"
            return queries
        query = query._replace(title=suffix[1].rstrip(" ,-–—"), author=suffix["author"] or query.author)
        series_names += _SERIES.findall(qualifier)
        for word in () if _SERIES.search(qualifier) else qualifier.replace(",", " ").split():
            year = word if re.fullmatch(_YEAR, word) else query.year
            query = query._replace(year=year, medium=_MEDIA.get(word, query.medium))
        queries.append(query)
    if query.medium not in ("", _BOOK_MEDIUM):
        return queries
    fallbacks, segments = [], query.title.casefold().split(": ")
    while len(segments) > 1 and not _SEQUEL.fullmatch(segments.pop()):
        fallbacks.append(query._replace(title=": ".join(segments)))
    for name in series_names:  # a volume's year is not the series' year
        fallbacks += [query._replace(title=form, year="") for form in (name, _SERIES_SUFFIX.sub("", name))]
    book_queries = [item._replace(medium=_BOOK_MEDIUM) for item in queries + fallbacks]
    return book_queries + queries if series_names else queries + book_queries[len(queries) :]


def _filter_candidates(works: list[WorkCandidate], query: _TitleQuery) -> list[WorkCandidate]:
    """Return the `works` that satisfy the medium, year and author of `query`.

    A work with no year or creators, or with a year that is off by one, is kept only if none matches exactly.
    """
    if query.medium:
        works = [w for w in works if names.get_namespace(w.work).lower() == query.medium or "/" not in w.work]
    if query.year:
        approximate = [work for work in works if work.year is None or abs(work.year - int(query.year)) == 1]
        works = [work for work in works if work.year == int(query.year)] or approximate
    if author := names.split_title_words(query.author.casefold()):
        credited = [work for work in works if author[-1] in names.split_title_words(work.creators.casefold())]
        # A single word after "by" may belong to another title, as in "Death by Chocolate".
        works = credited or [work for work in works if not work.creators and len(author) > 1]
    return works

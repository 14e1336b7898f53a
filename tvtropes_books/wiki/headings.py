"""Parsing of the "Trope Name:" prefix of a list item."""

import re
from dataclasses import dataclass

from tvtropes_books.wiki import names
from tvtropes_books.wiki.markup import Passage

_MAX_NAME_COUNT = 12
_BEFORE_FIRST_LINK = re.compile(r"""[\s"“'*/.]*(?:(?:The|An?)\s+)?""")
_BETWEEN_LINKS = re.compile(r"\s*+(?:[/\\&+,=|]|,?\s*+(?:and/or|and|or|vs\.?))?\s*+")
# A name may continue after its last link with a plural suffix, punctuation or a remark in parentheses.
_UP_TO_COLON = re.compile(r"""(?P<rest>[\w'’]{0,3}[\]!?.…"”']{0,4}(?:\s*\([^():]{1,60}\))?)\s*:+""")
_OTHER_SEPARATOR = re.compile(
    r"""(?P<rest>(?:[a-z]{1,3}\b)?[\]!?"”]*)\s*(?:(?P<dash>[-–—]+)|[;,=]|\.(?!\.))?"""
)
# An unlinked name may be wrapped in the remains of broken link markup, as in "{Name}:".
_UNLINKED_NAME = re.compile(
    r"\s*(?:\[\[|\{\{?)?(?P<name>\(?[A-Z0-9][^\s:{}]{0,30}(?: [^\s:{}]{1,30}){0,7})"
    r"\}{0,2} ?:\}{0,2}"
)
_TITLE_CASE_NAME = re.compile(
    r"\s*(?P<name>[A-Z][\w'’-]{0,30}(?: (?:[A-Z][\w'’-]{0,30}|an?|and|in|of|or|the|to)){0,5})"
    r"(?:\s*$| [-–—]+ )"
)
_ARTICLES = frozenset({"a", "an", "the"})


@dataclass(slots=True)
class Heading:
    """The trope name at the start of a list item."""

    name: str  # the raw text of the item up to the end of the name
    link: str  # the page name of the first link, or "" if the name is not linked
    links_to_trope: bool
    end: int  # the offset at which the entry's text starts
    has_colon: bool = True
    is_delimited: bool = True  # a colon, a dash or the end of the line follows, rather than running text


def parse_heading(passage: Passage) -> Heading | None:
    """Parse the heading of a list item from its first `passage`, or return None if it has none."""
    text, links = passage.text, passage.links
    if not links or not _BEFORE_FIRST_LINK.fullmatch(text, 0, links[0][0]):
        return _parse_unlinked_heading(text)
    # A mirror writes a link from Main to Main as a bare title, but work pages are not in Main.
    link = names.parse_page_name(links[0][2]) or ""
    links_to_trope = link[:5].lower() == "main/"
    end = slashed_end = links[0][1]
    if text.startswith(": ", end) and text[end - 1 : end].isalnum():  # fast path for 90% of headings
        return Heading(text[:end], link, links_to_trope, end + 1)
    for start, next_end, _ in [*links[1:_MAX_NAME_COUNT], (-1, -1, "")]:
        if text[:end].rstrip().endswith(":"):
            return Heading(text[: text.rindex(":", 0, end)], link, links_to_trope, end)
        if colon := _UP_TO_COLON.match(text, end):
            return Heading(text[: colon.end("rest")], link, links_to_trope, colon.end())
        if start < end or not _BETWEEN_LINKS.fullmatch(text, end, start):
            break
        if end == slashed_end and text[end:start].strip() in ("/", "&", "+"):
            slashed_end = next_end
        end = next_end
    if not links_to_trope and (unlinked := _UNLINKED_NAME.match(text)) and unlinked.end("name") > end:
        return Heading(text[: unlinked.end("name")], link, False, unlinked.end())  # "Myth and history:"
    # Without a colon, only a slash shows that the next link is another name and not the start of the text.
    separator = _OTHER_SEPARATOR.match(text, slashed_end)
    assert separator is not None  # every element of the pattern is optional
    is_delimited = bool(separator["dash"]) or not text[separator.end() :].strip()
    return Heading(text[: separator.end("rest")], link, links_to_trope, separator.end(), False, is_delimited)


def _parse_unlinked_heading(text: str) -> Heading | None:
    if match := _UNLINKED_NAME.match(text):
        # Spaces replace the prefix, so that offsets into the name remain offsets into the item.
        return Heading(match["name"].rjust(match.end("name")), "", False, match.end())
    if match := _TITLE_CASE_NAME.match(text):
        return Heading(text[: match.end("name")], "", False, match.end(), has_colon=False)
    return None


def has_trope_name(heading: Heading, exact: bool = False) -> bool:
    """Return whether `heading` displays the name of the trope that it links to, rather than other text.

    Unless `exact` is set, half of the name's words suffice, as in "Big Sister Instinct" for
    BigBrotherInstinct.
    """
    title = names.get_title(heading.link)
    if title.lower() in heading.name.replace(" ", "").lower():
        return True
    displayed_words = [word.lower() for word in names.split_title_words(heading.name)]
    if title.lower() in "".join(displayed_words):
        return True
    title_words = set(names.split_camel_case(title).lower().split()) - _ARTICLES
    return not exact and 2 * len(title_words.intersection(displayed_words)) >= len(title_words)

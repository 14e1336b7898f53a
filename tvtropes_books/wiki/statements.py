"""The sentences of a description that are about the work itself, with their titles masked.

A title can contain any word, year or name, so the patterns of `credits` and `dates` run on masked text:

- The work's own title becomes `THIS_WORK`, and any other title becomes `OTHER_WORK`.
- A link to a Creator page becomes `{Name}`.
- A trope's name becomes one lower-case word, such as `coming-of-age-story`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tvtropes_books.sentences import split_sentences
from tvtropes_books.wiki import names
from tvtropes_books.wiki.markup import Passage

_BOOK_NOUN = (
    r"(?:(?:e-?|game|text|hand|picture|cook|guide)?books?|(?:web)?novels?|novell?(?:as?|ettes?)|stor(?:y|ies)"
    r"|novelizations?|series|serial|(?:tri|duo|tetra|quadri|penta|hexa)logy|quartet|quintet|saga|cycle|sequence"
    r"|collection|anthology|poems?|epic|memoirs?|(?:auto)?biography|essay|treatise|tales?|fable|work|debut"
    r"|thrillers?|myster(?:y|ies)|fantasy|romance|satire|fiction|best-?seller|classic|masterpiece|opus"
    r"|diar(?:y|ies)|opera|volume|installment|entry|sequel|prequel|doorstopper)"
)
_OTHER_NOUN = (
    r"(?:films?|movie|picture|feature|short|documentary|biopic|drama|dramedy|comedy|thriller|horror|western"
    r"|musical|noir|play|game|(?:mini)?series|show|sitcom|anime|manga|(?:web)?comic|fanfic|fic|adaptation"
    r"|remake|sequel|prequel|debut|installment|classic|epic)"
)
_BOOK_MEDIA = frozenset({"literature", "lightnovel", "discworld"})
_MAX_CHARACTERS = 6000
_MAX_SENTENCE_LENGTH = 600

_TITLE_EXTRAS = re.compile(r"^(?:the|an?) | \([^()]{1,40}\)$| (?:series|trilogy|saga|quartet|novels|books)$")
_CREATOR_SUFFIX = re.compile(r"(?<=[a-z]) ?\(?(?:Author|Writer|Novelist)\)?$")
_SPLIT_PREFIX = re.compile(r"\b(Ma?c) (?=[A-Z])")  # the site displays AnneMcCaffrey as "Anne Mc Caffrey"
_PARENTHESES = re.compile(r" ?\([^()]{0,300}\)")
_NO_COPULA = r"(?:(?!\b(?:is|was) ).){1,200}?"
_SUBJECT = re.compile(rf"(?:{_NO_COPULA}, |The )??THIS_WORK(?:, {_NO_COPULA},)?(?= (?:is|was) (?:an?|the) )")
_BEFORE_NAME = ("by ", "author ", "writer ", "novelist ")
_CREATOR_LINK = re.compile(r"\{[^{}]{1,80}\}")
# Once the work is defined, text without a match or a Creator link has neither a credit nor a date.
_CUE = re.compile(r" (?:[Bb]y [A-Z]|Writ|\(?[12]\d\d\d|author|writ|wrote|debut)")
_FRAGMENT = re.compile(
    r"(?:\w{3,12}[ -])?(?i:written|published|released|created|directed|authored|seriali[sz]ed) |By "
)
_HATNOTE = re.compile(
    r"\W?(?:(?:For|If you)\b.{0,200} (?:see|go|click|looking)\b|No relation|See also|Compare\b"
    r"|(?:Not|Do|Don't) .{0,30}confuse)"
)


class Medium(NamedTuple):
    """The patterns that distinguish a work from its adaptations or its source."""

    is_book: bool
    noun: re.Pattern[str]  # matches a noun for a work of this medium
    noun_phrase: re.Pattern[str]  # matches such a noun or the work's title, with the modifiers before it
    definition: re.Pattern[str]  # matches the start of a sentence that says what the work is
    reference: re.Pattern[str]  # matches a sentence that refers to it without its title
    foreign: re.Pattern[str]  # matches a word after which a sentence is about another medium or edition


class Statement(NamedTuple):
    """A masked sentence that is about the work."""

    text: str
    is_lead: bool  # whether no earlier sentence says what the work is


def _create_medium(is_book: bool, noun: str, foreign: str) -> Medium:
    noun_phrase = (
        r"(?:(?!(?:of|in|on|to|by|for|from|about|an?|the|that|is|was|has|who) )[^ ]{1,40} ){0,7}?"
        rf"(?:[\w'/-]{{1,30}}[/-])?(?:(?i:{noun})|THIS_WORK)\b"
    )
    definition = (
        r"(?:Series|Novel)\b"
        r"|(?:An?|Originally a|\d{4}|So begins|OTHER_WORK is an?"
        r"|The (?:first|second|third|\w{3,8}th|final|last)"
        r"|.{0,200}?(?:THIS_WORK|\b[Ii]t|This)\b.{0,80}?(?: is| was| are|['’]s|,)(?: an?| the| one of)?)"
        rf" {noun_phrase}|(?:[^ ]{{1,30}}+ ){{0,3}}?[^ '’]{{1,30}}+['’]s? {noun_phrase}[,.]"
    )
    reference = (
        r"(?:It|This is|They|Its author|The author|One of)\b|\{"
        rf"|(?:Th(?:e|is|ese)|.{{1,300}}? this(?<!of this)) {noun_phrase}"
    )
    patterns = (rf"(?i)\b{noun}\b", noun_phrase, definition, reference, rf"(?i)\b(?:{foreign})\b")
    return Medium(is_book, *map(re.compile, patterns))


_BOOK = _create_medium(
    True,
    _BOOK_NOUN,
    r"films?|filmed|movies?|adapt(?:ed|ations?)|television|tv|mini-?series|anime|manga|musical|screen|stage"
    r"|(?:video|computer|board|playing).?games?|radio|audio\w{0,5}|comics|comic.book|graphic.novel|directed"
    r"|animated|cartoon|translat(?:ed(?! as)|ions?)|editions?",
)
_OTHER = _create_medium(
    False, _OTHER_NOUN, r"(?<!-)based|adapted|adaptation of|remade|remake of|novel(?:la)?|book|inspired"
)


def get_medium(name: str) -> Medium:
    """Return the patterns for the namespace of the page `name`."""
    return _BOOK if names.get_namespace(name).lower() in _BOOK_MEDIA else _OTHER


def remove_parentheses(text: str) -> str:
    """Remove the closed parenthetical remarks from `text`."""
    return _PARENTHESES.sub("", text) if "(" in text else text


def get_clause(text: str, end: int) -> str:
    """Return `text[:end]` without its remarks, and without whatever surrounds the title in its subject.

    For "Before the film, THIS_WORK (or Oars), long out of print, was a", that is "THIS_WORK was a".
    """
    clause = remove_parentheses(text[:end])
    subject = _SUBJECT.match(clause) if "THIS_WORK" in clause else None
    return f"THIS_WORK{clause[subject.end() :]}" if subject else clause


def format_creator(page_title: str, displayed: str) -> str:
    """Return the name of the Creator page `page_title`, preferring the link text `displayed`.

    A link can display a pen name, which is kept, or a surname or words such as "her brother", which are not.
    """
    words = displayed.split()
    is_full_name = len(words) > 1 and words[0][0].isupper() and words[-1][0].isupper()
    if not is_full_name and not names.is_same_name(displayed, page_title):
        displayed = names.split_camel_case(page_title)
    return _SPLIT_PREFIX.sub(r"\1", _CREATOR_SUFFIX.sub("", displayed))


def iter_statements(paragraphs: list[Passage], title: str, name: str) -> Iterator[Statement]:
    """Yield the sentences of `paragraphs` that are about the work and may credit or date it.

    The work is recognized by its `title` or its page `name`, which may spell out a number in the title.
    """
    medium = get_medium(name)
    remaining, is_first, is_defined = _MAX_CHARACTERS, True, False
    keys = {
        _normalize_title(variant)
        for variant in (title, *title.split(": "), names.split_camel_case(names.get_title(name)))
    } - {""}
    for paragraph in paragraphs:
        if remaining <= 0:
            return
        limit, remaining = remaining, remaining - len(paragraph.text)
        if paragraph.kind != "body" or (is_defined and not _has_cue(paragraph, limit)):
            continue
        text = _mask_plain_title(_mask_titles(paragraph, limit, keys), title)
        previous = ""
        for start, end in split_sentences(text, (link.span() for link in _CREATOR_LINK.finditer(text))):
            sentence = text[start : min(end, start + _MAX_SENTENCE_LENGTH)]
            if _HATNOTE.match(sentence):
                continue
            is_definition = not is_defined and bool(medium.definition.match(sentence))
            if is_first or "THIS_WORK" in sentence or is_definition:
                yield Statement(sentence, not is_defined)
            elif ("{" in sentence or _CUE.search(f" {sentence}")) and _is_about_work(
                sentence, previous, medium
            ):
                yield Statement(sentence, False)
            is_first, is_defined, previous = False, is_defined or is_definition, sentence


def _has_cue(paragraph: Passage, limit: int) -> bool:
    """Return whether the first `limit` characters of `paragraph` may credit or date a work."""
    return bool(_CUE.search(paragraph.text, 0, limit)) or any(
        "Creator/" in url for *_, url in paragraph.links
    )


def _is_about_work(sentence: str, previous: str, medium: Medium) -> bool:
    """Return whether `sentence` refers to the work, rather than to a topic of the sentence `previous`."""
    is_same_topic = "OTHER_WORK" not in previous or "THIS_WORK" in previous
    if sentence.startswith(("The novel ", "The book ") if medium.is_book else ("The film ", "The movie ")):
        return medium.is_book or is_same_topic or bool(medium.definition.match(previous))
    is_fragment = _FRAGMENT.match(sentence)
    if not (is_fragment or medium.reference.match(sentence)):
        return False
    if medium.foreign.search(remove_parentheses(previous)):
        return not medium.is_book and "THIS_WORK" in previous and " directed by " in sentence
    return bool(is_fragment or is_same_topic or medium.definition.match(previous))


@lru_cache(maxsize=1 << 8)
def _normalize_title(title: str) -> str:
    return names.normalize_name(_TITLE_EXTRAS.sub("", title.lower().replace("&", "and")))


def _mask_titles(paragraph: Passage, limit: int, keys: set[str]) -> str:
    """Mask the links and italics in the first `limit` characters. `keys` are the work's normalized titles."""
    text, fragments, cursor = paragraph.text[:limit], [], 0
    is_name = False  # a link to a page that does not exist yet can be in any namespace
    urls = {(start, end): url for start, end, url in paragraph.links}
    for start, end in sorted(paragraph.titles, key=lambda span: (span[0], -span[1])):
        displayed = text[start:end].strip()
        if start < cursor or not displayed:
            continue
        page = (url := urls.get((start, end))) and names.parse_page_name(url, "Literature")
        start = text.index(displayed, start)
        is_name = text.endswith(_BEFORE_NAME, 0, start) or (is_name and text[cursor:start] == " and ")
        if page and page.startswith("Creator/"):
            name = displayed.removesuffix("'s").removesuffix("’s")
            masked = f"{{{format_creator(names.get_title(page), name)}}}{displayed[len(name) :]}"
        elif is_name and not displayed.startswith("The "):
            masked = displayed
        elif url and not (page and names.is_work(page)):
            is_trope = page and names.is_same_name(displayed, names.get_title(page))
            masked = displayed.lower().replace(" ", "-") if is_trope and start else displayed
        elif any(_normalize_title(variant) in keys for variant in (displayed, displayed.partition(": ")[0])):
            masked = "THIS_WORK"
        else:
            masked = displayed if displayed.islower() else "OTHER_WORK"  # italics also mark emphasis
        fragments += [text[cursor:start], masked]
        cursor = start + len(displayed)
    return "".join(fragments) + text[cursor:]


def _mask_plain_title(text: str, title: str) -> str:
    """Mask `title` where it is quoted or starts `text`, or anywhere if it has at least three words."""
    title = remove_parentheses(title)
    if not title or title not in text:
        return text
    for quoted in (f'"{title}"', f"“{title}”", f'"{title},"'):
        text = text.replace(quoted, "THIS_WORK")
    if title.count(" ") > 1:
        return text.replace(title, "THIS_WORK")
    return text.replace(title, "THIS_WORK", 1) if text.startswith(f"{title} ") else text

"""The indexes that list a work, and the genres, subjects and periods that their names denote."""

import re
from collections.abc import Iterable
from functools import lru_cache
from html import unescape

from tvtropes_books.io.text import decode_text
from tvtropes_books.records import GENRES
from tvtropes_books.wiki import names

_BLOCK_MARKERS = (b'class="section-links', b"class=section-links", b"class='section-links")
_DIV = re.compile(rb"<(/?)div\b")
_LINK = re.compile(r"""<a [^<>]{0,300}?href=["']?+([^"'\s<>]++)[^<>]*+>([^<]*)""")
_DECADE = re.compile(r"OfThe(\d{3})0s(?:Franchises)?$|Of(\d{3})\d(?:To)?\2\d$")
_ORDINALS = """tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth
    nineteenth twentieth twentyfirst""".split()
_CENTURY = re.compile(
    rf"(?i)(?:({'|'.join(_ORDINALS)})|(1\d|2[01])(?:th|st))Century(?:Literature|Films|Theat(?:re|er))$"
)
# Media whose adaptations are routinely listed on their pages, with the word in their own indexes' names.
_INDEXED_MEDIA = {"literature": "literature", "discworld": "literature", "film": "film"}

_CHILDREN, _COMICS, _FANTASY, _FICTION, _HISTORY, _MYSTERY, _NON_FICTION, _POETRY, _ROMANCE, _YOUNG_ADULT = (
    GENRES
)
_COMIC_MEDIA = frozenset("comicbook comicstrip manga manhua manhwa webcomic".split())
# The tables below are keyed by topic: an index's complete name in lower case, less the words for its medium.
# A keyword search would also match "Mystery Science Theater".
_MEDIUM_WORDS = re.compile(
    r"indexof|(?<!non)(?<!science)fiction(?!al)|literature|novels?|comic(?:book|strip)s?|(?<!game)books?|films?"
    r"|movies?|series|shows?|stories|(?<!hi)story|works|media|animeandmanga|anime|animated|manga|(?:web)?comics"
    r"|weboriginals?|(?:video)?games|genre|index|(?<!fairy)tales"
)
_TOPICS_BY_GENRES = {
    (_CHILDREN,): "childrens middlegrade picture preschool spookykids",
    (_YOUNG_ADULT,): "youngadult",
    (_POETRY,): "poetry narrativepoem",
    (_NON_FICTION,): "nonfiction documentary rockumentary",
    (_NON_FICTION, _HISTORY): "biography autobiography memoir",
    (_NON_FICTION, _MYSTERY): "truecrime",
    (_FICTION, _HISTORY): "historical biopic costumedrama swordandsandal jidaigeki",
    (_FICTION, _HISTORY, _FANTASY): "historicalfantasy",
    (_FICTION, _HISTORY, _MYSTERY): "historicaldetective",
    (_FICTION, _HISTORY, _ROMANCE): "historicalromance",
    (
        _FICTION,
        _FANTASY,
    ): """fantasy urbanfantasy highfantasy lowfantasy darkfantasy heroicfantasy comicfantasy
        gaslampfantasy sciencefantasy swordandsorcery fantasticcomedy fairytale fairy supernatural ghost
        vampire werewolf witch demon angel genie mermaid dragon unicorn xianxia isekai magicalgirl""",
    (_FICTION, _FANTASY, _ROMANCE): "paranormalromance romanticfantasy",
    (_FICTION, _MYSTERY): """mystery detective mysteryanddetective cozymystery crime crimeandpunishment
        thriller psychologicalthriller conspiracythriller technothriller legalthriller eroticthriller noir
        nordicnoir giallo gangster spy policeprocedural criminalprocedural cop buddycop""",
    (_FICTION, _ROMANCE): "romance romanticcomedy queerromance",
    (
        _FICTION,
    ): """sciencefiction speculative militarysciencefiction spaceopera cyberpunk steampunk dieselpunk
        dystopia dystopian alternatehistory timetravel superhero kaiju horror scifihorror horrorcomedy
        actionhorror folkhorror psychologicalhorror gothichorror cosmichorror slasher zombie western westerns
        spaghettiwestern swashbuckler wuxia martialarts action dramedy familydrama screwballcomedy sexcomedy
        chicklit litfic realistic bizarro xenofictional christian gamebooks""",
}
_TOPICS_BY_SUBJECT = {
    "action": "action actionhorror martialarts wuxia",
    "adventure": "adventure swashbuckler pirate",
    "alternate history": "alternatehistory",
    "dystopia": "dystopia dystopian",
    "erotica": "erotic eroticthriller",
    "fairy tale": "fairytale",
    "horror": """horror scifihorror horrorcomedy actionhorror folkhorror psychologicalhorror gothichorror
        cosmichorror slasher""",
    "humor": """comic comedy comicfantasy fantasticcomedy horrorcomedy romanticcomedy screwballcomedy
        sexcomedy""",
    "lgbt": "queer queerromance newqueercinema",
    "literary fiction": "litfic",
    "philosophy": "philosophical",
    "politics": "political",
    "religion": "sacred christian",
    "science fiction": """sciencefiction militarysciencefiction scifihorror sciencefantasy spaceopera
        cyberpunk""",
    "sports": "sports",
    "superhero": "superhero",
    "war": "militaryandwarfare",
    "western": "western westerns spaghettiwestern",
}
SUBJECTS = tuple(_TOPICS_BY_SUBJECT)
_GENRES_BY_TOPIC = {topic: genres for genres, topics in _TOPICS_BY_GENRES.items() for topic in topics.split()}
_TOPIC_SETS = {subject: frozenset(topics.split()) for subject, topics in _TOPICS_BY_SUBJECT.items()}


def read_indexes(html: bytes, name: str) -> dict[str, str] | None:
    """Map the page name of each index that lists the page `name` to the index's title.

    Return None if `html` has no complete block of indexes. The block is scanned with regular expressions,
    because parsing it would add 5% to a build's time.
    """
    block = _find_block(html)
    if block is None:
        return None
    titles = {}
    for row in block.split("<ul")[1:]:
        _, *cells = row.split("<li")  # the previous work, the index, and the next work
        link = _LINK.search(cells[1]) if len(cells) == 3 else None
        if link and (index := names.parse_page_name(link[1], names.get_namespace(name))):
            titles[index] = unescape(link[2]).strip().removeprefix(f"{names.get_namespace(index)}/")
    return titles


def _find_block(html: bytes) -> str | None:
    """Return the content of `div.section-links`, or None if it is absent or truncated."""
    start = next((offset for marker in _BLOCK_MARKERS if (offset := html.rfind(marker)) >= 0), None)
    if start is None:
        return None
    depth = 1
    for tag in _DIV.finditer(html, start):
        depth += -1 if tag[1] else 1
        if not depth:
            return decode_text(html[start : tag.start()])
    return None


def get_genres(namespace: str, indexes: Iterable[str]) -> tuple[str, ...]:
    """Return the genre groups that `indexes` denote. Of the media, only comics are a group."""
    genres = {genre for index in indexes for genre in _GENRES_BY_TOPIC.get(_get_topic(index), ())}
    if namespace.lower() in _COMIC_MEDIA:
        genres.add(_COMICS)
    if _NON_FICTION in genres:  # a documentary about ghosts
        genres.discard(_FICTION)
    return tuple(genre for genre in GENRES if genre in genres)


def get_subjects(indexes: Iterable[str]) -> tuple[str, ...]:
    """Return the members of `SUBJECTS` that `indexes` denote."""
    topics = set(map(_get_topic, indexes))
    return tuple(subject for subject, expected in _TOPIC_SETS.items() if not topics.isdisjoint(expected))


@lru_cache(maxsize=1 << 13)
def _get_topic(index: str) -> str:
    # A long index is divided into pages such as HorrorFilms/AToL, whose namespace is the index's name.
    return _MEDIUM_WORDS.sub("", names.get_namespace(index).lower())


def get_periods(namespace: str, indexes: Iterable[str]) -> set[range]:
    """Return the decades and centuries of release that `indexes` denote for a work in `namespace`.

    LiteratureOfThe1990s, FilmsOf20102014 and NineteenthCenturyLiterature are such indexes. The80s is not: it
    lists works that are set then. The indexes of an adaptation's medium are ignored.
    """
    periods = {index: period for index in indexes if (period := _parse_period(index))}
    medium = _INDEXED_MEDIA.get(namespace.lower())
    medium_periods = {
        period for index, period in periods.items() if (medium or namespace.lower()) in index.lower()
    }
    return medium_periods if medium_periods or medium else set(periods.values())


@lru_cache(maxsize=1 << 13)
def _parse_period(index: str) -> range | None:
    name = names.get_namespace(index)
    if match := _DECADE.search(name):
        start = int(match[1] or match[2]) * 10
        is_century = start % 100 == 0 and start < 1900  # "the 1800s"
        return range(start, start + (100 if is_century else 10))
    if match := _CENTURY.search(name):
        century = int(match[2]) if match[2] else 10 + _ORDINALS.index(match[1].lower())
        return range(century * 100 - 100, century * 100)
    return None

"""Page names, such as `Literature/Emma`, and the URLs that refer to them."""

import re
import unicodedata
from urllib.parse import unquote

SITE = "https://tvtropes.org"

_WORD = r"[A-Za-z0-9][A-Za-z0-9_-]*"
_FILE_SUFFIX = r"(?:\.html?)?(?:\.(?:gz|bz2))?"
# wget keeps a query in the file's name, after "?" or, for Windows, "@".
_NAME_END = rf"{_FILE_SUFFIX}/?(?:[?#@].*)?$"
# HTTrack numbers names that differ only in case, and adds a hash to those with a query.
_HTTRACK_SUFFIX = re.compile(r"-\d+(?=\.html(?:#|$))|[0-9a-f]{4}(?=\.html\?)")
_PLAIN_LINK = re.compile(rf"/pmwiki/pmwiki\.php/({_WORD}/{_WORD})")
_SITE_URL = re.compile(rf"(?:^|/)pmwiki\.php(?:/|\?n=)({_WORD})[/.]({_WORD}){_NAME_END}", re.I | re.S)
_RELATIVE_URL = re.compile(rf"(?:\.\./)*(?:\./)?(?:({_WORD})/)?({_WORD}){_NAME_END}", re.I | re.S)
_OTHER_SCRIPT = re.compile(r"[^?]*?(?<!pmwiki)\.php|.*?[?@&](?:referrer|article)=", re.I | re.S)
_TRAILING_ARTICLE = re.compile(r"^(.+), ?(the|an?)$", re.I)
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]")
_ACTION = re.compile(r"[?@&]action=(?!browse)", re.I)

MEDIA = frozenset(
    """advertising animation anime arg art audioplay blog comicbook comicstrip discworld disney fanfic film
    franchise letsplay lightnovel literature machinima magazine manga manhua manhwa music myth pinball podcast
    radio ride roleplay script series tabletopgame theater theatre toys videogame visualnovel webanimation
    webcomic weboriginal website webvideo westernanimation wiki wrestling""".split()
)
# Namespaces of the wiki itself, and of the tabs on a work's page. None contains a work's trope list.
_RESERVED_NAMESPACES = frozenset(
    """administrivia analysis awesome characters creator darthwiki fanficrecs fridge funny headscratchers
    heartwarming justforfun laconic main medianotes nightmarefuel platform playingwith quotes recap sandbox
    sugarwiki tearjerker trivia usefulnotes videoexamples wmg ymmv""".split()
)
_LETTER_RANGE = r"(?:[A-Z0-9]|Numbers?|No)(?:To|Through|And|-)[A-Z]"
_TROPE_LIST = re.compile(rf"(?:(?i:tropes)(?:{_LETTER_RANGE}|[A-Z]|[A-Z0-9]\w*)?|{_LETTER_RANGE})")
_TROPE_LIST_SUFFIX = re.compile(rf"Tropes{_LETTER_RANGE}$")


def parse_page_name(url: str, namespace: str | None = None) -> str | None:
    """Return the page name that a URL on any host, a relative link or a bare `Namespace/Title` refers to.

    Args:
        url: The URL or link. Mirrors rewrite links as relative paths, which may contain only a title.
        namespace: The namespace of the linking page, used if `url` has none.

    Returns:
        The name as `Namespace/Title`, or None if `url` does not refer to a wiki page.
    """
    if match := _PLAIN_LINK.fullmatch(url):
        return match[1]
    url = _HTTRACK_SUFFIX.sub("", unquote(url.strip()))
    match = _SITE_URL.search(url) or _RELATIVE_URL.match(url)
    if match is None or _OTHER_SCRIPT.match(url) or not (namespace := match[1] or namespace):
        return None
    return f"{namespace}/{match[2]}"


def is_tool_url(url: str) -> bool:
    """Return whether `url` is that of a site tool, such as the login, history or source view of a page."""
    url = unquote(url)
    return bool(_OTHER_SCRIPT.match(url) or _ACTION.search(url))


def build_page_url(name: str, base_url: str = SITE) -> str:
    """Return the URL of the page `name` on the site at `base_url`."""
    return f"{base_url.rstrip('/')}/pmwiki/pmwiki.php/{name}"


def get_namespace(name: str) -> str:
    """Return `Literature` for the `name` `Literature/Emma`."""
    return name.partition("/")[0]


def get_title(name: str) -> str:
    """Return `Emma` for the `name` `Literature/Emma`."""
    return name.partition("/")[2]


def split_camel_case(title: str) -> str:
    """Insert spaces between the words of `title`: `The Mole` for `TheMole`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z])", " ", title)


def split_title_words(title: str) -> list[str]:
    """Return the words of `title` as in a page name: no accents or punctuation, and any article first."""
    title = _TRAILING_ARTICLE.sub(r"\2 \1", title).replace("&", " and ")
    return re.findall(r"[^\W_]+", re.sub("['’\u0300-\u036f]", "", unicodedata.normalize("NFKD", title)))


def normalize_name(text: str) -> str:
    """Reduce a name or a page title to its letters and digits: `dejavu` for "Déjà Vu" and DejaVu."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).lower())


def is_same_name(displayed: str, title: str) -> bool:
    """Return whether the link text `displayed` spells the page title `title`."""
    is_exact = displayed.replace(" ", "").lower() == title.lower()
    return is_exact or normalize_name(displayed) == normalize_name(title)


def is_work(name: str) -> bool:
    """Return whether `name` is in the namespace of a medium, and is not a trope subpage."""
    return get_namespace(name).lower() in MEDIA and ("Tropes" not in name or not is_trope_subpage(name))


def is_character_sheet(name: str) -> bool:
    """Return whether `name` is in the Characters namespace."""
    return get_namespace(name).lower() == "characters"


def is_reserved(name: str) -> bool:
    """Return whether `name` is in a namespace of the wiki itself or of a tab, such as Main or YMMV."""
    return get_namespace(name).lower() in _RESERVED_NAMESPACES


def is_trope_subpage(name: str) -> bool:
    """Return whether `name` alone identifies a subpage of a work's trope list, as `Emma/TropesAToD` does."""
    namespace, title = get_namespace(name), get_title(name)
    if namespace.lower() in MEDIA:
        return bool(_TROPE_LIST_SUFFIX.search(title))
    if is_reserved(name):
        return False
    # A bare range, as in `ActionGirl/AToD`, may equally be a subpage of a trope's examples.
    return any(_TROPE_LIST.fullmatch(segment) for segment in (namespace, title)) and "tropes" in name.lower()


def get_title_stem(name: str) -> str:
    """Return the work's title in `name`, in lower case and without `The`: `emma` for `Emma/TropesAToD`."""
    namespace, title = get_namespace(name), get_title(name)
    is_stem_in_title = namespace.lower() in MEDIA or is_reserved(name) or _TROPE_LIST.fullmatch(namespace)
    stem = title if is_stem_in_title else namespace
    return re.sub(rf"^The(?=[A-Z0-9])|Tropes(?:{_LETTER_RANGE})?$", "", stem).lower()


def has_common_stem(name: str, other_name: str) -> bool:
    """Return whether the title stem of one name is a prefix of the other's."""
    stem, other_stem = get_title_stem(name), get_title_stem(other_name)
    return stem.startswith(other_stem) or other_stem.startswith(stem)


def get_trope_list_name(subpage: str) -> str:
    """Return a name common to all subpages of one list: `Tropes/Emma` for `Emma/TropesAToD`."""
    namespace, title = get_namespace(subpage), get_title(subpage)
    if namespace.lower() in MEDIA:
        return _TROPE_LIST_SUFFIX.sub("", subpage)
    return f"Tropes/{title if _TROPE_LIST.fullmatch(namespace) else namespace}"

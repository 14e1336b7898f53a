"""Parsing a page's HTML, and finding its article, name, title and links to related pages."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from lxml import etree

from tvtropes_books.io.text import decode_text
from tvtropes_books.text.normalization import replace_c1_controls
from tvtropes_books.wiki import names
from tvtropes_books.wiki.markup import Element, get_plain_text

MAX_PAGE_BYTES = 10_000_000
# Far above any real article, and low enough to keep a worker under 500 MB.
MAX_ARTICLE_CHARACTERS = 2_000_000
MAX_TAGS = 200_000

# The messages of `PageError`. They are keys in report.json, so they must not change.
NOT_AN_ARTICLE = "not an article"
EMPTY, TRUNCATED, OVERSIZED, UNREADABLE = "empty", "torn", "oversized", "unreadable"
NESTED_TOO_DEEPLY = "nested too deeply"

_ARTICLE_TAG = b'<div id="main-article"'
_ARTICLE_IDS = ("main-article", "wikitext")
_CANONICAL_URLS = (
    etree.XPath('string(/descendant::link[@rel="canonical"][1]/@href)'),
    etree.XPath('string(/descendant::meta[@property="og:url"][1]/@content)'),
)
_DECLARED_URLS = (
    *_CANONICAL_URLS,
    # Mirrors rewrite both of the above as relative paths, but do not change these two inputs.
    etree.XPath('concat(//input[@id="groupname-hidden"]/@value, "/", //input[@id="title-hidden"]/@value)'),
    # The markup of 2012 names the page only in its toolbar.
    etree.XPath('string(//a[contains(@href, "action=source")]/@href)'),
)
_TAB_URLS = etree.XPath(
    'preceding::a[contains(@class, "subpage-link") or parent::li[contains(@class, "namespace_li")]]/@href',
    smart_strings=False,
)
_CHALLENGE = etree.XPath(
    'boolean(//*[starts-with(@id, "challenge-") or starts-with(@id, "cf-")]'
    ' | //script[contains(., "_cf_chl_opt")]'
    ' | //title[contains(., "Just a moment") or contains(., "Attention Required")])'
)
_HAS_FOLLOWING_ELEMENT = etree.XPath("boolean(following::*[1])")
# Besides the title, a heading contains the namespace, a former name and a follow button with a count.
_TITLE_TEXT = etree.XPath(
    './/text()[not(ancestor::button or ancestor::*[contains(@class, "ns_parts")'
    ' or contains(@class, "aka-title") or contains(@class, "watch") or contains(@class, "thumb-count")]'
    "[ancestor::h1])]"
)
_TITLE_SUFFIX = re.compile(r"\s*(?:»|\(aka: .*\))$")
_ATTRIBUTE_VALUE = re.compile(r'(?:href|value)="([^"]{0,2000})"')
_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")
_MISSING_NOTICE = re.compile(
    r"\s*(?:Note: )?(?:We don.t have an article named|Inexact title|This page was cut)", re.IGNORECASE
)


class PageError(Exception):
    """A capture that is not a usable page. The message is its skip reason."""


def parse_html(data: bytes) -> Element:
    """Parse a page, omitting the boilerplate around its article where that can be located.

    Args:
        data: The HTML in UTF-8, Windows-1252, or UTF-16 with a byte order mark.

    Returns:
        The root element.

    Raises:
        PageError: If the page is empty, truncated, oversized or nested more than 256 levels deep.
    """
    if len(data) > MAX_PAGE_BYTES:
        raise PageError(OVERSIZED)
    full_data = transcode_utf_16(data)
    data = _strip_boilerplate(full_data)
    if len(data) > MAX_TAGS and data.count(b"<") > MAX_TAGS:
        raise PageError(OVERSIZED)
    is_unstripped_document = data is full_data and re.search(rb"<(?i:html|!doctype)", data[:4096])
    may_be_truncated = is_unstripped_document and not _has_closing_tag(data)
    html = decode_text(data)  # before 2024 the declared encoding is wrong more often than not
    if _C1_CONTROL.search(data):
        html = replace_c1_controls(html)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, collect_ids=False)
    # </html> is optional. A tag added at the end shows whether the article was closed.
    root = etree.fromstring((html + "<br>" if may_be_truncated else html).encode(), parser)
    # libxml2 stops at 256 levels, and returns the partial tree without raising an error.
    if any("depth" in error.message for error in parser.error_log.filter_from_fatals()):
        raise PageError(NESTED_TOO_DEEPLY)
    if root is None:
        raise PageError(EMPTY)
    if may_be_truncated and ((article := find_article(root)) is None or not _HAS_FOLLOWING_ELEMENT(article)):
        raise PageError(TRUNCATED)
    if len(html) > MAX_ARTICLE_CHARACTERS and _count_article_characters(root) > MAX_ARTICLE_CHARACTERS:
        raise PageError(OVERSIZED)
    return root


def transcode_utf_16(data: bytes) -> bytes:
    """Convert `data` to UTF-8 if it is UTF-16, so that its markup can be searched for as ASCII bytes."""
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and len(data) <= MAX_PAGE_BYTES
    return decode_text(data).encode() if is_utf_16 else data


def _count_article_characters(root: Element) -> int:
    article = find_article(root)
    return 0 if article is None else sum(map(len, article.itertext()))


def _has_closing_tag(data: bytes) -> bool:
    """Return whether `</html>` follows the article. An earlier script may contain that tag in a string."""
    end = data.rfind(b"</html>")
    end = data.rfind(b"</HTML>") if end < 0 else end
    return end >= 0 and data.find(b'id="main-article"', end) < 0


def _strip_boilerplate(data: bytes) -> bytes:
    """Remove the scripts, menus and footer, which are three quarters of a page's bytes.

    Return `data` itself if any of the expected markers is absent.
    """
    canonical = data.find(b'<link rel="canonical"')
    inputs = data.find(b'id="groupname-hidden"', max(canonical, 0))
    start = data.find(b'id="main-article"', max(inputs, 0))
    end = data.rfind(b'<div class="section-links"')
    is_fragment = canonical < 0 and data.startswith(b"<div")  # as in the dump of 2025
    if not ((canonical >= 0 or is_fragment) and canonical < inputs < start < end):
        return data
    body = data[data.rfind(b"<", 0, inputs) : end]
    if not all(marker in body for marker in (b'id="title-hidden"', b"entry-title", b"subpage-link")):
        return data
    # An interrupted download that was resumed at the wrong offset has a truncated article and a complete one.
    body = body[: body.find(_ARTICLE_TAG)] + body[body.rfind(_ARTICLE_TAG) :]
    urls = (canonical, data.find(b'<meta property="og:url"', 0, inputs))
    return b"".join(data[tag : data.find(b">", tag) + 1] for tag in urls if tag >= 0) + body


def find_article(root: Element) -> Element | None:
    """Return the element under `root` that contains the article, or None if there is none."""
    elements = chain(root.iter("div", "article"), root.iter())  # searching the usual tags first is faster
    return next((element for element in elements if element.get("id") in _ARTICLE_IDS), None)


def is_tool_page(root: Element) -> bool:
    """Return whether `root` is a login, history or similar page, which has an article's layout and name."""
    article = find_article(root)
    has_login = article is not None and any("login" in form.get("id", "") for form in article.iter("form"))
    return has_login or any(names.is_tool_url(str(get_url(root))) for get_url in _CANONICAL_URLS)


def get_page_name(root: Element) -> str | None:
    """Return the name that the page `root` declares. After a redirect, it is not the requested name."""
    candidates = (names.parse_page_name(str(get_url(root))) for get_url in _DECLARED_URLS)
    return next(filter(None, candidates), None)


def scan_page_name(html: str) -> str | None:
    """Approximate `get_page_name` by a substring search of `html`, at 1% of the cost of parsing."""
    if name := names.parse_page_name(_scan_tag_value(html, 'rel="canonical"')):
        return name
    if namespace := _scan_tag_value(html, 'id="groupname-hidden"'):
        return names.parse_page_name(f"{namespace}/" + _scan_tag_value(html, 'id="title-hidden"'))
    return None


def _scan_tag_value(html: str, attribute: str) -> str:
    """Return the `href` or `value` of the first tag in `html` that contains `attribute`, or ""."""
    offset = html.find(attribute)
    match = offset >= 0 and _ATTRIBUTE_VALUE.search(html, html.rfind("<", 0, offset), html.find(">", offset))
    return match[1] if match else ""


def get_page_title(root: Element, name: str) -> str:
    """Return the heading of `root` without its namespace, or else the title in `name` split into words."""
    headings = (
        element
        for element in root.iter("h1", "div")
        if {"entry-title", "pagetitle"} & {*element.get("class", "").split()}
    )
    heading = next(headings, None)
    title = "" if heading is None else _extract_heading_text(heading)
    # Some markups put the namespace in the heading's plain text: "Literature: Emma", "Literature / Emma".
    separator = ":" if heading is not None and heading.tag == "div" else "/"
    prefix, _, remainder = title.partition(separator)
    if prefix.replace(" ", "").lower() == names.get_namespace(name).lower():
        title = remainder.strip() or title
    return title or names.split_camel_case(names.get_title(name))


def _extract_heading_text(heading: Element) -> str:
    if heading.tag == "div":  # until 2015: "Literature: <span>Emma</span>"
        heading = next(heading.iter("h1"), heading)
        return get_plain_text(next(heading.iter("span"), heading))
    breadcrumbs = (child for child in heading.iter() if "entry-breadcrumb" in child.get("class", "").split())
    heading = next(breadcrumbs, heading)  # "Emma » Film"
    text = " ".join("".join(_TITLE_TEXT(heading)).split())
    for label in map(get_plain_text, heading.iterdescendants()):
        if label.endswith("/"):  # "<strong>Literature /</strong> Emma"
            text = text.removeprefix(label)
    return _TITLE_SUFFIX.sub("", text).strip()


def is_challenge(root: Element) -> bool:
    """Return whether `root` is a Cloudflare bot challenge."""
    # Cloudflare adds its scripts to ordinary pages too, so they count only if there is no article.
    return find_article(root) is None and bool(_CHALLENGE(root))


def is_missing(root: Element) -> bool:
    """Return whether the article in `root` starts with the site's notice that no such page exists."""
    article = find_article(root)
    if article is None:
        return False
    prefix = ""
    for text in article.itertext():
        prefix += text
        if len(prefix.strip()) > 60:
            break
    return bool(_MISSING_NOTICE.match(" ".join(prefix.split())))


def find_subpage_links(root: Element, name: str) -> list[str]:
    """Return the names of the subpages that continue the trope list of the page `root`, named `name`.

    Subpage names follow no fixed pattern. A link in the article counts if its target either has the name of
    a trope subpage, or is named after the work and starts a list item.
    """
    targets = []
    for link, target in _iter_article_links(root, name):
        if names.is_work(target) or names.is_reserved(target):
            continue
        is_related, is_list_item = names.has_common_stem(target, name), _is_first_in_list_item(link)
        if names.is_trope_subpage(target):
            if is_related or is_list_item or get_plain_text(link).lower().startswith("tropes"):
                targets.append(target)
        elif is_related and is_list_item:
            targets.append(target)
    return _deduplicate_names(targets, name)


def find_character_links(root: Element, name: str) -> list[str]:
    """Return the character sheets in the tabs of `root`, or, if `name` is a sheet, its continuations."""
    if not names.is_character_sheet(name):
        return _deduplicate_names(filter(names.is_character_sheet, _iter_tab_targets(root, name)), name)
    stem = names.get_title_stem(name)
    targets = (target for _, target in _iter_article_links(root, name) if names.is_character_sheet(target))
    continuations = (target for target in targets if names.get_title_stem(target).startswith(stem))
    return _deduplicate_names(continuations, name)


def find_work_links(root: Element, name: str) -> list[str]:
    """Return the works that the subpage or sheet `name` is named after and links to, those in tabs first."""
    targets = [*_iter_tab_targets(root, name), *(target for _, target in _iter_article_links(root, name))]
    works = (target for target in targets if names.is_work(target) and names.has_common_stem(target, name))
    return _deduplicate_names(works, name)


def _iter_tab_targets(root: Element, name: str) -> Iterator[str]:
    article = find_article(root)
    urls = [] if article is None else _TAB_URLS(article)
    return filter(None, (names.parse_page_name(str(url), names.get_namespace(name)) for url in urls))


def _iter_article_links(root: Element, name: str) -> Iterator[tuple[Element, str]]:
    """Yield each link in the article of `root` with its target, except tropes and nonexistent pages."""
    if (article := find_article(root)) is None:
        return
    namespace = names.get_namespace(name)
    for link in article.iter("a"):
        url = link.get("href", "")
        if "/Main/" in url or link.get("class") == "createlink":
            continue
        if target := names.parse_page_name(url, namespace):
            yield link, target


def _is_first_in_list_item(link: Element) -> bool:
    """Return whether `link` is the first content of a list item."""
    for element in (link, *link.iterancestors()):
        if element.tag == "li":
            return True
        parent = element.getparent()
        if parent is None or element.getprevious() is not None or (parent.text or "").strip():
            break
    return False


def _deduplicate_names(targets: Iterable[str], name: str) -> list[str]:
    """Return `targets` in order, without `name` and without case-insensitive duplicates."""
    names_by_key: dict[str, str] = {}
    for target in targets:
        names_by_key.setdefault(target.lower(), target)
    names_by_key.pop(name.lower(), None)
    return list(names_by_key.values())


def decompress_body(body: bytes, content_encoding: str) -> bytes:
    """Decode `body` from its HTTP `content_encoding`, up to `MAX_PAGE_BYTES` + 1 bytes.

    Raises:
        PageError: If `body` is not valid in that encoding.
    """
    from urllib3 import HTTPResponse, exceptions

    response = HTTPResponse(io.BytesIO(body), {"content-encoding": content_encoding}, preload_content=False)
    try:
        return response.read(MAX_PAGE_BYTES + 1, decode_content=True)
    except exceptions.DecodeError as error:
        raise PageError(UNREADABLE) from error

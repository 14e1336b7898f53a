"""Tokenize the spoiler marks of each input markup, in linear time.

Each markup is tokenized independently, so a construct of one cannot consume the marks of another.
A token has one of these roles, which is also the name of its group in a pattern:

- `open`: an unmistakable opening mark.
- `probable_open`: one that is unmistakable enough to hide text, but not to label it, if it is unclosed.
- `possible_open`: one that is common in prose, and counts only if it is closed.
- `block_open`, `unspaced_block_open`: one that the next `paragraph_end` closes.
- `nested_open`: opens something else that has the same closing mark, such as a plain `<span>`.
- `close`, `certain_close`, `possible_close`: a closing mark. The last does not close a `possible_open`.
- `bar`: Discord's `||`, which both opens and closes.
- `omit`: markup without a partner, which is removed.
"""

import html
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from html.parser import HTMLParser
from typing import NamedTuple

_COMMON_ELEMENTS = ("span", "div", "p", "label", "section", "blockquote", "input", "img")


class Token(NamedTuple):
    """A mark at `[start, end)`. It pairs only with a token that has the same tag `name`."""

    role: str
    start: int
    end: int
    name: str = ""


class Syntax(NamedTuple):
    """The marks of `markup`. Text without any of the lowercase `keywords` has no opening mark.

    Unless spoilers `can_nest`, a closing mark also closes every pending `possible_open`.
    """

    markup: str
    keywords: tuple[str, ...]
    tokenize: Callable[[str], Iterator[Token]]
    can_nest: bool = True


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` on first use, which keeps the import fast."""
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE | re.VERBOSE)


def _tokenize_groups(pattern: str, text: str) -> Iterator[Token]:
    """Yield a token for each named group that `pattern` matches in `text`, and skip all else it matches."""
    for match in _compile_pattern(pattern).finditer(text):
        groups = match.groupdict()
        name = (groups.pop("name", None) or "").lower()
        yield from (Token(role, *match.span(role), name) for role in groups if groups[role] is not None)


class _AttributeParser(HTMLParser):
    """Parses one start tag. On whole documents, `HTMLParser` is quadratic and reads `a<b` as a tag."""

    def __init__(self, start_tag: str) -> None:
        super().__init__()
        self.attributes: list[tuple[str, str | None]] = []
        self.feed(start_tag)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.attributes += attrs


def _is_spoiler_name(name: str) -> bool:
    """Return whether a tag, class or attribute `name` contains "spoiler" and does not negate it."""
    return "spoiler" in name and not re.search(r"(?<![a-z])no[nt]?[-_]?spoiler|spoilers?[-_]?free", name)


def _classify_start_tag(name: str, start_tag: str) -> str:
    """Return the role of the lowercase `start_tag` of the element `name`."""
    if name == "details" or _is_spoiler_name(name):
        return "open"
    is_prose = False
    for attribute, value in _AttributeParser(start_tag).attributes if "spoiler" in start_tag else ():
        # "<major spoilers ahead>" and "a<b, so [spoiler]" parse as tags too.
        is_prose |= not re.fullmatch(r"[\w:@.-]+", attribute) or (value is None and "-" not in attribute)
        words = (value or "").split()
        if attribute != "class" and (len(words) > 1 or attribute in ("href", "src")):
            words = []
        if any(map(_is_spoiler_name, [attribute, *words])) and value not in ("false", "0", "no"):
            return "possible_open" if is_prose and name not in _COMMON_ELEMENTS else "open"
    return "nested_open"


def _tokenize_html(pattern: str, text: str) -> Iterator[Token]:
    """Yield a token for each tag that `pattern` delimits in `text`."""
    for match in _compile_pattern(pattern).finditer(text):
        name, (start, end) = match["name"].lower(), match.span()
        if match["slash"]:
            role = "certain_close" if name == "details" or _is_spoiler_name(name) else "close"
        else:
            tag = html.unescape(re.sub("&(?:amp;)+", "&", match[0])) if match[0][0] == "&" else match[0]
            role = _classify_start_tag(name, tag.lower() + ("" if match["end"] else '">'))
        if not match["end"]:  # truncated, or prose: the text stays, and can only start a spoiler
            if role == "open":
                yield Token("probable_open", start, start, name)
        elif role == "possible_open":  # probably prose, so its text stays too
            yield Token(role, start, start, name)
        elif name == "input" and role == "open":  # the checkbox that toggles a spoiler
            yield Token("omit", start, end)
        elif name == "img" and role == "open":
            yield from (Token(role, start, start, name), Token("close", end, end, name))
        elif name == "details" and role == "open" and (title := _compile_pattern(_SUMMARY).match(text, end)):
            yield Token(role, start, title.end(), name)
        else:
            yield Token(role, start, end, name)


# Each API or export that a text passes through may escape its entities again.
_ESCAPED_LT, _ESCAPED_GT = "&(?:amp;)*+lt;", "&(?:amp;)*+gt;"
_LT, _GT = f"(?:<|{_ESCAPED_LT})", f"(?:>|{_ESCAPED_GT})"
_TAG_NAME = r"(?P<slash>/)?(?P<name>[a-z][\w:-]*+)"
_HTML_TAG = rf"""<{_TAG_NAME}
    (?:[^<>=]++ | =\s*+"(?:[^"<]++|<(?![a-z/]))*+" | =\s*+'[^'<]*+' | =)*+ (?P<end>>)?"""
_ESCAPED_HTML_TAG = rf"{_ESCAPED_LT}{_TAG_NAME}(?:[^&<>]++|(?!{_LT}|{_GT})&)*+(?P<end>{_GT})?"
_SUMMARY = r"\s*+<summary[^<>]*+>[^<>]*+</summary>"

# Scrapers leave whitespace or tags inside these marks. The site adds the space before the closing one.
_PADDING = r"(?:\s|&nbsp;|<[^<>]*+>)*+"
_GOODREADS_PAGE = rf"""(?P<open>\(\s*+view\s++spoiler\s*+\)(?:{_PADDING}\[|(?=\s*+\Z)))
    | (?P<possible_open>\(view\ spoiler\))
    | (?P<certain_close>\ ?(?:<a\ [^<>]*+>)?\(\s*+hide\s++spoiler\s*+\)(?:{_PADDING}\])?)"""

_BBCODE_NAME = r"(?:[a-z]{0,9}[-_]?spoil(?:er)?[s\d]?|details|hide|blur)\b"
# A title may contain any brackets if it is quoted, and otherwise balanced ones that are not spoiler tags.
_BBCODE_TITLE = rf"""=(?:"[^"\n]*+"|'[^'\n]*+'|(?:[^\[\]\n]++|\[(?!/?{_BBCODE_NAME})[^\[\]\n]*+\])*+)"""
# "[Spoiler]" may be a warning, "[Spoilers]" and "[spoiler alert]" usually are, and "[spoiler](/s)" is a link.
# If the end of a title is not found, the mark ends at its "=", so the title is hidden too.
_BBCODE = rf"""(?=\[/?(?P<name>{_BBCODE_NAME}))(?:
      (?P<certain_close>\[/[\w-]++\s*+\])
    | (?P<probable_open>\[(?!spoilers|hide\]|details\]|no)[\w-]++
        (?:(?:(?:\s\w*+)?{_BBCODE_TITLE})?\s*+\](?!\((?:[/\#]|http)) | (?:\s\w*+)?=(?![^\[\]\n]*+\])))
    | (?P<possible_open>\[[\w-]++(?:{_BBCODE_TITLE}|\ [^\[\]\n]*+)?\]))"""

# The wiki does not parse markup between [= and =]. The first bracket of "[sic]]]" closes the single one.
WIKI_LITERAL = r"\[=((?:[^=\n]|(?<!\[)=(?!\]))*+)=\]"
_TVTROPES = rf"""{WIKI_LITERAL} | (?P<open>\[\[\ ?spoiler\ ?:) | (?P<nested_open>\[\[(?![\[=]|\[?\ ?spoiler))
    | (?P<close>\]\]) | \[[^\[\]]*+\](?!\](?!\]))"""

# `[hidden](/spoiler)` and `[shown](/s "hidden")`.
_LINK_LABEL = r"(?:[^\[\]]++|\[[^\[\]]*+\])*+"
_LINK_TARGET = r"""\]\(\ ?[/\#](?:s|spoilers?)/?(?=[\s)"'])"""
_HIDDEN_LABEL_END = rf"(?:{_LINK_TARGET}\s*+\)|(?=\]\(\ ?.sp){_LINK_TARGET})"
_LINK_TEXT = rf"""(?P<open>\[(?={_LINK_LABEL}{_HIDDEN_LABEL_END})) | (?P<certain_close>{_HIDDEN_LABEL_END})
    | (?P<omit>\[(?={_LINK_LABEL}{_LINK_TARGET}))"""
_LINK_TITLE = rf"""(?P<omit>{_LINK_TARGET})\s*+(?P<open>["']|(?!\))) | (?P<close>["']\ ?\))"""

# Only a mark at the start of a line (group 1) has a title. After any other, the text may be the spoiler.
_CONTAINER = r"""(^)?(?<!:)(?=(?P<name>:{3,}+))(?:
    (?P<probable_open>:++\ *+\{?\.?(?:spoilers?|details)\b\}?)(?(1)(?P<omit>(?:(?!:::).)*+$)?)
    | ^(?P<nested_open>:++\ *+[\w{]) | ^(?P<close>:++)[ \t\r]*+$)"""

# Reddit's API writes the angle brackets as entities. In "<i>Wow!</i>!" they belong to the tags.
TAG_IN_MARKDOWN = r"/?[a-z][\w-]*+(?:\ ++\w++(?:-[\w-]++|(?==))(?:=(?:\"[^\"<>]*+\"|[^\s<>]++))?)*+\ ?/?"
_REDDIT = rf"""\\. | {_LT}{TAG_IN_MARKDOWN}(?:(?P<possible_open>{_GT}!(?!<))|{_GT})
    | ^\ {{0,3}}(?:(?P<block_open>{_GT}!(?!\S))|(?P<unspaced_block_open>{_GT}!))
    | (?P<probable_open>{_GT}!) | (?P<paragraph_end>^[^\S\n]*+$)
    | (?!!{_LT}{TAG_IN_MARKDOWN}{_GT})
      (?:(?P<certain_close>!{_LT}(?![\w/]))|(?P<possible_close>!{_LT}))"""

# The lookahead finds both of the overlapping marks in "Oh!~!Ann!~". "So cute~!" is prose.
_ANILIST = r"(?=(?P<possible_open>(?<=\S)~!(?![^\s!~?]))|(?P<probable_open>~!)|(?P<close>!~))"

# The end of a line that the next line may complete to a mark. A start tag with "spoiler" is already a mark.
UNFINISHED_MARK = re.compile(
    rf"""(?=[<&(\[\]])(?:
        {_LT}(?:{"|".join(_COMMON_ELEMENTS)})(?:\s(?:(?!spoiler|{_LT}|{_GT})[\s\S]){{0,1000}}+)?
      | \(\s?(?:(?:view|hide)(?:\s{{1,9}}spoiler)?)? | \[{_BBCODE_NAME} | \]\(\ ?[/\#](?:s|spoilers?)/?
    )\s{{0,9}}\Z""",
    re.IGNORECASE | re.VERBOSE,
)

_REDDIT_KEYWORDS = (">!", "gt;!", "!<", "!&")
_LINK_KEYWORDS = ("](/s", "](#s", "]( /s", "]( #s")
SYNTAXES = (
    Syntax("html", ("spoiler", "details"), partial(_tokenize_html, _HTML_TAG)),
    Syntax("escaped-html", ("spoiler", "details"), partial(_tokenize_html, _ESCAPED_HTML_TAG)),
    Syntax("goodreads-page", ("spoiler",), partial(_tokenize_groups, _GOODREADS_PAGE)),
    Syntax("bbcode", ("spoil", "details", "[hide", "[blur"), partial(_tokenize_groups, _BBCODE)),
    Syntax("tvtropes", ("spoiler",), partial(_tokenize_groups, _TVTROPES)),
    Syntax("link", _LINK_KEYWORDS, partial(_tokenize_groups, _LINK_TEXT)),
    Syntax("link", _LINK_KEYWORDS, partial(_tokenize_groups, _LINK_TITLE), can_nest=False),
    Syntax("container", (":::",), partial(_tokenize_groups, _CONTAINER)),
    Syntax("reddit", _REDDIT_KEYWORDS, partial(_tokenize_groups, _REDDIT), can_nest=False),
    Syntax("anilist", ("~!",), partial(_tokenize_groups, _ANILIST), can_nest=False),
    Syntax("discord", ("||",), partial(_tokenize_groups, r"\\.|(?P<bar>\|\|)")),
)

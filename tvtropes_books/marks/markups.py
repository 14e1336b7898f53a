"""The output markups: how each one writes a spoiler, and how it escapes all other text."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from tvtropes_books.marks.tokenizer import TAG_IN_MARKDOWN, WIKI_LITERAL

_ZERO_WIDTH_SPACE = "\u200b"
Escape = tuple[str, Callable[[re.Match[str]], str]]


class Markup(NamedTuple):
    """The rules for writing one markup.

    Attributes:
        escape: Escapes text within a line.
        wrap_spoiler: Puts the marks around escaped text.
        escapes: The pattern of each type of escape, and the function that decodes a match.
        finalize: Escapes what has a meaning only in complete lines.
        emphasis: The emphasis characters, if the markup is a Markdown dialect.
    """

    escape: Callable[[str], str]
    wrap_spoiler: Callable[[str], str]
    escapes: Sequence[Escape]
    finalize: Callable[[str], str] = str
    emphasis: str = ""

    def render_text(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        """Escape `text`, which has no line break, and wrap its sorted `spans` in marks."""
        segments, cursor = [], 0
        for start, end in spans:
            segments += [self.escape(text[cursor:start]), self.wrap_spoiler(self.escape(text[start:end]))]
            cursor = end
        return "".join([*segments, self.escape(text[cursor:])])


def get_markup(name: str) -> Markup:
    """Return the output markup `name`, in any letter case, or raise `ValueError`."""
    if (markup := MARKUPS.get(name.lower())) is None:
        raise ValueError(f"Unknown markup {name!r}. Choose one of: {', '.join(MARKUPS)}.")
    return markup


def _build_substitution(*rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> Callable[[str], str]:
    """Return a function that applies each `(pattern, replacement)` of `rules` in order."""

    def apply_rules(text: str) -> str:
        for pattern, replacement in rules:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        return text

    return apply_rules


def _encode_entity(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};"


def _decode_tag(tag: re.Match[str]) -> str:
    """Return the line breaks that `tag` stands for."""
    if tag[0].lower().lstrip("</").startswith("br"):
        return "\n"
    return "\n\n" if tag["block"] and tag.start() > 0 and tag.end() < len(tag.string) else ""


# Only the tags of ordinary prose: people also write <sigh> and <3.
BLOCK_TAG = r"</?(?:p|div|blockquote|[ou]l|li|h[1-6r]|br)(?:[ \t][^<>\n]*+)?/?>"
INLINE_TAG = r"</?(?:[abius]|em|strong|strike|del|span|img|su[bp])(?:[ \t][^<>\n]*+)?/?>"
BACKSLASH_ESCAPE = r"\\([!-/:-@\[-`{-~])"
_TAGS: Escape = f"(?i)(?P<block>{BLOCK_TAG})|{INLINE_TAG}", _decode_tag
_ENTITIES: Escape = r"&#?\w{1,32};", lambda entity: html.unescape(entity[0])
_BACKSLASHES: Escape = BACKSLASH_ESCAPE, itemgetter(1)
_APPEND_ZERO_WIDTH_SPACE = r"\g<0>" + _ZERO_WIDTH_SPACE
# A backslash changes how a mention looks, but may not stop the notification.
DISCORD_MENTION = r"@(?=everyone|here|[!&]?\d{15})", _APPEND_ZERO_WIDTH_SPACE

MARKUPS = {
    "html": Markup(
        escape=html.escape,
        # The style is inline, so that the text stays hidden in a page that has no rule for the class.
        wrap_spoiler='<span class="spoiler" style="background:currentColor">{}</span>'.format,
        escapes=[_TAGS, _ENTITIES],
        finalize=lambda text: "<p>" + text.replace("\n", "<br>") + "</p>",
    ),
    # What a reviewer types at Goodreads, and what its export contains.
    "goodreads": Markup(
        escape=partial(html.escape, quote=False),
        wrap_spoiler="<spoiler>{}</spoiler>".format,
        escapes=[_TAGS, _ENTITIES],
    ),
    # The text of a Goodreads page, as scrapers extract it.
    "goodreads-page": Markup(
        escape=_build_substitution((r"(?i)\((?=\s*+(?:view|hide)\s++spoiler)", _APPEND_ZERO_WIDTH_SPACE)),
        wrap_spoiler="(view spoiler)[{} (hide spoiler)]".format,
        escapes=[(rf"(?<=\(){_ZERO_WIDTH_SPACE}", lambda _: "")],
    ),
    # Forums have no common escape, but none parses a tag that contains a zero-width space.
    "bbcode": Markup(
        escape=_build_substitution((r"\[(?=[/*a-zA-Z])", _APPEND_ZERO_WIDTH_SPACE)),
        wrap_spoiler="[spoiler]{}[/spoiler]".format,
        escapes=[(rf"(?<=\[){_ZERO_WIDTH_SPACE}", lambda _: "")],
    ),
    # No "=" is written between [= and =], so none can end the literal early.
    "tvtropes": Markup(
        escape=_build_substitution(
            (r"&(?=#?\w+;)", "&amp;"),
            (
                r"(?:[\[\]{}|\\<>]|'{2,}|%{2,}|@{2,}|-{2,}|://)++"
                r"|\b(?=\w*?[a-z0-9])(?:[^\WA-Z]*+[A-Z]){2}\w*+",  # a WikiWord would become a link
                r"[=\g<0>=]",
            ),
        ),
        wrap_spoiler="[[spoiler:{}]]".format,
        escapes=[(WIKI_LITERAL, itemgetter(1)), _ENTITIES],
        finalize=_build_substitution((r"^[*+#!:-]", r"[=\g<0>=]"), (r"^[ \t]", _encode_entity)),
    ),
    # URLs are escaped too: an autolink extends to the next space, and would consume an opening mark.
    "reddit": Markup(
        escape=_build_substitution(
            (r"[\\`*_~^|\[\]>#]|&(?=#?\w+;)|:(?=/)|(?i:(?<=www)\.|(?<=[ru])/)", r"\\\g<0>"),
            (r"[<@]", _encode_entity),  # old Reddit does not find a closing mark after "\<"
        ),
        wrap_spoiler=">!{}!<".format,
        escapes=[_BACKSLASHES, _ENTITIES],
        finalize=_build_substitution(
            (r"^[-+]", r"\\\g<0>"),
            (r"^(\d+)([.)])(?!\S)", r"\1\\\2"),
            # An indented line would be code, which shows spoilers, and ">!a!<b>!c!<" would contain a tag.
            (rf"(?i)^[ \t=]|(?<=<)(?={TAG_IN_MARKDOWN}(?:>|&gt;)).", _encode_entity),
        ),
        emphasis="*_~",
    ),
    "discord": Markup(
        escape=_build_substitution((r"[\\`*_~|\[\]<>#]|:(?=\S)", r"\\\g<0>"), DISCORD_MENTION),
        # The first two consecutive bars close a spoiler, even if one of them is escaped.
        wrap_spoiler=lambda text: f"||{text}{_ZERO_WIDTH_SPACE * text.endswith('|')}||",
        escapes=[_BACKSLASHES, (f"(?<=[@|]){_ZERO_WIDTH_SPACE}", lambda _: "")],
        finalize=_build_substitution((r"^([ \t]*+)([-+])", r"\1\\\2"), (r"^([ \t]*+\d+)\.(?!\S)", r"\1\\.")),
        emphasis="*_~",
    ),
    # Markdown with HTML. An entity is text to both parsers, and to the search for marks that precedes them.
    "anilist": Markup(
        escape=_build_substitution((r"[\\`*_~\[\]<>#@]|&(?=#?\w+;)|:(?=/)|(?<=\w)\(", _encode_entity)),
        wrap_spoiler="~!{}!~".format,
        escapes=[_BACKSLASHES, _TAGS, _ENTITIES],
        finalize=_build_substitution((r"^[-+= \t]|^\d(?=\d*+[.)](?!\S))", _encode_entity)),
        emphasis="*_",  # a tilde could become part of a mark
    ),
}

"""Render plain text and spans in a markup.

Every site has its own Markdown parser, so `keep_markdown` preserves only simple, well-formed constructs.
None of them crosses the boundary of a spoiler, and none that could consume a mark (code, a link, a URL)
is adjacent to one.
"""

import re
from collections.abc import Iterable, Sequence

from tvtropes_books.marks.markups import BACKSLASH_ESCAPE, DISCORD_MENTION, MARKUPS, Markup, get_markup
from tvtropes_books.records import Span
from tvtropes_books.text.spans import clip_spans, normalize_spans, slice_with_spans

_BREAK_TAG = r"(?i:<br ?/?>)(?:\r?\n)?"
_BLOCK_PREFIX = (
    r"(?: {1,3}(?! ))?(?:>(?: |$|(?=[\w>])))*+(?:([-*_])\1{2,}+ *+$|(?:[-*+]|\d{1,3}[.)]|#{1,6}) )?"
)
_URL = r"https?://(?:[\w./?#%&=+:@,;-]|\([\w-]*+\))++"
_INLINE_CONSTRUCT = rf"""(?x)\\.
    | (?<![^\s(\"“*_])(?P<atom>`[^`|<>!~\\]{{1,200}}+`|\[[^\[\]`|<>~\\@*_]{{1,200}}+\]\({_URL}\)|{_URL})
      (?=(?P<tail>[.,;:!?)"”*_]{{0,8}}+)(?!\S))
    | (?<![\wEMPHASIS])(?P<delimiter>(?P<character>[EMPHASIS])(?P=character){{0,2}}+)(?!\s)
      (?P<content>(?:(?!(?P=character)).)++)(?<![\s\\])(?P=delimiter)(?![\wEMPHASIS])"""
# A custom emoji, a channel, a timestamp or an emoji's short name.
_DISCORD_OBJECT = r"(<(?:a?:\w++:\d++|#\d++|t:-?\d++(?::[a-zA-Z])?)>|(?<!\w):\w++:(?![\w/]))"
_BALANCED_DISCORD_TEXT = r"(?:[^`|\\]++|\\.|\|(?!\|)|`[^`|]++`)*+"


def hide(
    text: str, spans: Iterable[Span], markup: str, keep_markdown: bool = False, *, is_fragment: bool = False
) -> str:
    """Render `text` with its `spans` marked as spoilers, and all else escaped so that it shows as written.

    Args:
        text: Plain text.
        spans: Sorted offsets into `text`.
        markup: A name in `MARKUPS`.
        keep_markdown: Convert `<br/>` to a line break and, in a Markdown dialect, keep emphasis, quotations,
            lists, headings, links, code and emoji wherever they cannot expose a spoiler. A Discord message
            without spans is not escaped at all, except for its mentions.
        is_fragment: Whether `text` is one line of a longer message. An unclosed code span or `||` is then
            always escaped, because it would expose a spoiler in a later line.

    Returns:
        The text in `markup`. A span over several lines is marked line by line, as some markups require.

    Raises:
        ValueError: If `markup` is unknown.
    """
    rules, spans = get_markup(markup), normalize_spans(text, spans)
    is_discord_markdown = keep_markdown and rules is MARKUPS["discord"]
    if is_discord_markdown and not spans and (not is_fragment or re.fullmatch(_BALANCED_DISCORD_TEXT, text)):
        return re.sub(*DISCORD_MENTION, re.sub(_BREAK_TAG, "\n", text))
    if is_discord_markdown:
        spans = _extend_spans(text, spans, (match.span() for match in re.finditer(_DISCORD_OBJECT, text)))
    line_ends = re.finditer(rf"{_BREAK_TAG}|\r\n?|\n" if keep_markdown else r"\r\n?|\n", text)
    bounds = [0, *(offset for match in line_ends for offset in match.span()), len(text)]
    lines = (slice_with_spans(text, spans, *line) for line in zip(bounds[::2], bounds[1::2], strict=True))
    if not (keep_markdown and rules.emphasis):
        return rules.finalize("\n".join(rules.render_text(*line) for line in lines))

    def escape_markdown(source: str) -> str:
        """Replace the writer's backslash escapes in `source` with the markup's, which are safe."""
        segments = re.split(_DISCORD_OBJECT, source) if is_discord_markdown else [source]
        segments[::2] = [rules.escape(re.sub(BACKSLASH_ESCAPE, r"\1", segment)) for segment in segments[::2]]
        return "".join(segments)

    return "\n".join(_render_markdown_line(*line, rules._replace(escape=escape_markdown)) for line in lines)


def _extend_spans(text: str, spans: Sequence[Span], units: Iterable[tuple[int, int]]) -> tuple[Span, ...]:
    """Extend `spans` over each of the indivisible `units` of `text` that they overlap."""
    return normalize_spans(text, sorted([*spans, *(unit for unit in units if clip_spans(spans, *unit))]))


def _render_markdown_line(line: str, spans: Sequence[Span], rules: Markup) -> str:
    """Render `line`, and keep its quotation, list or heading prefix."""
    prefix = re.match(_BLOCK_PREFIX, line)[0]  # type: ignore[index]
    if any(character.isdigit() for start, end in spans[:1] for character in prefix[start:end]):
        prefix = ""  # the list number may be the spoiler
    return prefix + rules.finalize(
        _render_inline(*slice_with_spans(line, spans, len(prefix), len(line)), rules)
    )


def _render_inline(text: str, spans: Sequence[Span], rules: Markup) -> str:
    """Render `text`, and keep its emphasis and the atoms (code, links, URLs) that touch none of `spans`."""
    matches = [
        m for m in re.finditer(_INLINE_CONSTRUCT.replace("EMPHASIS", rules.emphasis), text) if m.lastgroup
    ]
    # A link's URL can reveal as much as its label, so an atom is hidden entirely.
    atoms = [m.span() for m in matches if m["atom"] and clip_spans(spans, m.start(), m.end("tail"))]
    spans = normalize_spans(text, sorted([*spans, *atoms]))
    segments, cursor = [], 0
    for match in matches:
        if not match["atom"]:
            content = _render_inline(*slice_with_spans(text, spans, *match.span("content")), rules)
            construct = match["delimiter"] + content + match["delimiter"]
        elif clip_spans(spans, *match.span()):
            continue
        else:
            construct = match[0]
        segments += [rules.render_text(*slice_with_spans(text, spans, cursor, match.start())), construct]
        cursor = match.end()
    return "".join([*segments, rules.render_text(*slice_with_spans(text, spans, cursor, len(text)))])

"""Whitespace normalization, which removes any evidence of where a spoiler tag was."""

import re
from collections.abc import Iterable, Iterator

from tvtropes_books.records import Span
from tvtropes_books.text.spans import OffsetMap, normalize_spans

_ODD_SPACE = re.compile(r"[^\S ]")
_CONTROL = re.compile(r"[\x80-\x9f]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
# Editors write `([[spoiler: Ann ]], who`, and older corpora pad every tag with spaces. Such a space
# is removed everywhere, with or without a tag, so that whitespace does not leak the label.
# The pattern starts with a literal, which lets the regex engine skip ahead to it.
_STRAY_SPACE = re.compile(
    r"""[ ](?:
        (?<=[(\[{“/][ ]) (?<!\W/[ ]) [ ]*
      | (?=[ ,;)\]}”.!?:'’n])  # rejects most spaces early
        (?= [ ,;)\]}”] | [.!?:](?![\w.(]) | ['’](?:s|d|m|ll|re|ve|t)(?![\w'’]) | n['’]t\b )
    )""",
    re.VERBOSE,
)
_PADDED_QUOTE = re.compile(r'"(?:(?<![^ (\[]") |(?<= ")(?![^ .,;:!?)\]]))')


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace and remove invisible characters, such as soft hyphens and zero-width spaces.

    Spaces before closing punctuation or a clitic, and just inside brackets or quotes, are removed.
    """
    return normalize_with_offsets(text)[0]


def normalize_with_spans(text: str, spans: Iterable[tuple[int, int]]) -> tuple[str, tuple[Span, ...]]:
    """Apply `normalize_whitespace`, and adjust `spans` so that they cover the same characters."""
    text, offsets = normalize_with_offsets(text)
    return text, normalize_spans(text, offsets.to_target_spans(sorted(spans)))


def normalize_with_offsets(
    text: str, excluded: re.Pattern[str] | None = None, start: int = 0
) -> tuple[str, OffsetMap]:
    """Apply `normalize_whitespace` to `text[start:]`, after deleting the matches of `excluded`.

    Returns:
        The normalized text, and the map between its offsets and those of `text`.
    """
    offsets = OffsetMap()
    if start or text.startswith(" "):  # the usual entry then needs only this one edit
        text = offsets.apply_slice(text, len(text) - len(text[start:].lstrip(" ")), len(text))
    if excluded and excluded.search(text):
        text = offsets.apply_edits(text, _iter_deletions(excluded, text))
    if not text.isprintable():
        text = _ODD_SPACE.sub(" ", replace_c1_controls(text))
        text = offsets.apply_edits(text, _iter_deletions(_INVISIBLE, text))
    if len(stripped := text.strip(" ")) < len(text):
        start = text.find(stripped)
        text = offsets.apply_slice(text, start, start + len(stripped))
    if _STRAY_SPACE.search(text):
        text = offsets.apply_edits(text, _iter_deletions(_STRAY_SPACE, text))
    if '"' in text and _PADDED_QUOTE.search(text):
        text = offsets.apply_edits(text, _iter_quote_padding_deletions(text))
    return text, offsets


def replace_c1_controls(text: str) -> str:
    """Replace U+0080 to U+009F with the Windows-1252 characters of those bytes. Offsets do not change."""
    return _CONTROL.sub(lambda match: match[0].encode("latin-1").decode("cp1252", "ignore") or match[0], text)


def _iter_deletions(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int, str]]:
    return ((match.start(), match.end(), "") for match in pattern.finditer(text))


def _iter_quote_padding_deletions(text: str) -> Iterator[tuple[int, int, str]]:
    """Delete spaces just inside straight quotes, if the quotes can be paired unambiguously."""
    quotes = [match.start() for match in re.finditer('"', text)]
    pairs = list(zip(quotes[::2], quotes[1::2], strict=False))
    if len(quotes) % 2 or any(
        text[start - 1 : start].isalnum() or text[end + 1 : end + 2].isalnum() for start, end in pairs
    ):
        return
    for start, end in pairs:
        for offset in sorted({start + 1, end - 1}):
            if start < offset < end and text[offset] == " ":
                yield offset, offset + 1, ""

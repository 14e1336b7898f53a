"""A notation for expected values, in which spans are between ⟦ and ⟧."""

import re


def parse_notation(source):
    """Return the text of `source` and its spans."""
    text, spans = "", []
    for index, segment in enumerate(re.split("[⟦⟧]", source)):
        if index % 2:
            spans.append((len(text), len(text) + len(segment)))
        text += segment
    return text, tuple(spans)


def format_notation(text, spans):
    for start, end in reversed(spans):
        text = f"{text[:start]}⟦{text[start:end]}⟧{text[end:]}"
    return text

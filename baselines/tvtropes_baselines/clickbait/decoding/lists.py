"""Rule-based extraction of the items of a list article. A multi spoiler is usually its first five items."""

import re
from collections import Counter
from itertools import pairwise

from tvtropes_baselines.clickbait.article import Article
from tvtropes_books import Span

MAX_SEGMENTS = 5  # the corpus's annotators marked at most five segments
MIN_ITEMS = 3
MAX_HEADING_WORDS = 12

_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBER_VALUES = {word: count for count, word in enumerate(_NUMBER_WORDS, start=2)}
# Matches "7 ways", but not "7 years ago", "$7", "7-year-old" or "Note 7".
_ITEM_COUNT = re.compile(
    rf"""
    (?:^|(?<=\s)) (?P<count>\d\d?|{"|".join(_NUMBER_WORDS)}) \s
    (?!(?:second|minute|hour|day|week|month|year|pound|percent|million|billion|time)s?\b)
    (?:\S+\s){{0,4}}? (?:[\w-]{{2,}}[a-rt-z]s|people|women|men|children)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = r"(?:(?:Step|Tip|Myth|Rule|Reason|Sign|Fact|Lesson|Mistake|Number|No\.) )?"
_LEADING_NUMBER = re.compile(
    rf"{_LABEL}(?:\#(\d\d?)\b[.):]?|\(?(\d\d?)(?:[.):](?!\d)| [-–—]|$| (?=[A-Z]))) ?"
)
_INLINE_NUMBER = re.compile(r"""(?<!\S)(?:\#(\d\d?)[.):]?|(\d\d?)[.)]) (?=["“'‘]?[A-Z])""")
_BOILERPLATE = re.compile(
    r"""
      ^(?:by|via|photos?|images?|pictures?|credits?|sources?|related|read|see\ also|also|more|share|follow|
          subscribe|sign\ up|click|watch|tags?|posted|published|updated|comments?|sponsored|loading)\b
    | advertisement | getty | shutterstock | istock | flickr | reuters | \.com\b | https?: | [©@/|]
    """,
    re.IGNORECASE | re.VERBOSE,
)


def parse_item_count(text: str) -> int | None:
    """Return the number of items that a post's `text` announces, as in "Seven ways to save", or None."""
    words = (match["count"].casefold() for match in _ITEM_COUNT.finditer(text))
    counts = (int(word) if word.isdecimal() else _NUMBER_VALUES.get(word, 0) for word in words)
    return next((count for count in counts if count > 1), None)


def find_numbered_items(article: Article, min_count: int = MIN_ITEMS) -> list[Span]:
    """Return items 1 to 5 of an ascending or descending list, or nothing if fewer than `min_count` exist.

    Numbers that start a paragraph are tried before inline numbers. An item is its number and the sentence
    after it, which may be in the next paragraph, and it ends before the next number.
    """
    leading = [match for span in article.paragraphs if (match := _LEADING_NUMBER.match(article.text, *span))]
    for matches in (leading, list(_INLINE_NUMBER.finditer(article.text))):
        sequence = max(_find_ascending_sequence(matches), _find_ascending_sequence(matches[::-1]), key=len)
        if len(sequence) >= min_count:
            items = []
            for start, end in map(re.Match.span, sequence):
                limit = next((m.start() - 1 for m in matches if m.start() > start), len(article.text))
                sentence = article.expand_to_sentences(Span(start, min(end + 2, limit)))
                items.append(Span(start, min(sentence.end, limit)))
            return items
    return []


def _find_ascending_sequence(matches: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the subsequence of `matches` numbered 1, 2, ... `MAX_SEGMENTS`, from the last 1 before the 2."""
    sequence: list[re.Match[str]] = []
    for match in matches:
        number = int(match[1] or match[2])
        if number == len(sequence) + 1 <= MAX_SEGMENTS:
            sequence.append(match)
        elif number == len(sequence) == 1:
            sequence = [match]
    return sequence


def find_headings(article: Article, allow_periods: bool = False) -> list[Span]:
    """Return the first five short paragraphs that precede a long one, if at least `MIN_ITEMS` do.

    The first paragraph is never a heading. One that ends with a period counts only with `allow_periods`.
    """
    texts = {span: article.get_text(span) for span in article.paragraphs}
    counts = Counter(texts.values())
    short = {span for span, text in texts.items() if text.count(" ") < MAX_HEADING_WORDS}
    # Captions and repeated notices are skipped, because they would separate a heading from its paragraph.
    skipped = {span for span in short if counts[texts[span]] > 1 or _BOILERPLATE.search(texts[span])}
    excluded_suffixes = tuple(",:…" if allow_periods else ",:….")
    headings = [
        span
        for span, following in pairwise([span for span in texts if span not in skipped][1:])
        if span in short and following not in short
        if not texts[span].rstrip("\"”’'").endswith(excluded_suffixes)
    ]
    return headings[:MAX_SEGMENTS] if len(headings) >= MIN_ITEMS else []

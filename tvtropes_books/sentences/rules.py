"""The default sentence splitter.

A regular expression finds candidate boundaries. spaCy's tokenizer and stop words then classify the words on
either side, which is much faster than tokenizing the entire text and needs no trained model.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from tvtropes_books.sentences.lexicon import is_abbreviation, is_stop_word

COMPONENT_NAME = "tvtropes_sentencizer"
Splitter: TypeAlias = Callable[[str, Iterable[tuple[int, int]]], list[tuple[int, int]]]
"""A function with the signature of `split_sentences`."""

_OPENERS = "\"'“‘([{¿¡*«"
_CANDIDATE = re.compile(
    r"""
    (?P<terminator>[.!?…](?<![.!?…]{2})[.!?…]*+)
    (?: (?P<closers>["'”’)\]}»*]{0,6}+(?:(?<=["'”’)\]])[.!?]{1,3}+["'”’)\]]{0,3}+)?)\s++(?=\S)
      | (?<=[a-z]{3}[.!?])(?=[A-Z][a-z]{0,20}[ ,'’])  # the space after the terminator is missing
    )""",
    re.VERBOSE,
)
# The most frequent boundary: a period between a long lower-case word and a capital letter.
_UNAMBIGUOUS_BOUNDARY = re.compile(r"(?<=[a-z]{7})\. [A-Z]")
_NEXT_WORD = re.compile(rf"[{re.escape(_OPENERS)}.…]{{0,8}}(?P<word>\w{{0,40}})(?P<dot>\.?)")
_SPEECH_TAG = re.compile(
    r"(?:(?:Mrs?|Ms|Dr)\. )?(?:[A-Z][\w'’-]*\s){1,3}"
    r"(?:ask|shout|scream|yell|whisper|exclaim|demand|wonder|answer|gasp|mutter|call|repl|cr|sa)"
    r"(?:s|ed|ies|ied|ys|id)(?=[.,;]|\s\w+ly[.,;]|$)"
)
_REST_OF_TITLE = re.compile(r"(?:[A-Z][a-z]+\s){2}[A-Z][a-z]+")
_YEAR = re.compile(r"\((?:1[5-9]|20)\d\d\)")
_EMBEDDED_TEXT = re.compile(
    r'\([^()]{1,240}\)|\[[^\[\]]{1,240}\]|“[^“”]{1,240}”|"(?<![^\s(\[—-]")[^"]{1,240}"'
)
_CONTINUATION = re.compile(r"[,;:.!?—]|\s[a-z]")
_CONTEXT_LENGTH = 40
_MAX_TITLE_LENGTH = 100

# Abbreviations that never end a sentence, a distinction that spaCy's lists do not make.
_NON_FINAL_ABBREVIATIONS = frozenset(
    """Adm. Capt. Cdr. Cmdr. Col. Cpl. Cpt. Det. Dr. Drs. Fr. Ft. Gen. Gov. Hon. Insp. Lt. Lieut. Maj. Messrs.
    Mlle. Mme. Mr. Mrs. Ms. Msgr. Mt. Mx. Pfc. Pres. Prof. Pvt. Rep. Rev. Sen. Sgt. Spc. SSgt. Ste. Supt.
    a.k.a. aka. approx. cf. e.g. eg. esp. feat. i.e. ie. incl. viz. v. vs.""".split()
)
_NON_FINAL_ABBREVIATIONS |= {
    form for word in _NON_FINAL_ABBREVIATIONS - {"v."} for form in (word.upper(), word[0].upper() + word[1:])
}
_NON_FINAL_ABBREVIATIONS |= {"mr.", "mrs.", "dr."}
# Abbreviations only when a number follows: "No. 2", but "He says no. Ann leaves."
_NUMBER_PREFIXES = frozenset("apt art bk c ca ch chap ep fig no nos op p pg pp pt sec ver vol vols".split())
_NUMBER = re.compile(r"\d|[IVX]{2,}$|[VX]$")
_LETTER_AS_LABEL = re.compile(
    r"\b(?:(?i:act|book|chapter|class|exhibit|letter|part|phase|plan|team|type|vitamin|war) [A-Z]|[a-z]+ I)$"
)


def split_sentences(text: str, titles: Iterable[tuple[int, int]] = ()) -> list[tuple[int, int]]:
    """Split English text into sentences.

    Args:
        text: The text to split.
        titles: Spans of `text` that are italic or linked. One that looks like a title is never split.

    Returns:
        The start and end offset of each sentence. Only whitespace lies outside these spans.

    Example:
        >>> split_sentences("Dr. Hart waves. Ann leaves.")
        [(0, 15), (16, 27)]
    """
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if start >= end:
        return []
    sentences = []
    protected_offsets: set[int] | None = None
    for candidate in _CANDIDATE.finditer(text, start):
        if not _is_boundary(text, start, candidate):
            continue
        if protected_offsets is None:
            protected_offsets = set(_iter_protected_offsets(text, titles))
        if candidate.start() not in protected_offsets:
            sentences.append((start, max(candidate.end("terminator"), candidate.end("closers"))))
            start = candidate.end()
    sentences.append((start, end))
    return sentences


def _iter_protected_offsets(text: str, titles: Iterable[tuple[int, int]]) -> Iterator[int]:
    """Yield the candidates inside titles, and inside quotes or brackets in mid-sentence."""
    for start, end in titles:
        if _CANDIDATE.search(text, start, end) and _is_title_like(text[start:end]):
            yield from (match.start() for match in _CANDIDATE.finditer(text, start, end))
    if '"' in text or "(" in text or "“" in text or "[" in text:
        for embedded in _EMBEDDED_TEXT.finditer(text):
            if _CONTINUATION.match(text, embedded.end()):
                yield from (match.start() for match in _CANDIDATE.finditer(text, *embedded.span()))


def _is_title_like(text: str) -> bool:
    """Return whether `text` is short, and has no lower-case word that is long or ends a sentence."""
    return len(text) <= _MAX_TITLE_LENGTH and not re.search(
        r"(?<![\w'’-])[a-z](?:[a-z]{4}|[a-z]*[.!?]\s)", text
    )


def _is_boundary(text: str, sentence_start: int, candidate: re.Match[str]) -> bool:
    """Return whether `candidate` ends the sentence that begins at `sentence_start`."""
    if _UNAMBIGUOUS_BOUNDARY.match(text, candidate.start()):
        return True
    terminator, closers, next_start = candidate["terminator"], candidate["closers"], candidate.end()
    context = text[max(sentence_start, candidate.start() - _CONTEXT_LENGTH) : candidate.start()]
    next_match = _NEXT_WORD.match(text, next_start)
    assert next_match is not None  # every element of the pattern is optional
    next_word = next_match["word"]
    if not next_word:
        # An attribution's dash or a currency sign can start a sentence. Other punctuation continues one.
        return (
            text[next_start] in "—–-$£€#"
            and terminator == "."
            and not is_abbreviation(_get_last_word(context))
        )
    if candidate.start() - sentence_start < 4 and not any(map(str.isalpha, context)):
        return False  # "1. First" or "... And then"
    if closers is None:
        return _is_sentence_opener(next_word)
    if terminator == ".":
        return not next_word.islower() if closers else _is_final_period(context, next_match)
    if next_word.islower():
        return False
    if terminator[-1] in ".…":
        follows_quote = bool(closers) and not next_word[0].isdigit()
        return follows_quote or text[next_start] in '"“' or _is_sentence_opener(next_word)
    if closers:
        return not (_SPEECH_TAG.match(text, next_start) or _YEAR.match(text, next_start))
    is_in_title = (
        _get_last_word(context)[:1].isupper() and " " in context and _REST_OF_TITLE.match(text, next_start)
    )
    return not (is_in_title or _YEAR.match(text, next_start))


def _is_final_period(context: str, next_match: re.Match[str]) -> bool:
    """Return whether the period after `context` ends a sentence, given the `_NEXT_WORD` match after it."""
    word, next_word = _get_last_word(context), next_match["word"]
    if word + "." in _NON_FINAL_ABBREVIATIONS:
        return False
    if word.lower() in _NUMBER_PREFIXES and _NUMBER.match(next_word):
        return False
    if len(word) == 1 and _LETTER_AS_LABEL.search(context):
        return not next_word.islower()
    if is_abbreviation(word):
        return not next_match["dot"] and _is_sentence_opener(next_word)
    # A sentence may lack its capital, but lower case after a short word usually indicates an abbreviation.
    return not next_word.islower() or (len(word) > 4 and word.islower())


def _get_last_word(text: str) -> str:
    word = text.rsplit(None, 1)[-1] if text and not text[-1].isspace() else ""
    return word if word.isalpha() else re.split(r"[—–/(\[\"“‘*-]|\.{2,}|…", word)[-1].lstrip("'")


def _is_sentence_opener(word: str) -> bool:
    """Return whether `word` is a capitalized stop word, which unlike a name must start a sentence."""
    return word[0].isupper() and word != "I" and is_stop_word(word)

"""Detection of free-text notices that a page leaves spoilers untagged."""

import re
from enum import IntEnum

from tvtropes_books.wiki.markup import Element, Passage, read_passages


class UnmarkedScope(IntEnum):
    """Which spoilers a page declares untagged, in increasing order of extent."""

    NONE = 0
    OTHER_WORKS = 1  # "Spoilers for the earlier books are unmarked."
    SOME = 2  # "Beware of unmarked spoilers."
    ALL = 3  # "All spoilers are unmarked."


_NOT = r"(?:\bnot|n['’]t|\bnever|\bno longer)"
_MARKED = r"(?:marked|tagged|hidden|covered|concealed|blanked|whited|spoiler(?:ed|-?tagged))"
_MARK = r"(?:mark|tag|hide|cover|conceal|(?:white|blank)[\s-]out)"
_DECLARES_UNMARKED = re.compile(
    rf"""
      (?:spoilers?\b.{{0,80}}?\b(?:is|are|be|left|go|remain)|spoilers)\s(?:\w+\s)?un-?{_MARKED}\b
    | \ball\s(?:\w+\s)?un-?{_MARKED}\b
    | {_NOT}(?:\s\w+){{0,3}}?\s{_MARKED}\b
    | \b(?:no|none\sof\sthe)\sspoilers\b(?:\s\w+){{0,6}}?\s{_MARKED}\b
    | {_NOT}\s{_MARK}\s(?:\w+\s){{0,2}}spoilers
    | (?:\bno|\bwithout|\bfree\sof|{_NOT}\s(?:use|have|add|contain))\s(?:\w+\s)?spoiler[\s-]?(?:tag|mark)
    | spoiler\s(?:tags|markup)(?:\s\w+){{0,4}}?\s?(?:{_NOT}\s(?:be\s)?(?:used|allowed)|removed|off\b)
    | spoilers[\s-](?:(?:are|will\sbe|have\sbeen)\s)?(?:turned\s)?off\b
    | spoilers(?:\s\w+){{0,4}}?\s(?:visible|exposed|in\sthe\sopen|in\splain\ssight)
    """,
    re.VERBOSE,
)
_DECLARES_SOME_UNMARKED = re.compile(
    rf"""
      \bun-?{_MARKED}\b
    | \bonly\s{_MARK}\s(?:\w+\s){{0,2}}spoilers | \b{_MARK}\s(?:only\s(?:\w+\s){{0,2}}spoilers|spoilers\sonly)
    | \bonly\s(?:\w+\s){{0,3}}spoilers\b.{{0,120}}?\b(?:are|be)\s{_MARKED}\b
    | spoilers\b.{{0,40}}?\b(?:only\s(?:be\s)?{_MARKED}|{_MARKED}\s(?:out\s)?only)\b
    | {_NOT}\s(?:all|every)\s(?:\w+\s){{0,2}}spoilers?\b.{{0,60}}?\b{_MARKED}\b
    | (?:\b{_MARKED}|spoiler[\s-](?:tag|mark)\w*)(?:\s\w+){{0,5}}?
      \s(?:sporadic|inconsistent|incomplete|patchy|spotty|haphazard|sparse|sparing)
    | \b(?:sporadically|inconsistently|partly|partially|rarely|seldom)\s{_MARKED}\b
    """,
    re.VERBOSE,
)
_QUALIFIER = re.compile(
    r"\b(?:some|several|most|many|minor|mild|major|may|might|can|only|always"
    r"|except|aside|other than|unless)\b"
)
_OTHER_WORKS = re.compile(
    r"""\b(?:previous|earlier|prior|preceding|original|prequels?|predecessors?)\b
    | \bfirst\s(?:\w+\s)?(?:books?|novels?|volumes?|films?|movies?|series|seasons?|games?)\b
    | spoilers\s(?:for|regarding|about|pertaining\sto)\s
      (?!(?:th(?:is|ese)|it|all|every\w*|the\s(?:\w+\s)?(?:book|novel|story|film|movie|series|work|plot|end\w*))\b)
    """,
    re.VERBOSE,
)
_ALSO_THIS_WORK = re.compile(
    r"\b(?:and|including|as well as|both)\s(?:for\s|those\sfor\s)?this\b"
    r"|\bthis\s\w+\s(?:and|as well as)\b"
)
_WARNS_OF_SPOILERS = re.compile(
    r"spoilers\s(?:(?:are|lie)\s)?(?:ahead|below|abound|follow|ahoy)"
    r"|beware\s(?:of\s)?(?:\w+\s)?spoilers|here\s(?:there\s)?be\sspoilers"
)
_MAX_NOTICE_LENGTH = 1000


def detect_unmarked_scope(article: Element, has_spans: bool) -> UnmarkedScope:
    """Return the widest scope that any notice in the prose around the lists of `article` declares.

    A generic "spoilers ahead" counts only if `has_spans` is false, because it then has no other meaning.
    """
    notices = _find_notices(read_passages(article, lists=False))
    return max((_classify_notice(notice, has_spans) for notice in notices), default=UnmarkedScope.NONE)


def _classify_notice(notice: str, has_spans: bool) -> UnmarkedScope:
    declaration = _DECLARES_UNMARKED.search(notice)
    is_warning = not has_spans and _WARNS_OF_SPOILERS.search(notice)
    if not (declaration or is_warning or _DECLARES_SOME_UNMARKED.search(notice)):
        return UnmarkedScope.NONE
    if _OTHER_WORKS.search(notice) and not _ALSO_THIS_WORK.search(notice) and "only" not in notice.split():
        return UnmarkedScope.OTHER_WORKS
    is_unqualified = declaration and not _QUALIFIER.search(notice) and "not all" not in notice
    return UnmarkedScope.ALL if is_unqualified else UnmarkedScope.SOME


def _find_notices(passages: list[Passage]) -> list[str]:
    """Return the lower-cased sentences of `passages` and their notes that mention spoilers."""
    notices = []
    for passage in passages:
        if "spoiler" in (text := passage.text.lower()):
            sentences = re.split(r"[.!?]", " ".join(text.split()))
            passage_notices = [
                sentence[:_MAX_NOTICE_LENGTH] for sentence in sentences if "spoiler" in sentence
            ]
        else:
            passage_notices = []
        # Editors link a notice to the policy page. The link is the notice only if the text says no more.
        is_linked = any("/SpoilersOff" in url for *_, url in passage.links)
        if is_linked and not any(_classify_notice(notice, has_spans=True) for notice in passage_notices):
            passage_notices.append(f"spoilers off: {' '.join(text.split())[:_MAX_NOTICE_LENGTH]}")
        notices += passage_notices
        for _, note in passage.notes:
            notices += _find_notices(note)
    return notices

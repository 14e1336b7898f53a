"""Extraction of the year, decade and century of a work's first publication."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from tvtropes_books.wiki.markup import Passage
from tvtropes_books.wiki.statements import Medium, Statement, get_clause

_MAX_YEARS_PER_SENTENCE = 6
_MAX_PARAGRAPH_COUNT = 40

_YEAR = re.compile(
    r"[12](?<![\w$#.–/-].)(?:(?<=1)\d|0)\d\d(?![\w'’]|,\d| ?(?:AD|BC|A\.D|CE|pages?|words?|years?)\b)"
)
_YEAR_IN_TITLE = re.compile(r"\((1[4-9]\d\d|20\d\d)\)$")

# "published in 1925"
_DATE_WORD = (
    r"(?:(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?|\d\d?(?:st|nd|rd|th)?"
    r"|the|of|early|late|mid|year|(?i:spring|summer|fall|autumn|winter))"
)
_RELEASE = re.compile(
    r"\b(?i:published|released|premiered|seriali[sz]ed|printed|appear(?:ed|ing)|came out"
    r"|release(?= in)|debut(?:ed|ing)"
    r"|publication|beg[au]n|beginning|start(?:ed|ing)|launched|running|ran"
    r"|(?P<writing>written|wrote|created|made))\b"
    r"(?P<gap>(?:(?!\d{4}|(?:publish|releas|print)ed)[^;:]){0,90}?)"
    rf"(?: (?:in|on|from|between|since)| ?\(|(?<=ed))(?: ?{_DATE_WORD},?){{0,4}} ?$"
)
_LATER_RELEASE = re.compile(
    r"(?i)\b(?:second|last|final|latest|recent\w{0,2}|English|US|U\.S|America|until|death|end(?:ed|ing))\b"
)
_NEW_CLAUSE = re.compile(r"(?:,| and(?: was)?) (?:(?:first|originally) )?$")
# "A sequel was published" introduces another work, unlike the fragment "A novel published".
_OTHER_SUBJECT = re.compile(
    r"(?:An?|The (?:second|last|final|latest)) "
    r"(?:(?!THIS_WORK| and | that | which | it | this ).){1,200} (?:was|premiered|came) "
)
# After the lead, the subject of the verb must be the work or its first volume.
_WORK_SUBJECT = re.compile(
    r"(?:(?:It|They|(?:The )?THIS_WORK(?: is [^,;]{1,70}(?<!OTHER_WORK)(?=,))?"
    r"|Th(?:e|is) (?:original )?(?:[a-z-]{1,15} )?(?:novel|novella|book|story|series|trilogy|film|movie|poem)"
    r"|The (?:[a-z]{1,12} )?first (?:\w{1,12},? ){0,8}?\w{1,12}),? (?:was |were )?)?"
    r"(?:(?:[Ww]ritten|[Cc]reated) [^,;]{1,60}(?:,? and |, it was ))?"
    r"(?i:first |originally |initially )?(?i:self-)?"
)

# "is a grim 1925 novel"
_MODIFIER = r"(?:(?!(?:of|in|on|to|by|for|from|about|set|an?|the|that|since|until|year) )[\w'’/,{}.-]{1,30} )"
_DETERMINER = re.compile(rf"(?:^|\b(?:[Aa]n?|[Tt]he|[Tt]his|is|his|her)\b|['’]s?) ?{_MODIFIER}{{0,4}}$")
_PREPOSITION = re.compile(rf"\b(?:with|of|to|through|by|from|like|than) (?:(?:an?|the) )?{_MODIFIER}{{0,4}}$")
_AFTER_YEAR = re.compile(r"(?:[-–/]\d{2,4})?,? ")
_WORK_CLAUSE = re.compile(r"(?:THIS_WORK|It|This) (?:is|was) an? |This ")
_AFTER_TITLE = re.compile(r"THIS_WORK(?: [a-z]{1,9})? \((?:\w{1,12},? )?$")

# After one of these, a sentence is about another work, the plot, the cast or a later event.
_DIGRESSION = re.compile(
    r"(?i)(?<![\w-])(?:based|inspired|influenced|followed|following|follows|about|set|takes? place|in which"
    r"|where|when|who|whose|after|before|star(?:s|ring)|featur(?:es|ing)|tell\w{1,3}|won|winn\w{2,3}|nominated"
    r"|(?:sequel|prequel|successor|companion|follow-?up|response|homage|spin-?off)"
    r" (?:\w{1,12} )?(?:to|of|from)"
    r"|(?:version|retelling|parody|novelization|remake) of|re-?(?:published|released|printed|issued|written)"
    r"|revised|expanded|later)\b"
)

# A list of volumes, each with its year.
_SERIES = re.compile(r"\b(?:series|saga|cycle|sequence|quartet|quintet|\w{2,6}logy|novels|books)\b")
_SERIES_MEMBER = re.compile(
    r"\b(?:first|second|third|\w{3,8}th|\d{1,2}[a-z]{2}|final|last|sequel|prequel|part|spin-?off"
    r"|[Bb]ook [A-Z\d]\w{0,6})\b"
)
_VOLUME_YEAR = re.compile(r"[^()]{1,100} \((?:[A-Za-z]{3,9} (?:\d\d?,? )?){0,2}(1[5-9]\d\d|20\d\d)[);,]")


def extract_year(statements: Iterable[Statement], paragraphs: list[Passage], medium: Medium) -> int | None:
    """Return the year of first publication that `statements` give, or else the year of writing.

    A series of books can also be dated by the list of its volumes in `paragraphs`.
    """
    if not any(_YEAR.search(paragraph.text) for paragraph in paragraphs):
        return None  # without consuming `statements`, which are costly to produce
    writing_year, lead = None, ""
    for statement in statements:
        for year, is_release in _iter_years(statement, medium):
            if is_release:
                return year
            writing_year = writing_year or year
        lead = statement.text if statement.is_lead else lead
    if medium.is_book and _SERIES.search(lead) and not _SERIES_MEMBER.search(lead):
        return _find_first_volume_year(paragraphs, medium) or writing_year
    return writing_year


def resolve_date(
    stated_year: int | None, title: str, periods: set[range]
) -> tuple[int | None, int | None, int | None]:
    """Return the year, decade and century on which `stated_year`, `title` and the indexes' `periods` agree.

    A series is listed under every period in which it ran, so a year need only lie in the earliest.
    """
    in_title = _YEAR_IN_TITLE.search(title)
    years = {int(year) for year in (in_title and in_title[1], stated_year) if year}
    earliest = min(periods, key=lambda period: period.stop, default=None)
    if len(years) == 1 and (earliest is None or min(years) in earliest):
        year = min(years)
        return year, year // 10 * 10, year // 100 + 1
    starts = years | {period.start for period in periods}
    centuries = {start // 100 + 1 for start in starts}
    decades = {
        start // 10 * 10 for start in years | {period.start for period in periods if len(period) == 10}
    }
    if len(centuries) != 1:
        return None, None, None
    return None, min(decades) if len(decades) == 1 else None, min(centuries)


def _iter_years(statement: Statement, medium: Medium) -> Iterator[tuple[int, bool]]:
    """Yield each of the work's own years in `statement`, and whether it dates release rather than writing."""
    for match in islice(_YEAR.finditer(statement.text), _MAX_YEARS_PER_SENTENCE):
        prefix, suffix = get_clause(statement.text, match.start()), statement.text[match.end() :]
        if medium.foreign.search(prefix):
            continue
        if _AFTER_TITLE.search(prefix[-40:]):
            if statement.is_lead and not _is_other_medium(suffix, medium):
                yield int(match[0]), True
        elif release := _RELEASE.search(prefix[-130:]):
            is_delayed = release["writing"] and " but " in suffix and "publish" in suffix
            if not is_delayed and _is_first_release(prefix, release, statement.is_lead):
                yield int(match[0]), not release["writing"]
        elif (statement.is_lead or _WORK_CLAUSE.match(prefix)) and _is_work_modifier(prefix, suffix, medium):
            yield int(match[0]), True


def _is_first_release(prefix: str, release: re.Match[str], is_lead: bool) -> bool:
    """Return whether `prefix`, which ends with the verb phrase `release`, denotes the first release."""
    subject, gap = prefix.removesuffix(release[0]), release["gap"]
    if _DIGRESSION.search(gap) or _LATER_RELEASE.search(gap) or subject.endswith(" be "):
        return False
    if is_lead and not _OTHER_SUBJECT.match(prefix):
        return bool(_NEW_CLAUSE.search(subject[-30:]) or not _DIGRESSION.search(subject))
    return bool(_WORK_SUBJECT.fullmatch(subject) and not _LATER_RELEASE.search(subject))


def _is_work_modifier(prefix: str, suffix: str, medium: Medium) -> bool:
    """Return whether a year between `prefix` and `suffix` is as in "a 1925 novel" or "a novel from 1925"."""
    if _DIGRESSION.search(prefix):
        return False
    if prefix.endswith((" from ", " (")):
        last_word = prefix.rstrip(" (").removesuffix(" from").rpartition(" ")[2]
        return bool(medium.noun.search(last_word)) and not suffix.startswith(" to ")
    if prefix in ("A ", "An ") or prefix.endswith((" is a ", " is an ", " was a ", " was an ")):
        return bool(_AFTER_YEAR.match(suffix)) and not _is_other_medium(suffix, medium)
    gap = _AFTER_YEAR.match(suffix)
    noun_phrase = gap and medium.noun_phrase.match(suffix, gap.end())
    if not noun_phrase or medium.foreign.search(noun_phrase[0]):
        return False
    is_named = prefix.endswith(" this ") or "THIS_WORK" in suffix[: noun_phrase.end() + 12]
    return bool(_DETERMINER.search(prefix[-130:]) and (is_named or not _PREPOSITION.search(prefix[-130:])))


def _is_other_medium(suffix: str, medium: Medium) -> bool:
    """Return whether the start of `suffix` names another medium before it names the work's own."""
    phrase = suffix[:50].partition(" based ")[0]
    foreign, noun = medium.foreign.search(phrase), medium.noun.search(phrase)
    return foreign is not None and (noun is None or foreign.start() < noun.start())


def _find_first_volume_year(paragraphs: list[Passage], medium: Medium) -> int | None:
    """Return the year of the first item in the first list of volumes, unless a later item is older."""
    texts = [paragraph.text for paragraph in paragraphs[:_MAX_PARAGRAPH_COUNT]]
    for index, text in enumerate(texts):
        if text.endswith(":"):
            years = [
                int(match[1])
                for match in takewhile(bool, map(_VOLUME_YEAR.match, texts[index + 1 :]))
                if match
            ]
            is_volume_list = not medium.foreign.search(text[-100:].rpartition(". ")[2])
            return years[0] if is_volume_list and len(years) > 1 and years[0] == min(years) else None
    return None

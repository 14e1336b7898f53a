"""Extraction of a work's own authors from its description and its indexes."""

import re
from collections.abc import Iterable, Iterator

from tvtropes_books.wiki import names
from tvtropes_books.wiki.bylines import (
    LINKED_NAME,
    MODIFIER,
    NAME,
    NAME_PATTERN,
    POSSESSIVE,
    ROLE,
    Byline,
    is_person_name,
    parse_byline,
    split_name,
)
from tvtropes_books.wiki.statements import Medium, Statement, format_creator, get_clause, remove_parentheses

_MAX_OWNER_OFFSET = 150  # later in a sentence, "X's novel" is usually another work

# The words before a byline.
_BY = re.compile(r"\b(?:[Bb]y|from|of) |(?<=written |created )(?=\{)")
_AUTHORING_VERB = re.compile(
    r"(?i)\b(?:(?:co)?(?:written|authored)|penned|created|conceived|composed|directed|screenplay|self-published)"
    r"(?:,? (?:and )?(?:[a-z-]{1,20}ed|drawn)\b){0,2}"
    r"(?: (?:in|between|from|during|around|and|to|the|early|late|mid|\w{3,15}ly"
    r"|[a-z'-]{0,12}+\d[\w–-]{0,9}+),?){0,7} $"
)
# A verb or a role that "by" depends on, and the words between the two.
_VERB = (
    r"[a-z]{2,20}ed|[a-z]{0,8}(?:written|told|drawn|taken|given|known|driven|made)|read|sung|run|led|set|put"
    r"|art|artwork|illustrations?|pictures|covers?|foreword|introductions?|music|score|effects|not"
)
_LAST_VERB = re.compile(
    rf"(?i)(?<![\w-])({_VERB})(?![\w-])((?:,? (?!(?:\w{{1,20}}/)?(?:{_VERB}) )[^ ]{{1,30}}){{0,5}}) $"
)
_DIGRESSION = re.compile(
    r"(?i)(?<![\w-])(?:based|inspired|influenced|similar|like|unlike|compared|reminiscent|expanded|about|when"
    r"|where|who|not|such as|contains|includes|vein|style"
    r"|(?:retelling|parody|pastiche|homage|tribute|response|successor"
    r"|version|sequel|prequel|continuation|crossover|take) (?:of|to|on|between))(?![\w-])"
)
# After the lead, these introduce another work.
_NEW_WORK = re.compile(r"OTHER_WORK|(?<! is)(?<! was)(?<! as)(?<! in)(?<!,) an? ")
_COPULA = re.compile(r"\b(?:is|was|are) ")
_NEW_CLAUSE = re.compile(r"(?:,| and| was| is| were) [\w-]{1,12} $")

# Credits without "by".
_WROTE = re.compile(
    rf" (?:wrote|published) (?:it\b|this |the (?:novel|book|story)\b(?! OTHER)|{MODIFIER}{{0,5}}?THIS_WORK)"
)
_THE_AUTHOR = re.compile(r"\b(?:[Ii]ts|[Tt]he) author,? (?:is )?$")
_COAUTHOR = re.compile(rf"({NAME}) (?:and|&) $")
# "X" in "published in 1950 by X", which is more often the author than the publisher if nobody else is named.
_PUBLISHED_BY = re.compile(rf"\b[Pp]ublished (?:in )?\d{{4}},? by ({NAME})(?! and| &)")
_IMPLIED_AUTHOR = re.compile(
    rf"(?:\b(?:is|was|one of|by|sequel to|(?:mind|pen|career|creation|works?) of|{ROLE},?|Sir)"
    rf"|(?:novel|book|story),(?= {LINKED_NAME}['’])) ({LINKED_NAME})"
)
_SUBJECT_MATTER = re.compile(
    r"(?i)\bbiograph|\b(?:life|story|tale|history|satire) of|official|authori[sz]ed|ghost|spiritual"
)
_AUTHOR_INDEX = re.compile(
    r"Creator/(\w{1,80}(?:Author|Writer|Novelist))|Main/WorksBy([A-Z][a-z]+[A-Z]\w{1,40})"
)
_NOT_AUTHORSHIP = re.compile(
    r"(?i)edit|collect(?:ed|or)|compil|illustrat|translat|antholog|narrat|read by|\bstar(?:s|r)"
)


def extract_creators(statements: Iterable[Statement], medium: Medium) -> list[str]:
    """Return the authors that the first of `statements` with a credit names, or an empty list."""
    implied: list[str] = []
    for statement in statements:
        credited = list(dict.fromkeys(_iter_credited(statement, medium)))
        if creators := credited or _find_owner(statement, medium):
            return creators
        if medium.is_book and not implied:
            implied = _find_implied_author(statement, medium)
    return implied


def select_indexed_author(indexes: dict[str, str], description: str, medium: Medium) -> list[str]:
    """Return the one person among a book's `indexes` that is identified as its author, or an empty list.

    The director and the studio of an adaptation list the book too. So either the index's name must say
    "author", or `description` must first name the person away from any adaptation or other role.
    """
    authors = []
    for page, displayed in indexes.items():
        if match := _AUTHOR_INDEX.fullmatch(page):
            authors.append(format_creator(match[1] or match[2], displayed if match[1] else ""))
        elif page.startswith("Creator/"):
            name = format_creator(names.get_title(page), displayed)
            offset = description.find(name.rpartition(" ")[2]) if " " in name and is_person_name(name) else -1
            context = description[max(offset - 200, 0) : offset + 40]
            if offset >= 0 and not medium.foreign.search(context) and not _NOT_AUTHORSHIP.search(context):
                authors.append(name)
    return authors if len(authors) == 1 else []


def _iter_credited(statement: Statement, medium: Medium) -> Iterator[str]:
    """Yield the names in the bylines of `statement`. A book has one byline, and a film one for each role."""
    for by in _BY.finditer(statement.text):
        byline = parse_byline(statement.text, by.end())
        if byline is None:
            continue
        prefix = get_clause(statement.text, by.start())
        if not medium.is_book and statement.is_lead and prefix.endswith(", directed "):
            prefix = "Directed "  # the film's source, which may precede this, has no director
        if not medium.foreign.search(prefix) and _is_credit(prefix, by[0], byline, statement.is_lead, medium):
            yield from byline.creators
            if medium.is_book:
                return


def _is_credit(prefix: str, preposition: str, byline: Byline, is_lead: bool, medium: Medium) -> bool:
    """Return whether the text `prefix`, followed by `preposition`, attributes the work itself to `byline`."""
    if "(" in prefix and not prefix.endswith(("(", "(written ")):
        return False
    has_verb = bool(_AUTHORING_VERB.search(prefix[-120:]))
    is_full_name, is_person = " " in byline.creators[0], byline.has_role or byline.is_linked
    if not (is_full_name or medium.is_book or prefix.endswith("irected ")):  # usually a studio
        return False
    copula = _COPULA.search(prefix)
    if digression := _DIGRESSION.search(prefix, copula.end() if copula else 0):
        # "A novel about a ferry, written by X" returns to the work. "Based on a novel written by X" does not.
        rest = prefix[digression.end() :]
        names_work = "OTHER_WORK" in rest or medium.noun.search(rest)
        is_topic = digression[0] == "about" and not names_work and (has_verb or is_person)
        if not (is_topic or prefix.endswith("THIS_WORK ") or (has_verb and _NEW_CLAUSE.search(prefix[-20:]))):
            return False
    if not is_lead and _NEW_WORK.search(prefix, max(prefix.rfind("THIS_WORK"), 0)):
        return False
    last_word = prefix.rstrip(' ,("”').rpartition(" ")[2]
    follows_work = last_word == "THIS_WORK" or bool(medium.noun.search(last_word))
    if preposition in ("from ", "of "):
        if _SUBJECT_MATTER.search(f"{last_word} {preposition}"):
            return False
        is_person = is_person or " debut " in prefix[-20:]
        return follows_work and is_lead and is_person and is_full_name and medium.is_book
    if has_verb or follows_work or not prefix:
        return is_lead or has_verb or is_person or is_full_name
    clause = medium.noun.split(prefix)[-1][-120:]
    if not (verb := _LAST_VERB.search(clause)):
        return is_lead and (is_person or is_full_name)
    if verb[1].lower() in ("published", "released", "serialized", "serialised"):
        return byline.has_role or (byline.is_linked and is_full_name and medium.is_book)
    # In "written for children by X", "by" need not depend on the verb. In "edited by X" it does.
    is_neutral = verb[1].lower() in ("written", "aimed") or (verb[1] in ("set", "told") and byline.has_role)
    return is_neutral and bool(verb[2]) and is_full_name


def _find_owner(statement: Statement, medium: Medium) -> list[str]:
    """Return the authors in "X's novel", "the X novel" or "X wrote it", or an empty list."""
    text = remove_parentheses(statement.text)
    for match in NAME_PATTERN.finditer(text):
        name, is_linked = match[0], match[0].startswith("{")
        if " " not in name or not is_person_name(name):
            continue
        possessive = POSSESSIVE.match(text, match.end())
        work = medium.noun_phrase.match(text, possessive.end() if possessive else match.end() + 1)
        prefix = text[: match.start()]
        if possessive:
            is_owner = work and not medium.foreign.search(work[0])
            if work and not is_linked and "THIS_WORK" not in work[0]:  # perhaps a character
                is_owner = is_owner and statement.is_lead and not work[0].endswith(("work", "story", "tale"))
        elif not medium.is_book:  # "a Bo Lind film" may only star him
            continue
        else:
            is_attribute = is_linked and work and work[0].count(" ") < 3 and text[match.end()] == " "
            is_owner = bool(
                is_attribute or _WROTE.match(text, match.end()) or _THE_AUTHOR.search(prefix[-20:])
            )
        if len(prefix) > _MAX_OWNER_OFFSET and not (work and "THIS_WORK" in work[0]):
            continue
        if is_owner and not medium.foreign.search(prefix) and not _DIGRESSION.search(prefix):
            coauthor = _COAUTHOR.search(prefix[-90:])
            is_shared = coauthor and " " in coauthor[1] and is_person_name(coauthor[1])
            return [*(split_name(coauthor[1]) if coauthor and is_shared else ()), *split_name(name)]
    return []


def _find_implied_author(statement: Statement, medium: Medium) -> list[str]:
    """Return the person in a weaker form of credit, such as "is the creation of X", or an empty list."""
    if not statement.is_lead:
        return []
    text = remove_parentheses(statement.text)
    if match := _PUBLISHED_BY.search(text):
        is_credit = " " in match[1]
    elif text.count("{") == 1 and "THIS_WORK" in text and (match := _IMPLIED_AUTHOR.search(text)):
        prefix = text[: match.start(1)]
        has_other_verb = prefix.endswith(" by ") and _LAST_VERB.search(prefix[-30:-3])
        is_credit = not (has_other_verb or _NOT_AUTHORSHIP.search(prefix) or _SUBJECT_MATTER.search(text))
    else:
        return []
    prefix = text[: match.start(1)].replace("sequel to", "")  # a sequel has the original's author
    is_about_work = not medium.foreign.search(prefix) and not _DIGRESSION.search(prefix)
    return split_name(match[1]) if is_credit and is_about_work and is_person_name(match[1]) else []

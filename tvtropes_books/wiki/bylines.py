"""Parsing of people's names in masked text, such as the names and descriptors that follow "by"."""

import re
from typing import NamedTuple

_MAX_NAME_COUNT = 8

# Names.
_UPPER = "".join(character for character in map(chr, range(0x250)) if character.isupper())
_NAME_WORD = (
    rf"(?:(?:[{_UPPER}]\.-?){{1,4}}+(?:[{_UPPER}][a-z]{{0,20}}\b)?|(?:Dr|Mrs?|Ms|St|Jr|Sr|Rev|Wm)\."
    rf"|(?!(?:It|The|This)\b)(?:[dl]['’]|de|[ae]l-)?[{_UPPER}](?:[^\W_]|-(?=\w)|['’](?!s\b)(?=\w)){{0,30}}+(?!\w))"
)
_PARTICLE = r"(?:v[ao]n|de[lnr]?|d[aiou]|dos|l[ae]|te[nr]|a[bfp]|wa|bin|ibn|y)"
_NICKNAME = r"""(?:["“'][^"“”']{1,30}["”'] )"""
LINKED_NAME = r"\{[^{}]{1,80}\}"
NAME = (
    rf"(?<![\w'’.-])(?:{LINKED_NAME}"
    rf"|{_NAME_WORD}(?: {_NICKNAME}?(?:{_PARTICLE} ){{0,2}}{_NAME_WORD}){{0,4}}+(?:, [JS]r\b\.?)?)"
)
NAME_PATTERN = re.compile(NAME)
_ORGANIZATION = re.compile(
    r"\b(?:Books?|Press|Publish\w{1,4}|Publications?|House|Pictures|Studios?|Films?|Productions?|Entertainment"
    r"|Media|Games|Comics|Company|Inc|Ltd|Corporation|Library|Workshop|Magazine|Television|TV|Video|Animation"
    r"|Collection|Bros|Network|Group|University|Society|Cinema|Classics|Cartoons|Channel|Interactive|Software"
    r"|Syndicate|Enterprises|Features|Factory|Brands|Artists|Sons|Editions|Systems|Century Fox|BBC"
    r"|Scholastic|Netflix|Amazon|Hasbro|Wizards|Harper ?Collins|Schuster|Penguin|Del Rey|Goldwyn)\}?$"
    r"|\b(?:Books|Press|Pictures|Studios?|Entertainment|University)\b|^\{\w{1,30} (?:&|[Aa]nd) \w{1,30}\}$"
)
_NOT_A_NAME = re.compile(
    r"(?:The|An?|In|It|This|That|One|His|Her|Its|Of|As|After|When|While|With|From|Like|And|But|So|For|By"
    r"|New York|Anonymous|AD|BC)\b(?!\.)|\w\.$"
)
_NATIONALITY = re.compile(
    r"[A-Z]\w{1,20}(?:[ci]an|ish|ese)|French|Dutch|Czech|Greek|German|Roman|Swiss|Welsh"
)
_CAPITALIZED_ROLE = re.compile(
    r"^[^{]{0,60}\b(?:Author|Writer|Novelist|Poet|Professor|Historian|Journalist|Editor|Troper"
    r"|General|Colonel|American|Australian|British|Canadian) (?=\S{1,40} )"
)

# Descriptors, which stand between "by" and a name: "the late, secretive author", "Danish poet and critic".
ROLE = (
    r"(?:(?:co-?)?author|[a-z]{0,8}writer|poet|playwright"
    r"|(?![a-z]{1,5}[sx]ists?\b)[a-z]{3,14}(?:ist|ian)"
    r"|philosopher|professor|blogger|troper|user|username|member|critic|scholar|actor|actress|director|filmmaker"
    r"|creator|editor|veteran|reporter|teacher|lawyer|laureate|winner|duo|team|couple|brother|sister"
    r"|pseudonym|master|legend|artist|designer|producer|animator"
    r"|contributor|photographer|personality)s?\b"
)
MODIFIER = (
    r"(?:(?!(?:about|after|as|at|but|by|for|from|in|into|is|of|on|set|that|to|under|was|when|where|which|who"
    r"|whose|with) )[\w'’./&\"#-]{1,40}+,? )"
)
_DESCRIPTOR = re.compile(rf"(?!and ){MODIFIER}{{0,11}}[\"“]?")
_PERSON_DESCRIPTOR = re.compile(rf"\b{ROLE}|^(?:the late|the great|one) |^[\"“]?(?:\w{{1,12}}[\"”] )?$")
# Matches after capitalized words that belong to a descriptor, as in "New York Times bestselling author".
_DESCRIBED_NOUN = re.compile(
    rf"\.com\b| (?:\{{|(?:(?!(?:and|an?|the|[a-z]{{3,12}}(?:(?<!sell)(?<!winn)ing|s)) )"
    rf"{MODIFIER}(?<!, )){{0,3}}?"
    rf"(?:[\w-]{{1,20}}[/-])?{ROLE})"
)
# The same after a single word: "Navy diver Ann Reed", "Blogger and critic Ann Reed", '"Captain" Bo Lind'.
_MODIFIED_NOUN = re.compile(
    rf" (?!and ){MODIFIER}(?<=[a-z] )[A-Z]\w{{1,20}} [A-Z]| and {MODIFIER}?{ROLE}|[\"”] [A-Z]"
)
_OTHER_ROLE = re.compile(
    r"illustrat|translat|\bedit|publisher|cover|narrat|(?:featur|starr|follow|chronicl|involv|concern)ing"
)
_CONJUNCTION = re.compile(r"(?: \([^()]{0,200}\))?(?:,? (?:and|&|with) |, |/)")
_NOT_A_COAUTHOR = re.compile(r"artist|[a-z]ed |\b(?:an?|aka|a\.k\.a\.) |name|pseudonym|feat|\bstar")

POSSESSIVE = re.compile(r"['’]s |(?<=s)['’] |(?<=s\})['’] ")


class Byline(NamedTuple):
    """The names after "by", and the evidence that the first is a person's."""

    creators: list[str]
    has_role: bool
    is_linked: bool


def parse_byline(text: str, offset: int) -> Byline | None:
    """Parse the list of people's names that starts at `offset`."""
    first = _find_name(text, offset)
    if first is None:
        return None
    creators, previous = split_name(first[0]), first
    pending: list[str] = []
    for _ in range(_MAX_NAME_COUNT):
        conjunction = _CONJUNCTION.match(text, previous.end())
        match = conjunction and _find_name(text, conjunction.end())
        if not conjunction or not match or " " not in match[0]:
            break
        if _NOT_A_COAUTHOR.search(text, conjunction.end(), match.start()):
            break
        pending, previous = pending + split_name(match[0]), match
        if not conjunction[0].endswith(", "):  # a comma alone can also start an apposition
            creators, pending = creators + pending, []
    # "Ann and Bo Reed" share a surname, unless the first word is a surname that the sentence has used.
    shares_surname = len(creators) == 2 and " " not in creators[0] and f"{creators[0]}/" not in text
    if shares_surname and creators[0] not in text[: first.start()]:
        creators[0] += " " + creators[1].rpartition(" ")[2]
    return Byline(creators, bool(re.search(ROLE, text[offset : first.start()])), first[0].startswith("{"))


def _find_name(text: str, offset: int) -> re.Match[str] | None:
    """Find the person's name that starts at `offset`, or after a descriptor that starts there."""
    for match in NAME_PATTERN.finditer(text, offset):
        descriptor, is_linked = text[offset : match.start()], match[0].startswith("{")
        if not _DESCRIPTOR.fullmatch(descriptor) or POSSESSIVE.match(text, match.end()):
            return None
        is_adjective = (_NATIONALITY.fullmatch(match[0]) and text.startswith(" ", match.end())) or (
            " " not in match[0] and _MODIFIED_NOUN.match(text, match.end())
        )
        if not is_linked and (is_adjective or _DESCRIBED_NOUN.match(text, match.end())):
            continue
        is_introduced = _PERSON_DESCRIPTOR.search(descriptor) or (is_linked and descriptor.count(" ") < 5)
        is_author = is_introduced and not _OTHER_ROLE.search(descriptor)
        return match if is_author and is_person_name(match[0]) else None
    return None


def split_name(name: str) -> list[str]:
    """Remove the link markers from `name`, and split the name of a page that two people share."""
    return re.split(" (?:and|And|&) |, (?=.{1,60} and )", _CAPITALIZED_ROLE.sub("", name).strip("{}"))


def is_person_name(name: str) -> bool:
    """Return whether `name` is neither an organization's name nor ordinary capitalized words."""
    return not _ORGANIZATION.search(name) and not _NOT_A_NAME.match(name)

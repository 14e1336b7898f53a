"""The metadata of a work's own page: description, creators, date, indexes, genres and subjects."""

from dataclasses import fields

import pytest

from tests.pages import create_page, expand_shorthand, format_entry, format_index_rows, format_list
from tvtropes_books.records import GENRES, Work
from tvtropes_books.wiki import pages
from tvtropes_books.wiki.indexes import get_genres, get_subjects, read_indexes
from tvtropes_books.wiki.metadata import WorkMetadata, extract_work_metadata

TROPES = format_list(format_entry())
OARS = "<em>Oars</em>"


def extract_from_body(body, name="Literature/Oars", title="Oars", indexes=()):
    html = create_page(name, body, indexes=indexes).encode()
    return extract_work_metadata(html, pages.find_article(pages.parse_html(html)), name, title)


def extract_from_prose(prose, **options):
    """Extract from a page whose description is `prose`, with a line for each paragraph."""
    paragraphs = "".join(f"<p>{line}</p>" for line in prose.split("\n"))
    return extract_from_body(f"{paragraphs}<hr>{TROPES}", **options)


def test_fields_are_columns_of_the_works_table():
    assert {field.name for field in fields(WorkMetadata)} <= {field.name for field in fields(Work)}


def test_unknown_values_are_none():
    assert extract_from_body(TROPES) == WorkMetadata(indexes=())
    assert extract_from_prose("Ann rows.") == WorkMetadata("Ann rows.", (), ())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            f"<p>Ann rows.</p><p>Tom  swims .</p><hr><h2>Tropes:</h2>{TROPES}<p>Bye.</p>",
            "Ann rows.\nTom swims.",
        ),
        (f"A tale by {{Creator/Bo}}. Ann rows.{TROPES}", "A tale by Bo. Ann rows."),
        (
            f"<div class='acaptionright'>Cover</div><q>Row!</q>Ann<n>Nan</n> rows.<q>Hard.</q><hr>{TROPES}",
            "Ann rows.\nHard.",
        ),
        (f"<h1>Beware!</h1><p>Spoilers are unmarked.</p><hr><p>Ann rows.</p><hr>{TROPES}", "Ann rows."),
        (f"<p>Ann rows.</p><p><strong>This book has examples of:</strong></p>{TROPES}", "Ann rows."),
        (f"<p>The books:</p>{format_list('Oars', 'Sails')}<hr>{TROPES}", "The books:\nOars\nSails"),
        (
            f"<p>Ann rows.</p><div class='proper-ad-unit'>Buy!</div><div class='folderlabel'>A</div>{TROPES}",
            "Ann rows.",
        ),
        (f"<hr><h2>Tropes:</h2><p>Add some!</p>{TROPES}", None),
        (format_list("{Main/TheMole}") + TROPES, None),
        (f"<p>[[note]]</p>{TROPES}", None),
    ],
)
def test_description_is_the_prose_above_the_trope_list(body, expected):
    assert extract_from_body(body).description == expected


def test_description_keeps_spoiler_spans():
    metadata = extract_from_prose("Zoë  rows ( <s> alone </s> ).\nThen <s>she sinks.</s>")
    assert metadata.description == "Zoë rows (alone).\nThen she sinks."
    assert [metadata.description[start:end] for start, end in metadata.description_spans] == [
        "alone",
        "she sinks.",
    ]


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        (f"{OARS} is a novel by Ann Reed. Tom rows.", "Ann Reed"),
        (f"{OARS} by Éva de la Tour is short.", "Éva de la Tour"),
        ("A {Main/ComingOfAgeStory} by J. R. O'Dell, Jr., set in Ohio.", "J. R. O'Dell, Jr."),
        ("A novel by {Creator/ZoeHart|Zoë Hart} and {Creator/BoLind}.", "Zoë Hart; Bo Lind"),
        ("A series written by Ann Reed, Bo Lind and Cy Moor.", "Ann Reed; Bo Lind; Cy Moor"),
        ("A novel by Ann and Bo Reed.", "Ann Reed; Bo Reed"),
        ("A novel by Ann Reed, Mayor of Hull.", "Ann Reed"),
        ("A novel by {Creator/BoLind|her brother}.", "Bo Lind"),
        ("A novel by {Creator/AnnMcReed|Ann Mc Reed}.", "Ann McReed"),
        ("A novel by {Creator/AnnReedAuthor}.", "Ann Reed"),
        ("A novel by {Literature/AnnReed}.", "Ann Reed"),
        ("A novel by Max Oak (a pen name of {Creator/AnnReed}).", "Max Oak"),
        ("A novel by the late, shy author Ann Reed.", "Ann Reed"),
        ("A novel by South African poet and critic Ann Reed.", "Ann Reed"),
        ("A novel by <em>Daily Oar</em> bestselling author Ann Reed.", "Ann Reed"),
        ("A novel by Ann Reed featuring Danish journalist Bo Lind.", "Ann Reed"),
        ("A novel by author and former Navy diver Ann Reed.", "Ann Reed"),
        ("A novel by Danish Historian Ann Reed.", "Ann Reed"),
        (f"{OARS} is Ann Reed's second novel.", "Ann Reed"),
        (f"Ann Reed and Bo Lind's {OARS} is short.", "Ann Reed; Bo Lind"),
        (f"{OARS} is a novel, {{Creator/AnnReed}}'s study of a ferry.", "Ann Reed"),
        ("The first {Creator/AnnReed} novel.", "Ann Reed"),
        (f"In a hut, Ann Reed wrote {OARS}.", "Ann Reed"),
        (f"{OARS} is the creation of {{Creator/AnnReed}}.", "Ann Reed"),
        (f"Tom is chased by Bo Lind.\n{OARS} is a novel by Ann Reed.", "Ann Reed"),
        (f"{OARS} is a novel. It was written in a week by Ann Reed.", "Ann Reed"),
        (f"{OARS} is a novel about a ferry, written by Ann Reed.", "Ann Reed"),
        (f"For the novel by Bo Lind, see <em>Sails</em>.\n{OARS} is a novel by Ann Reed.", "Ann Reed"),
        ("A book written by Ann Reed and illustrated by Bo Lind.", "Ann Reed"),
        ("A book by Ann Reed and illustrator Bo Lind.", "Ann Reed"),
        ("A novel published by Gull Press and written by Ann Reed.", "Ann Reed"),
        ("A novel by Ann Reed, filmed by {Creator/BoLind}.", "Ann Reed"),
        (f"{OARS} is a novel published by Gull and Tern.", None),
        (f"{OARS} is a novel by {{Creator/GullBooks}}.", None),
        (f"{OARS} is a novel translated by Bo Lind.", None),
        (f"{OARS} is a novel with a cover by {{Creator/BoLind}}.", None),
        (f"{OARS} is an anthology edited by {{Creator/BoLind}}.", None),
        (f"{OARS} is a novel about a boy raised by Bo Lind.", None),
        (f"{OARS} is a novel based on a story by Bo Lind.", None),
        (f"{OARS} is a novel in the style of {{Creator/BoLind}}'s stories.", None),
        (f"{OARS} is a series of novels featuring archaeologist Bo Lind.", None),
        (f"{OARS} is a series. The books were followed by a sequel written by Bo Lind.", None),
        ("Soon, Bo Lind's hard work will pay off.", None),
        (f"{OARS} is a biography of {{Creator/BoLind}}.", None),
        (f"{OARS} is a novel. A film was made. It was written by Bo Lind.", None),
        (f"{OARS} is a novel. The film of {OARS} was written by Bo Lind.", None),
        (f"{OARS} is a novel. Compare <em>Sails</em> by Bo Lind.", None),
    ],
)
def test_creators_of_a_book_are_its_authors(prose, expected):
    assert extract_from_prose(prose).creators == (expected and tuple(expected.split("; ")))


@pytest.mark.parametrize(
    ("prose", "indexes", "expected"),
    [
        ("A novel by Ann Reed.", "Creator/BoLind Creator/GullPictures", ("Ann Reed",)),
        ("A novel.", "Creator/AnnReedAuthor Creator/BoLind", ("Ann Reed",)),
        ("A novel.", "Main/WorksByAnnReed", ("Ann Reed",)),
        ("A novel. Reed took ten years over it.", "Creator/AnnReed Creator/GullPictures", ("Ann Reed",)),
        ("A novel.", "Creator/BoLind", None),
        ("A novel. Bo Lind made a film of it.", "Creator/BoLind", None),
        ("A novel. Gull Pictures owns it.", "Creator/GullPictures", None),
    ],
)
def test_an_index_credits_only_a_confirmed_author(prose, indexes, expected):
    assert extract_from_prose(prose, indexes=indexes.split()).creators == expected


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        ("A film directed by Ann Reed and written by Bo Lind, starring Cy Moor.", ("Ann Reed", "Bo Lind")),
        ("A film based on a novel by Bo Lind, directed by Ann Reed.", ("Ann Reed",)),
        (f"{OARS} is a film based on a play. It was directed by Ann Reed.", ("Ann Reed",)),
        ("A film starring {Creator/BoLind}, based on a novel by {Creator/ZoeHart}.", None),
        ("A {Creator/BoLind} film distributed by {Creator/GullTern}.", None),
    ],
)
def test_creators_of_a_film_are_its_directors_and_writers(prose, expected):
    assert extract_from_prose(prose, name="Film/Oars", indexes=["Creator/GullPictures"]).creators == expected


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        (f"{OARS} is an 1868 novel.", 1868),
        ("<em>Tales from the 1950 Flood</em> is a grim, short 1999 sea story.", 1999),
        ("2011 book by Bo.", 2011),
        (f"{OARS} (1997) is the fourth book.", 1997),
        (f"{OARS} is a novel, first published on May 3, 2004.", 2004),
        (f"{OARS} is a novel. It was first published in 1897.", 1897),
        (f"{OARS} is a novel written in 1926 and published in 1930.", 1930),
        (f"Row or die.\n{OARS} is a 1980 fable.", 1980),
        (f"{OARS} is a 1925 novel, adapted into a 1953 film.", 1925),
        (f"{OARS} is a 1990-1994 series.", 1990),
        (f"{OARS} is a series. The first book, <em>Keel</em>, was published in 2001.", 2001),
        (f"{OARS} is a trilogy. Its books:\nKeel (2001)\nMast (2003)", 2001),
        (f"{OARS} is the second book of a trilogy. Its books:\nKeel (2001)\nOars (2003)", None),
        (f"{OARS} is a series. Its films:\nKeel (2001)\nMast (2003)", None),
        (f"{OARS} is a series. The last book was published in 2009.", None),
        (f"{OARS} is a retelling of a 1954 novel.", None),
        (f"{OARS} is a novel based on a story published in 1961.", None),
        (f"{OARS} is a novel about a ferry that was a 1920 relic.", None),
        (f"{OARS} is a novel set in 1920.", None),
        (f"{OARS} is a 1950s novel.", None),
        (f"{OARS} is a novel. A film followed. It was released in 1978.", None),
        (f"{OARS} is a novel.\n{{Main/TheFilmOfTheBook}} was released in 1978.", None),
        (f"{OARS} is a novel. It was published in English in 2001.", None),
        ("Ann rows. The last book in the series was released in 2020.", None),
        (f"{OARS} is a novel. It was written in 1993, but nobody would publish it.", None),
        ("It is 1944. Ann rows.", None),
        ("Ann rows. Its sequel is a 2001 novel.", None),
        ("Ann rows. A sequel was published in 2001.", None),
    ],
)
def test_year_of_a_book_is_that_of_first_publication(prose, expected):
    assert extract_from_prose(prose).year == expected


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        (f"{OARS} is a 2017 film based on a 2010 novel.", 2017),
        (f"{OARS} is a 1998 adaptation of the 1953 book.", 1998),
        (f"{OARS} is a comedy.\nThe film was released on May 3, 2004.", 2004),
        (f"{OARS} is a remake of a 1954 film.", None),
        (f"{OARS} is a film based on a novel published in 1961.", None),
    ],
)
def test_year_of_a_film_is_that_of_release(prose, expected):
    assert extract_from_prose(prose, name="Film/Oars").year == expected


@pytest.mark.parametrize(
    ("prose", "title", "indexes", "expected"),
    [
        ("A 1900 novel.", "Oars", "", (1900, 1900, 20)),
        ("A novel.", "Oars (1899)", "NineteenthCenturyLiterature", (1899, 1890, 19)),
        ("A 1925 novel.", "Oars", "LiteratureOfThe1920s FilmsOfThe1950s", (1925, 1920, 20)),
        ("A 1998 series.", "Oars", "LiteratureOfThe1990s LiteratureOfThe2000s", (1998, 1990, 20)),
        ("A novel.", "Oars", "LiteratureOfThe1900s The80s", (None, 1900, 20)),
        ("A novel.", "Oars", "NineteenthCenturyLiterature FilmsOfThe1950s", (None, None, 19)),
        ("A novel.", "Oars", "LiteratureOfThe1700s", (None, None, 18)),
        ("A novel.", "Oars", "FilmsOf20102014", (None, None, None)),
        ("A series.", "Oars", "LiteratureOfThe1980s LiteratureOfThe1990s", (None, None, 20)),
        ("A 2013 novel.", "Oars", "LiteratureOfThe1990s", (None, None, None)),
        ("A 1951 novel.", "Oars (1952)", "", (None, 1950, 20)),
    ],
)
def test_year_decade_and_century_agree(prose, title, indexes, expected):
    metadata = extract_from_prose(prose, title=title, indexes=[f"Main/{index}" for index in indexes.split()])
    assert (metadata.year, metadata.decade, metadata.century) == expected


def test_a_film_is_dated_by_film_indexes():
    indexes = ["Main/FilmsOf20102014", "Main/LiteratureOfThe1950s"]
    assert extract_from_prose("A film.", name="Film/Oars", indexes=indexes).decade == 2010


@pytest.mark.parametrize(
    "fragment", ["by Ann ", "A. ", "1999 ", "( ", "Ann's ", "published in ", "a-", "{Creator/Bo} "]
)
def test_repetitive_text_after_the_lead_changes_nothing(fragment):
    lead = f"{OARS} is a 1950 novel by Jane Austen."
    metadata = extract_from_prose("\n".join([lead, *[f"{OARS} {fragment * 1000}1999"] * 3]))
    assert (metadata.creators, metadata.year) == (("Jane Austen",), 1950)


def test_indexes_are_the_middle_links():
    metadata = extract_from_body(TROPES, indexes=["Main/FantasyLiterature", "HorrorFilms/AToL"])
    assert metadata.indexes == ("FantasyLiterature", "HorrorFilms/AToL")
    assert (metadata.genres, metadata.subjects) == (("fantasy, paranormal", "fiction"), ("horror",))
    assert read_indexes(b"<div id='main-article'></div>", "Literature/Emma") is None


def test_index_title_is_unescaped():
    html = create_page(indexes=["Creator/OHaras"]).replace(">OHaras<", ">Creator/O&#039;Hara's<").encode()
    assert read_indexes(html, "Literature/Emma") == {"Creator/OHaras": "O'Hara's"}


def test_indexes_end_with_their_block_and_a_truncated_block_is_unknown():
    html = create_page(indexes=["Main/Poetry"]) + expand_shorthand(format_index_rows(["Main/Footer"]))
    assert list(read_indexes(html.encode(), "Literature/Emma")) == ["Main/Poetry"]
    assert read_indexes(html.partition("Film/After")[0].encode(), "Literature/Emma") is None


def test_indexes_of_a_mirrored_or_minified_page():
    rows = expand_shorthand(format_index_rows(["Main/Poetry"])).replace(
        "/pmwiki/pmwiki.php/Main/Poetry", "../Main/Poetry.html"
    )
    html = f"<style>.section-links {{}}</style><div class=section-links>{rows}</div>".encode()
    assert read_indexes(html, "Literature/Emma") == {"Main/Poetry": "Poetry"}


@pytest.mark.parametrize(
    ("indexes", "expected"),
    [
        ("FantasyLiterature/AToL YoungAdultLiterature", "fantasy fiction young-adult"),
        ("MiddleGradeLiterature Poetry", "children poetry"),
        ("HistoricalFictionLiterature RomanceNovel", "fiction history romance"),
        ("MysteryFiction/Film", "fiction mystery"),
        ("ScienceFictionLiterature", "fiction"),
        ("NonFictionLiterature GhostFiction", "fantasy non-fiction"),
        ("MysteryScienceIndex3000 Franchise/Fantasy CrimeAndPunishmentTropes FrenchLiterature", ""),
    ],
)
def test_genres_follow_from_complete_index_names(indexes, expected):
    assert [genre.split(",")[0] for genre in get_genres("Literature", indexes.split())] == expected.split()


def test_comics_genre_follows_from_the_namespace():
    assert get_genres("Manga", []) == (GENRES[1],) == ("comics, graphic",)


@pytest.mark.parametrize(
    ("indexes", "expected"),
    [
        ("SciFiHorror ScienceFictionLiterature", ("horror", "science fiction")),
        ("ComicLiterature AlternateHistoryLiterature", ("alternate history", "humor")),
        ("WesternLiterature", ("western",)),
        ("WesternAnimation ComicBooks ScienceShow FantasyLiterature", ()),
    ],
)
def test_subjects_follow_from_complete_index_names(indexes, expected):
    assert get_subjects(indexes.split()) == expected


def test_the_page_name_identifies_a_title_that_is_spelled_out():
    prose = "A classic.\nAfter the flood, {Creator/JaneAusten} wrote <em>Forty Oars</em> in a week."
    assert extract_from_prose(prose, name="Literature/FortyOars", title="40 Oars").creators == (
        "Jane Austen",
    )


@pytest.mark.parametrize(
    ("name", "prose", "expected"),
    [
        ("Literature/Oars", f"{OARS} is a novel by J. (Jane) Austen.", None),
        ("Literature/Oars", f"{OARS} is a novel by British Major-General Ann Reed.", ("Ann Reed",)),
        ("Film/Oars", f"{OARS} is a film directed by Ann Reed and stars {{Creator/BoLind}}.", ("Ann Reed",)),
    ],
)
def test_initials_ranks_and_actors_are_not_creators(name, prose, expected):
    assert extract_from_prose(prose, name=name).creators == expected


def test_a_later_sentence_credits_and_dates_the_book():
    metadata = extract_from_prose(f"{OARS} is a book. Written by Ann Reed, it was first published in 1990.")
    assert (metadata.creators, metadata.year) == (("Ann Reed",), 1990)

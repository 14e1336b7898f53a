import pytest

from tvtropes_books import UserError
from tvtropes_crawler.titles import read_titles

URL = "https://tvtropes.org/pmwiki/pmwiki.php/Literature/"
BOOKS = ["Literature/Emma", "Literature/TheTimeMachine"]


@pytest.mark.parametrize(
    "text",
    [
        "Emma\nThe Time Machine",
        "\ufeffEmma\r\n\r\n  the time machine \r\n",
        "Emma\rTheTimeMachine\r",
        "# 2 books\nLiterature/Emma\nliterature/emma\nLiterature/The Time Machine\n",
        f"{URL}Emma?from=Main.Emma\ntvtropes.org/pmwiki/pmwiki.php/Literature/TheTimeMachine#folder0\n",
        '"Emma"\n"The Time Machine"\n',
        "Emma;;\n;;\nThe Time Machine;;\n",
        'Title,Notes\nEmma,"Read twice,\n\nthen again\n"\nThe Time Machine,\n',
        "Title\nEmma\nThe Time Machine\n",
        'Reading list,,\n,,\nAuthor,Title,Year\nAusten,Emma,1815\n"Wells, H. G.",The Time Machine,1895\n',
        "sep=;\nTITLE;Author\nEmma;Austen, Jane\nThe Time Machine;Wells\n",
        f"title\turl\nEmma\t\nTime Machine, The\t{URL}TheTimeMachine\n",
        f"Austen,{URL}Emma\nWells,Literature/TheTimeMachine\n",
        "Pages,Title\n301,Emma\n118 pp.,The Time Machine\n419,\n",
        "Title,Page\nEmma,12\nThe Time Machine,40\nTotal,52\n",
        "Title,Page\nEmma,N/A\nA Traveller's Tale,TheTimeMachine\n",
        "#,Book,Name\n1,Emma,Ann\n2,The Time Machine,Bob\n#,Book,Name\n",
        "Book Title,Link\nEmma,https://shop.invalid/1\nThe Time Machine,none\n",
        'Book Id,Title,ISBN\n7,Emma (Pocket Classics),"=""01"""\n8,"Time Machine, The (Travels, #1)",=""\n',
        "Books\nBook;Author\nEmma;Austen\nThe Time Machine;Wells\n",
        "To read\n\nTitle\nEmma\nThe Time Machine\n",
        "| Title | Year |\n|---|---|\n| Emma | 1815 |\n| The Time Machine | 1895 |\n",
        "9. Emma\n10) The Time Machine\n",
        "1 - Emma\n2 - The Time Machine\n",
        '["Emma", "The Time Machine"]',
        '{"title": "Emma"}\n{"title": "The Time Machine", "year": null}\n',
        "# To read\nTitle\nEmma\nTime Machine, The\n",
        "1\tEmma\n2\tThe Time Machine\n",
        "#1 Emma\n#2 The Time Machine\n",
        f"- [x] Emma\n* [A traveller's tale]({URL}TheTimeMachine)\n",
    ],
)
def test_every_list_format_gives_the_same_page_names(tmp_path, text):
    (path := tmp_path / "titles.csv").write_bytes(text.encode())
    assert read_titles(path, "Literature") == BOOKS


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("Alice’s Adventures in Wonderland", "AlicesAdventuresInWonderland"),
        ("Les Misérables", "LesMiserables"),
        ("Frankenstein; or, The Modern Prometheus", "FrankensteinOrTheModernPrometheus"),
        ("Pride & Prejudice", "PrideAndPrejudice"),
        ("Moby-Dick", "MobyDick"),
        ("I, Claudius", "IClaudius"),
        ("Either/Or", "EitherOr"),
        ("11/22/63", "112263"),
        ("2001: A Space Odyssey", "2001ASpaceOdyssey"),
        ("20,000 Leagues", "20000Leagues"),
        ("Kim (1901)", "Kim1901"),
        ("Pride &amp; Prejudice", "PrideAndPrejudice"),
    ],
)
def test_title_is_converted_to_a_page_name(tmp_path, title, name):
    (path := tmp_path / "titles.txt").write_bytes(title.encode())
    assert read_titles(path, "Literature") == [f"Literature/{name}"]


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_utf_16_and_windows_1252_are_decoded(tmp_path, encoding):
    (path := tmp_path / "titles.txt").write_bytes(
        "Title\tAuthor\r\nLes Misérables\tHugo\r\n".encode(encoding)
    )
    assert read_titles(path, "Literature") == ["Literature/LesMiserables"]


@pytest.mark.parametrize("line", ["Emma,Austen", "Emma|Austen", "Emma;1815"])
def test_columns_without_a_header_are_rejected_in_a_txt_file(tmp_path, line):
    (path := tmp_path / "titles.txt").write_text(line)
    with pytest.raises(UserError, match="several columns"):
        read_titles(path, "Literature")


def test_title_that_resembles_a_heading_is_kept(tmp_path):
    (path := tmp_path / "titles.txt").write_text("Emma\nWork\nKim\n")
    assert read_titles(path, "Literature") == ["Literature/Emma", "Literature/Work", "Literature/Kim"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no works"),
        (b"title\n", "no works"),
        (b'title,year\n"Emma,1\nKim,2\n', "line 2: a quotation mark is not closed"),
        (b'title,year\n"Emma,1\nKim",2\n', "line 3: a title is too long, or spans several lines"),
        (b"Emma\nTitle\nKim\n", "line 2: 'Title'"),
        (b"Author,Pages\nAusten,301\n", "Its columns are: Author, Pages"),
        (b"Title,Author\nEmma,Austen\n,Kipling\n", "line 3: 'Title' is empty"),
        (b"Title,Author\nI, Claudius,Graves\n", "line 2: 3 cells, where the header has 2"),
        (b"{\\rtf1\\ansi\nEmma}", "line 1: this is rich text"),
        (b"Emma,Austen\n", "line 1: several columns"),
        (b"Emma\nhttps://example.org/emma\n", "line 2: 'https://example.org/emma'"),
        ("Emma\n\nИдиот\n".encode(), "line 3: 'Идиот'"),
        (b"a" * 200_000, "too long"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_list_is_rejected_with_its_path_and_cause(tmp_path, content, message):
    (path := tmp_path / "titles.csv").write_bytes(content)
    with pytest.raises(UserError) as error_info:
        read_titles(path, "Literature")
    assert str(error_info.value).startswith(str(path))
    assert message in str(error_info.value)

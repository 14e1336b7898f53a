import pytest

from tvtropes_books.wiki.names import parse_page_name


@pytest.mark.parametrize(
    "url",
    [
        "Main/TheMole",
        "/pmwiki/pmwiki.php/Main/TheMole#Books",
        "http://tvtropes.org/pmwiki/pmwiki.php/Main/TheMole?from=Main.Mole",
        "/pmwiki/pmwiki.php/Main.TheMole",
        "/pmwiki/pmwiki.php?n=Main.TheMole",
        "/web/2019id_/https://tvtropes.org/pmwiki/pmwiki.php/Main/TheMole",
        "../Main/TheMole.html",
        "../Main/TheMole-2.html",
        "../Main/TheMole264b.html?from=Main.Mole",
        "../Main/TheMole%3Ffrom=Main.Mole.html",
        "../Main/TheMole@from=Main.Mole.html",
        "../../external.html?link=https://tvtropes.org/pmwiki/pmwiki.php/Main/TheMole",
    ],
)
def test_every_link_format_gives_the_page_name(url):
    assert parse_page_name(url) == "Main/TheMole"


def test_link_within_a_mirror_directory_requires_the_namespace():
    assert (parse_page_name("TheMole.html"), parse_page_name("TheMole.html", "Main")) == (
        None,
        "Main/TheMole",
    )


@pytest.mark.parametrize(
    "url",
    [
        "",
        "#top",
        "https://example.org/Main/TheMole",
        "/pmwiki/login.php",
        "/pmwiki/login.php?back=%2Fpmwiki%2Fpmwiki.php%2FMain%2FTheMole",
        "Main/../x",
    ],
)
def test_other_urls_give_no_page_name(url):
    assert parse_page_name(url, "Main") is None

import pytest

from tests.crawler.mock_server import (
    NAMESPACE_INDEX_PATH,
    OUTAGE_HTML,
    PAGE_LIST_PATH,
    WIKI_PATH,
    make_redirect,
    make_response,
    render_document,
    render_link,
    render_listing,
    render_page,
)
from tests.crawler.support import (
    build_dataset,
    clear_capture_dates,
    count_archived_pages,
    get_page_counts,
    run_crawl,
)
from tvtropes_crawler import frontier

FIRST_LIST_PAGE = PAGE_LIST_PATH.format("Literature", 1)


@pytest.mark.parametrize("has_page_count", [True, False])
def test_all_listing_pages_are_fetched_and_sidebar_links_are_ignored(
    site, crawl_site, archive, has_page_count
):
    books = site.add_books(7)
    site.set_listing([*books, "Main/Index", "Literature/BOOK0"], page_size=3, has_page_count=has_page_count)
    result = crawl_site()
    assert result.exit_code == 0
    assert site.count_page_requests() == count_archived_pages(archive) == dict.fromkeys(books, 1)
    assert "7 works in the site's page list" in result.stderr
    assert len(site.requests) == 1 + 3 + 7 + (not has_page_count)


@pytest.mark.parametrize(
    "page_list",
    [
        make_response(status=404),
        make_response(render_listing([], 0)),
        make_redirect("/"),
        make_response(status=403),
    ],
)
def test_namespace_index_is_the_fallback_for_the_page_list(site, crawl_site, archive, page_list):
    books = site.add_books(3)
    site.routes[FIRST_LIST_PAGE] = page_list
    site.set_listing(books, page_size=2, template=NAMESPACE_INDEX_PATH)
    assert "3 works in the namespace index" in crawl_site().stderr
    assert set(count_archived_pages(archive)) == set(books)


def test_link_traversal_is_the_last_fallback_and_has_depth_one(site, crawl_site):
    books = site.add_books(4)
    del site.routes[FIRST_LIST_PAGE]
    indexes = {
        "Main/Literature": [books[0], "Main/Fantasy", "Main/OldName", "Main/Gone", "Film/Emma"],
        "Main/Fantasy": [books[1], books[0], "Main/Deeper"],
        "Main/NewName": [books[2]],
        "Main/Deeper": [books[3]],
    }
    for name, links in indexes.items():
        site.routes[WIKI_PATH + name] = make_response(render_document("".join(map(render_link, links)), name))
    site.routes[WIKI_PATH + "Main/OldName"] = make_redirect(WIKI_PATH + "Main/NewName?from=Main.OldName")
    result = crawl_site()
    assert result.exit_code == 0
    assert "3 works in the links from Main/Literature" in result.stderr
    assert [name for name in site.count_page_requests() if not name.startswith("Main/")] == books[:3]


def test_empty_namespace_aborts_with_its_name(crawl_site):
    result = crawl_site("--namespace", "Literatur")
    assert result.exit_code == 1
    assert "namespace Literatur " in result.stderr


@pytest.mark.parametrize(
    "error_response",
    [
        make_response(status=500),
        make_response(OUTAGE_HTML),
        make_response(render_listing([], 3)),
        make_response(status=404),
    ],
)
def test_failed_listing_page_is_reported_and_fetched_by_the_next_run(
    site, crawl_site, archive, error_response
):
    books = site.add_books(6)
    site.set_listing(books, page_size=2)
    second_path = PAGE_LIST_PATH.format("Literature", 2)
    site.override = {second_path: error_response}.get
    result = crawl_site()
    assert (result.exit_code, len(count_archived_pages(archive))) == (3, 4)
    assert second_path in result.stdout
    site.override = {}.get
    assert crawl_site().exit_code == 0
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


def test_listing_that_repeats_one_page_terminates(site, crawl_site):
    site.add_page("Literature/Emma")
    same_page = make_response(render_listing([WIKI_PATH + "Literature/Emma"], 999_999))
    site.override = lambda path: same_page if "pagelist" in path else None
    assert crawl_site().exit_code == 3
    assert len(site.requests) == 6


def test_limit_includes_subpages_and_stops_the_listing_early(site, crawl_site, archive):
    books = site.add_books(9)
    site.set_listing(books, page_size=3)
    site.add_page(books[1], subpages=["Book1/TropesAToM"])
    site.add_page("Book1/TropesAToM")
    assert crawl_site("--limit", 2).exit_code == 0
    assert site.get_paths() == [
        "/robots.txt",
        FIRST_LIST_PAGE,
        *(WIKI_PATH + name for name in [*books[:2], "Book1/TropesAToM"]),
    ]
    crawl_site()
    assert (
        site.count_page_requests()
        == count_archived_pages(archive)
        == dict.fromkeys([*books, "Book1/TropesAToM"], 1)
    )


def test_titles_file_replaces_the_listing(site, crawl_site, tmp_path, other_server):
    site.add_books(4)
    (tmp_path / "titles.txt").write_text(
        f"Book 3\n{other_server.url}{WIKI_PATH}Literature/Book1?from=Main.X\n"
    )
    assert crawl_site("--titles", tmp_path / "titles.txt").exit_code == 0
    assert site.get_paths() == ["/robots.txt", WIKI_PATH + "Literature/Book3", WIKI_PATH + "Literature/Book1"]
    assert other_server.requests == []


def test_foreign_links_are_reduced_to_page_names_or_dropped(site, crawl_site, archive, other_server):
    site.add_page("Literature/Emma")
    site.routes[WIKI_PATH + "Literature/Offsite"] = make_redirect(f"{other_server.url}/secret")
    site.routes[WIKI_PATH + "Literature/Moved"] = make_redirect(
        f"{other_server.url}{WIKI_PATH}Literature/Emma"
    )
    foreign_link = (
        f'<ul><li><a href="{other_server.url}{WIKI_PATH}Away/TropesAToZ">Tropes A to Z</a></li></ul>'
    )
    site.routes[WIKI_PATH + "Literature/Away"] = make_response(
        render_document(foreign_link, "Literature/Away")
    )
    foreign_urls = [
        f"{other_server.url}{WIKI_PATH}Literature/Away",
        f"{other_server.url}/secret",
        f"{other_server.url}{WIKI_PATH}Literature/../../../secret",
        f"{other_server.url}{WIKI_PATH}Literature/%2e%2e%2fsecret",
        f"{other_server.url}{WIKI_PATH}Literature/A%0d%0aHeader:1",
        "javascript:alert(1)",
    ]
    site.set_listing([*foreign_urls, "Literature/Offsite", "Literature/Moved"])
    result = crawl_site()
    assert other_server.requests == []
    assert not [path for path in site.get_paths() if "secret" in path or "Header" in path]
    assert set(count_archived_pages(archive)) == {"Literature/Away", "Literature/Emma"}
    assert f"Literature/Offsite: a redirect to '{other_server.url}/secret'" in result.stdout


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_served_directly", [False, True])
def test_redirected_page_is_archived_once_under_its_target(site, archive, order, is_served_directly):
    site.add_page("Literature/New")
    rename_response = (
        make_response(render_page("Literature/New"))
        if is_served_directly
        else make_redirect(WIKI_PATH + "Literature/New?from=Literature.Old")
    )
    site.routes[WIKI_PATH + "Literature/Old"] = site.routes[WIKI_PATH + "Literature/Older"] = rename_response
    site.set_listing(["Literature/Old", "Literature/Older", "Literature/New"][::order])
    assert get_page_counts(run_crawl(site, archive)) == (1, 0)
    assert get_page_counts(run_crawl(site, archive)) == (0, 1)
    assert count_archived_pages(archive) == {"Literature/New": 1}
    assert max(site.count_page_requests().values()) == 1


def test_case_only_redirect_is_not_a_loop(site, crawl_site, archive):
    site.add_page("Literature/Emma")
    site.routes[WIKI_PATH + "Literature/emma"] = make_redirect(WIKI_PATH + "Literature/Emma")
    site.set_listing(["Literature/emma"])
    assert crawl_site().exit_code == 0
    assert count_archived_pages(archive) == {"Literature/Emma": 1}


@pytest.mark.parametrize(
    "responder",
    [make_redirect(WIKI_PATH + "Film/Emma?from=Literature.Book0"), make_response(render_page("Film/Emma"))],
)
def test_redirect_out_of_the_namespace_is_not_followed(site, crawl_site, archive, responder):
    books = site.add_books(2)
    site.add_page("Film/Emma")
    site.routes[WIKI_PATH + books[0]] = responder
    result = crawl_site()
    assert result.exit_code == 0
    assert "Literature/Book0: Film/Emma" in result.stdout
    assert set(count_archived_pages(archive)) == {books[1]}


def test_subpage_count_is_limited(site, archive, monkeypatch):
    monkeypatch.setattr(frontier, "MAX_SUBPAGES_PER_WORK", 5)
    site.set_listing(["Literature/Maze"])
    site.add_page("Literature/Maze", subpages=["Maze/TropesA"])
    for length in range(1, 20):
        site.add_page("Maze/Tropes" + "A" * length, subpages=["Maze/Tropes" + "A" * (length + 1)])
    assert "5 subpages" in run_crawl(site, archive).failed["Literature/Maze"]
    assert len(site.count_page_requests()) == 6


def test_character_sheets_are_optional_and_belong_to_their_work(site, crawl_site, archive, tmp_path):
    site.set_listing(["Literature/Emma"])
    site.add_page("Literature/Emma", characters="Characters/Emma")
    article = (
        '<div class="folderlabel">Miss Bates</div><div class="folder"><ul>'
        f"<li>{render_link('Main/MotorMouth')}: She talks and talks.</li></ul></div>"
    )
    site.routes[WIKI_PATH + "Characters/Emma"] = make_response(render_document(article, "Characters/Emma"))
    crawl_site()
    assert set(site.count_page_requests()) == {"Literature/Emma"}
    crawl_site("--characters")
    assert site.count_page_requests() == {"Literature/Emma": 1, "Characters/Emma": 1}
    (entries,) = filter(None, build_dataset(archive, tmp_path / "data").values())
    assert {(entry.work, entry.character) for entry in entries} == {
        ("Literature/Emma", ""),
        ("Literature/Emma", "Miss Bates"),
    }


def test_archive_builds_the_same_dataset_as_the_saved_pages(site, crawl_site, archive, tmp_path):
    files = {f"Film/Reel{number}": render_page(f"Film/Reel{number}") for number in range(5)}
    files["Film/Saga"] = render_page("Film/Saga", subpages=["Saga/TropesAToM", "Saga/TropesNToZ"])
    files["Film/Alias"] = render_page("Film/Reel2")
    files["Film/Adaptation"] = render_page("Theatre/Original")
    site.set_listing(list(files), namespace="Film")
    files |= {name: render_page(name) for name in ["Saga/TropesAToM", "Saga/TropesNToZ"]}
    (page_directory := tmp_path / "pages").mkdir()
    for name, html in files.items():
        (page_directory / f"{name.replace('/', '__')}.html").write_text(html)
        site.routes[WIKI_PATH + name] = make_response(html)
    assert crawl_site("--namespace", "Film").exit_code == 0
    crawled = clear_capture_dates(build_dataset(archive, tmp_path / "crawled"))
    assert crawled == clear_capture_dates(build_dataset(page_directory, tmp_path / "saved"))
    assert sum(map(len, crawled.values())) == 9

"""Selection of the latest revisions in an archive of several crawls, optionally as of a date."""

from datetime import date

import pytest

from tests.books.support import URL, capture_build_warnings, create_entry_page, create_warc, get_entry_texts
from tests.pages import create_page, format_entry, format_list

FIRST, SECOND, THIRD = "2023-01-01", "2024-01-01", "2025-01-01"
EMMA, NEW = "Literature/Emma", "Literature/Emma1815"
MISSING = create_page(EMMA, "<p>We don't have an article named Literature/Emma.</p>")
SCRIPTS = URL.removesuffix("pmwiki.php/")


def create_page_record(text, name=EMMA, day=FIRST, **options):
    return name, create_entry_page(text, name, **options), day


def create_index_record(name, subpages, day=FIRST):
    return name, create_page(name, format_list(*(f"{{{subpage}}}" for subpage in subpages))), day


def create_subpage_record(name, day=FIRST, work=EMMA):
    return name, create_page(name, f"<p>Back to {{{work}}}.</p>" + format_list(format_entry(f"{name}."))), day


def create_redirect_record(name, target, day=SECOND):
    return name, "", day, "302 Found", {"Location": target if "://" in target else f"{URL}{target}?from=A.B"}


@pytest.fixture
def build_from_records(build_dataset):
    """Build from WARC records plus one constant work, and return the report without that work's entry."""

    def build_archive(*records, **settings):
        report = build_dataset(
            {"a.warc.gz": create_warc(create_page_record("Kim.", "Film/Kim"), *records)}, **settings
        )
        return report | {"all": [entry for entry in report["all"] if entry.work != "Film/Kim"]}

    return build_archive


INITIAL_RECORDS = [
    create_index_record(EMMA, ["Emma/TropesAToM", "Emma/TropesNToZ"]),
    create_subpage_record("Emma/TropesAToM"),
    create_subpage_record("Emma/TropesNToZ"),
]
INITIAL_TEXTS = ["Emma/TropesAToM.", "Emma/TropesNToZ."]
REPARTITIONED_INDEX = create_index_record(EMMA, ["Emma/TropesAToF", "Emma/TropesGToZ"], SECOND)
NEW_SUBPAGES = [
    create_subpage_record("Emma/TropesAToF", SECOND),
    create_subpage_record("Emma/TropesGToZ", SECOND),
]
NEWER = create_page_record("New.", NEW, SECOND)
CHANGES = {
    "renamed": ([create_redirect_record(EMMA, NEW), NEWER], ["New."]),
    "renamed, with no redirect kept": ([(EMMA, *NEWER[1:])], ["New."]),
    "renamed twice": (
        [
            create_redirect_record(EMMA, "Literature/Between"),
            create_redirect_record("Literature/Between", NEW),
            NEWER,
        ],
        ["New."],
    ),
    "renamed and back": (
        [
            create_redirect_record(EMMA, NEW),
            NEWER,
            create_redirect_record(NEW, EMMA, THIRD),
            create_page_record("Back.", day=THIRD),
        ],
        ["Back."],
    ),
    "renamed twice, the last page not captured": (
        [create_redirect_record(EMMA, NEW), NEWER, create_redirect_record(NEW, "Literature/Last", THIRD)],
        ["New."],
    ),
    "renamed, its subpages left": (
        [create_redirect_record(EMMA, NEW), create_index_record(NEW, ["Emma/TropesAToM"], SECOND)],
        INITIAL_TEXTS[:1],
    ),
    "merged into a film": ([create_redirect_record(EMMA, "Film/Emma")], []),
    "merged into an index": ([(EMMA, create_page("Main/Novels"), SECOND)], []),
    "repartitioned": ([REPARTITIONED_INDEX, *NEW_SUBPAGES], ["Emma/TropesAToF.", "Emma/TropesGToZ."]),
    "repartitioned, an orphan still served": (
        [REPARTITIONED_INDEX, *NEW_SUBPAGES, create_subpage_record("Emma/TropesAToM", THIRD)],
        ["Emma/TropesAToF.", "Emma/TropesGToZ."],
    ),
    "subpages merged": ([create_page_record("Whole.", day=SECOND)], ["Whole."]),
    "a subpage deleted": ([("Emma/TropesAToM", MISSING, SECOND, "404 Not Found", {})], INITIAL_TEXTS[1:]),
    **{f"deleted, {code}": ([(EMMA, MISSING, SECOND, f"{code} X", {})], []) for code in (200, 404, 410)},
    "deleted and written again": (
        [(EMMA, MISSING, SECOND), create_page_record("Back.", day=THIRD)],
        ["Back."],
    ),
}


@pytest.mark.parametrize(("later_records", "expected"), CHANGES.values(), ids=CHANGES)
def test_later_change_applies_unless_excluded_by_as_of(build_from_records, later_records, expected):
    assert get_entry_texts(build_from_records(*INITIAL_RECORDS, *later_records)) == expected
    assert (
        get_entry_texts(build_from_records(*later_records, *INITIAL_RECORDS, as_of=date.fromisoformat(FIRST)))
        == INITIAL_TEXTS
    )


def create_tool_page(canonical_url=""):
    """Return a login or history page, whose hidden inputs name the work."""
    return create_entry_page("An old revision.").replace(URL + EMMA, canonical_url)


NO_CHANGE = {
    "outage": [(EMMA, "Back soon", SECOND, "503 Unavailable", {})],
    "outage in the site's template": [(EMMA, "<div id='main-article'>Back soon</div>", SECOND)],
    "block": [(EMMA, MISSING, SECOND, "403 Forbidden", {})],
    "challenge": [(EMMA, "<html><title>Just a moment...</title></html>", SECOND)],
    "bare 404": [(EMMA, "<html><h1>Not Found</h1></html>", SECOND, "404 Not Found", {})],
    "404 in the site's template": [(EMMA, create_page(EMMA, "<p>Oops.</p>"), SECOND, "404 Not Found", {})],
    "redirected to login": [
        create_redirect_record(EMMA, f"{SCRIPTS}login_prompt.php?referrer=/pmwiki/pmwiki.php/Film/Kim")
    ],
    "redirected to the front page": [create_redirect_record(EMMA, "Main/HomePage")],
    "redirected to itself": [create_redirect_record(EMMA, EMMA.upper())],
    "redirected in a loop": [create_redirect_record(EMMA, NEW), create_redirect_record(NEW, EMMA)],
    "renamed, the new page not captured": [create_redirect_record(EMMA, NEW)],
    "renamed to a name once missing": [(NEW, MISSING, FIRST), create_redirect_record(EMMA, NEW)],
    "repartitioned, new subpages not captured": [
        REPARTITIONED_INDEX,
        create_index_record(EMMA, ["Emma/TropesAToF", "Emma/TropesGToZ"], THIRD),
    ],
    "login page": [
        (f"{SCRIPTS}login_prompt.php?referrer=%2Fpmwiki%2Fpmwiki.php%2F{EMMA}", create_tool_page(), SECOND)
    ],
    "login form": [(EMMA, create_page(EMMA, "<form id='form-login'>Log in.</form>"), SECOND)],
    "history page": [
        (EMMA, create_tool_page(f"{SCRIPTS}article_history.php?article=Literature.Emma"), SECOND)
    ],
    "source view": [(f"{EMMA}?action=source", create_entry_page("Markup."), SECOND)],
}


@pytest.mark.parametrize("later_records", NO_CHANGE.values(), ids=NO_CHANGE)
def test_error_and_tool_responses_do_not_supersede_a_page(build_from_records, later_records):
    report = build_from_records(*INITIAL_RECORDS, *later_records)
    assert [(entry.work, entry.sentences[0].text) for entry in report["all"]] == [
        (EMMA, text) for text in INITIAL_TEXTS
    ]


@pytest.mark.parametrize(
    ("name", "canonical_url"),
    [
        ("article_history.php?article=Literature.Emma.html", ""),
        ("pmwiki.php/Literature/Emma@action=diff", ""),
        ("b.html", "article_history3f2a.html?article=Literature.Emma"),
    ],
)
def test_mirrored_history_page_does_not_supersede_the_work(build_dataset, name, canonical_url):
    report = build_dataset({"a.html": create_entry_page("Book."), name: create_tool_page(canonical_url)})
    assert (get_entry_texts(report), report["files_passed_over"]) == (["Book."], {"not an article": 1})


def test_outdated_subpages_are_excluded_without_the_revision_that_linked_them(build_from_records):
    assert get_entry_texts(
        build_from_records(*INITIAL_RECORDS[1:], create_page_record("Whole.", day=SECOND))
    ) == ["Whole."]
    assert (
        len(
            get_entry_texts(
                build_from_records(
                    REPARTITIONED_INDEX, *NEW_SUBPAGES, create_subpage_record("Emma/TropesAToM", THIRD)
                )
            )
        )
        == 2
    )
    assert get_entry_texts(build_from_records(*INITIAL_RECORDS[1:], (EMMA, MISSING, SECOND))) == []


def test_character_sheet_follows_its_redirect_and_is_removed_with_its_work(build_from_records):
    first = [
        create_page_record("Book.", tabs=["Characters/Emma"]),
        create_redirect_record("Characters/Emma", "Characters/Highbury", FIRST),
        create_page_record("Sheet.", "Characters/Highbury"),
    ]
    assert [(entry.work, entry.sentences[0].text) for entry in build_from_records(*first)["all"]] == [
        (EMMA, "Book."),
        (EMMA, "Sheet."),
    ]
    assert get_entry_texts(build_from_records(*first, (EMMA, MISSING, SECOND))) == []


@pytest.mark.parametrize(
    "first", [[create_page_record("Book.")], INITIAL_RECORDS], ids=["own entries", "subpages"]
)
@pytest.mark.parametrize(
    ("later_records", "reason"),
    [(create_page(EMMA, "<p>A novel.</p>"), "lost all its entries"), (MISSING, "since deleted")],
    ids=["emptied", "deleted"],
)
def test_work_that_loses_its_entries_is_reported(build_from_records, tmp_path, first, later_records, reason):
    assert (
        get_entry_texts(
            build_from_records(*first, (*first[0][:2], "2023-06-01"), (EMMA, later_records, SECOND))
        )
        == []
    )
    assert sum(EMMA in line and reason in line for line in capture_build_warnings(tmp_path).splitlines()) == 1


@pytest.mark.parametrize(
    ("subpages", "expected_missing"),
    [
        ([], ["Emma/TropesAToM", "Emma/TropesNToZ"]),
        (INITIAL_RECORDS[1:2], ["Emma/TropesNToZ"]),
        (
            [INITIAL_RECORDS[1], create_redirect_record("Emma/TropesNToZ", "Emma/TropesNToY")],
            ["Emma/TropesNToZ"],
        ),
        ([INITIAL_RECORDS[1], ("Emma/TropesNToZ", MISSING, FIRST)], []),
        (INITIAL_RECORDS[1:], []),
    ],
    ids=["none", "one", "one moved and not captured", "one deleted", "both"],
)
def test_missing_subpages_are_reported(build_from_records, tmp_path, subpages, expected_missing):
    report = build_from_records(
        INITIAL_RECORDS[0], create_page_record("No sheet.", "Film/Jaws", tabs=["Characters/Jaws"]), *subpages
    )
    assert report["lacking_subpages"] == ({EMMA: expected_missing} if expected_missing else {})
    assert (f"{EMMA}: {', '.join(expected_missing)}" in capture_build_warnings(tmp_path)) == bool(
        expected_missing
    )


def test_as_of_warns_about_undated_entries(build_dataset, tmp_path):
    assert (
        build_dataset(
            {"a.warc.gz": create_warc(create_page_record("Dated.")), "b.html": create_entry_page("No.", NEW)}
        )["undated_entries"]
        == 1
    )
    assert f"may be later than {SECOND}: 1" in capture_build_warnings(tmp_path, "--as-of", SECOND)
    assert "may be later" not in capture_build_warnings(tmp_path)

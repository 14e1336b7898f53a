"""Pages in a wget mirror: without extensions, undated, and under old and new names."""

import gzip
import os

import pytest

from tests.books.support import (
    URL,
    capture_build_warnings,
    create_entry_page,
    create_tar,
    create_warc,
    create_zip,
    get_entry_texts,
)
from tests.pages import create_page, format_entry, format_list
from tvtropes_books import load, load_tropes, load_works
from tvtropes_books.build import Settings, build

MIRROR = {
    "books/Emma": create_entry_page("One."),
    "books/Kim.1": create_entry_page("Two.", "Literature/Kim"),
    "books/She?from=Main.She": create_entry_page("Three.", "Literature/She"),
    "books/Ivanhoe.gz": gzip.compress(create_entry_page("Four.", "Literature/Ivanhoe").encode()),
    "books/LICENSE": "Not a page.",
    "books/robots.txt": "User-agent: *",
}


@pytest.mark.parametrize(
    "files",
    [MIRROR, {"a.tar.xz": create_tar(MIRROR, "xz")}, {"a.zip": create_zip(MIRROR)}],
    ids=["directory", "tar", "zip"],
)
def test_pages_without_an_extension_are_read(build_dataset, files):
    report = build_dataset(files)
    assert sorted(get_entry_texts(report)) == ["Four.", "One.", "Three.", "Two."]
    assert (report["pages"]["read"], sum(report["files_passed_over"].values())) == (4, 2)


def test_only_candidate_pages_are_counted(build_dataset):
    records = [
        ("https://tvtropes.org/robots.txt", "User-agent: *"),
        ("https://tvtropes.org/pmwiki/namespace_index.php?ns=Literature", "<html></html>"),
        (f"urn:pageinfo:{URL}Literature/Emma", "{}"),
        ("Literature/Emma", create_page()),
    ]
    report = build_dataset({"a.warc.gz": create_warc(*((url, body, "2024-01-01") for url, body in records))})
    assert report["pages"] == {"read": 1, "kept": 1, "skipped": {}}


DATED_2016 = create_entry_page("Old.") + "<!-- FILE ARCHIVED ON 10:00:00 Mar 04, 2016 AND RETRIEVED -->"


def test_a_copyright_year_dates_an_undated_copy(build_dataset):
    undated = create_entry_page("New.").replace("</body>", "<footer>&copy; 2022</footer></body>")
    assert get_entry_texts(build_dataset({"dated.html": DATED_2016, "undated.html": undated})) == ["New."]


def test_an_undated_copy_that_may_be_newer_is_reported(build_dataset, tmp_path):
    assert get_entry_texts(
        build_dataset({"dated.html": DATED_2016, "undated.html": create_entry_page("New.")})
    ) == ["Old."]
    assert "undated.html: is undated" in capture_build_warnings(tmp_path)

    os.utime(tmp_path / "pages" / "undated.html", (1.43e9, 1.43e9))  # 2015
    assert "undated" not in capture_build_warnings(tmp_path)


def create_list(numbers):
    return format_list(*(format_entry(f"Event {number}.") for number in numbers))


@pytest.mark.parametrize(
    ("other_numbers", "expected_work_count", "expected_entry_count"),
    [(range(19), 1, 20), (range(5, 22), 1, 37), (range(12, 40), 2, 48)],
    ids=["same list", "diverged copy", "different list"],
)
def test_one_list_under_two_names_is_one_work(
    build_dataset, tmp_path, other_numbers, expected_work_count, expected_entry_count
):
    report = build_dataset(
        {
            "a.html": create_page(body=create_list(range(20))),
            "b.html": create_page("Literature/TreasureIsland", create_list(other_numbers)),
        }
    )
    assert len(report["all"]) == expected_entry_count
    assert sum(bool(entries) for entries in report["entries"].values()) == expected_work_count
    assert len(list(load_works(tmp_path / "data"))) == expected_work_count
    assert ("TreasureIsland: Literature/Emma" in capture_build_warnings(tmp_path)) == (
        expected_work_count == 1
    )


def test_short_lists_are_merged_only_if_their_descriptions_match(build_dataset):
    descriptions = {f"Book{number}": f"Volume {number}." for number in range(12)} | {"Alias": "Volume 1."}
    report = build_dataset(
        {
            f"{name}.html": create_page(f"Literature/{name}", f"<p>{text}</p>{create_list(range(4))}")
            for name, text in descriptions.items()
        }
    )
    assert report["duplicate_works"] == {"Literature/Alias": "Literature/Book1"}


def test_tropes_without_text_are_listed_in_the_works_table(build_dataset, tmp_path):
    body = format_list(
        format_entry(), "{Main/themole|The Mole}", "<s>{Main/TheHeroDies}</s>", "{Main/WarIsHell}:"
    )
    assert len(build_dataset({"a.html": create_page(body=body)})["all"]) == 1
    [work] = load_works(tmp_path / "data")
    assert (work.bare_tropes, work.bare_spoiler_tropes) == (
        ("TheHeroDies", "TheMole", "WarIsHell"),
        ("TheHeroDies",),
    )


def test_stray_spans_of_unlabelled_works_do_not_count_in_spoiler_rates(build_dataset, tmp_path):
    unmarked = "<p>All spoilers are unmarked.</p>" + format_list(format_entry(), *[format_entry("No.")] * 9)
    build_dataset(
        {"a.html": create_page(body=unmarked), "b.html": create_entry_page("No.", "Literature/Kim")}
    )
    [trope] = load_tropes(tmp_path / "data")
    assert (trope.entries, trope.labelled_entries, trope.spoiler_rate) == (11, 1, 0)


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ('<div class="pagetitle"><h1>Literature: Emma: A Novel</h1></div>', "Emma: A Novel"),
        ('<h1 class="entry-title">Literature / Emma</h1>', "Emma"),
        ('<h1 class="entry-title">Literature: A Guide</h1>', "Literature: A Guide"),
    ],
)
def test_a_title_excludes_its_namespace(build_dataset, heading, expected):
    html = create_page().replace('<h1 class="entry-title">Emma</h1>', heading)
    assert build_dataset({"a.html": html})["all"][0].title == expected


def test_the_card_names_incomplete_works_and_has_a_citation(build_dataset, tmp_path):
    build_dataset(
        {
            "a.html": create_page(
                body=format_list(format_entry(), format_entry()) + "<hr>" + format_list("{Emma/TropesAToM}")
            )
        }
    )
    card = (tmp_path / "data" / "README.md").read_text()
    assert "`Literature/Emma`" in card.partition("## Incomplete works")[2]
    bibtex = card.partition("```bibtex")[2]
    assert "author = {{TV Tropes contributors}}" in bibtex and bibtex.count("{") == bibtex.count("}")


def test_the_complete_article_of_a_spliced_download_is_read(tmp_path):
    html = create_page(
        body=format_list(format_entry("Complete."), format_entry("Second.")), tabs=["YMMV/Emma"]
    )
    (tmp_path / "Emma").write_text(html[: html.index("plete.")] + html[html.index("ubpage-links") :])
    build([tmp_path], tmp_path / "data", Settings(workers=1))
    assert [row.sentences[0].text for row in load(tmp_path / "data/train.jsonl")] == ["Complete.", "Second."]

"""Building from synthetic rows in the formats of the two public dumps."""

import gzip
import json
import lzma
import os
from datetime import date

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
from tvtropes_books import UserError
from tvtropes_books.wiki import pages

WIKI = {
    "Characters/Emma": create_page(
        "Characters/Emma", format_list("{Characters/EmmaHighbury}", format_entry("Sheet."))
    ),
    "Characters/EmmaHighbury": create_entry_page("Second sheet.", "Characters/EmmaHighbury"),
    "Characters/Jaws": create_entry_page("Film's sheet.", "Characters/Jaws", tabs=["Film/Jaws"]),
    "Characters/Nobody": create_entry_page("Stray sheet.", "Characters/Nobody"),
    "Characters/Old": create_entry_page("Unlinked sheet.", "Characters/Old", tabs=["Film/Old"]),
    "Emma/TropesAToM": create_entry_page("Subpage’s <s>end</s>…", "Emma/TropesAToM"),
    "Emma/VolumeTwo": create_page(
        "Emma/VolumeTwo", format_list("{Emma/Letters}") + format_list(format_entry("Volume."))
    ),
    "Emma/Letters": create_entry_page("Letters.", "Emma/Letters"),
    "Film/Jaws": create_entry_page("Film.", "Film/Jaws"),
    "Film/Old": create_entry_page("Only copy.", "Literature/Moved"),
    "Literature/Emma": create_page(
        body=format_list("{Emma/TropesAToM}", "{Emma/VolumeTwo}") + format_list(format_entry("Book.")),
        tabs=["Characters/Emma"],
    ),
    "Literature/Gone": create_page("Literature/Gone", "We don't have an article named Literature/Gone."),
    "Main/Mole": create_page("Main/TheMole"),
    "Main/TheMole": create_page("Main/TheMole"),
    "TheMole/Literature": create_page("TheMole/Literature"),
    "YMMV/Emma": create_page("YMMV/Emma"),
}
BOOKS = {"Book.", "Subpage’s end…", "Volume.", "Letters.", "Sheet.", "Second sheet."}
BOOKS |= {"Only copy.", "Unlinked sheet."}


def format_row_2023(name, html):
    return json.dumps([URL + name, html.replace("’", "\x92").replace("…", "\x85")]) + "\n"


def format_row_2025(name, html):
    namespace, title = name.split("/")
    fragment = f'<div id="main-content">{html[html.index("<input") : html.index("</body>")]}</div>'
    return json.dumps({"ns": namespace, "id": title, "article": fragment, "err": None}) + "\n"


def group_by_namespace(wiki):
    members = {}
    for name, html in wiki.items():
        member = f"pages/ns_{name.split('/')[0]}_scraped.jsonl"
        members[member] = members.get(member, "") + format_row_2023(name, html)
    return members


SHARD = "".join(format_row_2025(*pair) for pair in WIKI.items())
FORMATS = {
    "2023": {"pages.zip": create_zip(group_by_namespace(WIKI))},
    "2023 extracted": group_by_namespace(WIKI),
    "2025": {"part1.jsonl": SHARD},
    "2025 in two compressed shards": {
        "a.jsonl.gz": gzip.compress("".join(SHARD.splitlines(True)[:5]).encode()),
        "b.JSONL.xz": lzma.compress("".join(SHARD.splitlines(True)[5:]).encode()),
    },
    "2025 in a tar file": {"dump.tgz": create_tar({"a.jsonl.gz": gzip.compress(SHARD.encode())}, "gz")},
    "BOM, CRLF and empty lines": {"a.jsonl": "\ufeff" + SHARD.replace("\n", "\r\n\r\n").rstrip()},
}


@pytest.mark.parametrize("files", FORMATS.values(), ids=FORMATS)
def test_dump_yields_books_with_all_child_pages(build_dataset, files):
    report = build_dataset(files, namespaces=["literature"])

    assert sorted(get_entry_texts(report)) == sorted(BOOKS)
    assert {entry.work for entry in report["all"]} == {"Literature/Emma", "Literature/Moved"}
    assert report["pages"]["read"] + sum(report["files_passed_over"].values()) == len(WIKI)


@pytest.mark.parametrize("format_name", ["2023", "2025"])
def test_dump_and_directory_yield_the_same_entries(build_dataset, tmp_path, format_name):
    expected = build_dataset({f"{name.replace('/', '__')}.html": html for name, html in WIKI.items()})
    (tmp_path / "pages").rename(tmp_path / "before")

    assert set(get_entry_texts(expected)) == BOOKS | {"Film.", "Film's sheet."}
    assert build_dataset(FORMATS[format_name])["entries"] == expected["entries"]


def test_filtered_rows_are_counted_and_never_parsed(build_dataset, monkeypatch):
    parsed, parse = [], pages.parse_html
    monkeypatch.setattr(pages, "parse_html", lambda data: parsed.append(data) or parse(data))
    report = build_dataset(FORMATS["2025"], namespaces=["Literature"])

    assert len(parsed) == len(BOOKS) + 1
    assert report["pages"]["skipped"] == {
        "not a part of a work in this build": 3,
        "not a work's trope list": 2,
        "other namespace": 1,
        "missing page": 1,
        "redirect": 1,
    }
    assert set(report["skipped_pages"]) == {"missing page", "redirect"}


def test_requested_namespace_is_read_even_if_reserved(build_dataset):
    assert [e.work for e in build_dataset(FORMATS["2023"], namespaces=["YMMV"])["all"]][:1] == ["YMMV/Emma"]


@pytest.mark.parametrize("row", [format_row_2023, format_row_2025])
def test_a_trope_under_an_old_name_is_a_redirect(build_dataset, row):
    wiki = {
        "Main/Mole": create_page("Main/TheMole"),
        "Literature/Emma": create_page(body=format_list(format_entry(trope="Mole"))),
    }
    report = build_dataset(
        {"a.jsonl": "".join(row(*pair) for pair in wiki.items())}, namespaces=["Literature"]
    )

    assert [entry.trope_id for entry in report["all"]] == ["TheMole"]


BAD_ROWS = {
    "truncated": ('["https://tvtropes.org/pmwiki/pmwiki.php/Film/A", "<html', "bad row"),
    "no HTML": (json.dumps([URL + "Film/A", None]), "bad row"),
    "no article": ('{"ns": "Film", "id": "A"}', "bad row"),
    "a number": ("7", "bad row"),
    "nested": ("[" * 5000, "bad row"),
    "failed": ('{"ns": "Film", "id": "A", "article": null, "err": "404"}', "error reply"),
    "too long": ('["' + "a" * 20_000_001 + '"]', "oversized"),
}


@pytest.mark.parametrize(("row", "reason"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_invalid_row_does_not_affect_other_rows(build_dataset, row, reason):
    report = build_dataset({"a.jsonl": f"{row}\n{SHARD}"}, namespaces=["Literature"])

    assert set(get_entry_texts(report)) == BOOKS
    assert report["skipped_pages"][reason] == ["pages/a.jsonl, line 1"]


def test_a_login_row_is_not_counted_as_a_page(build_dataset):
    report = build_dataset({"a.jsonl": json.dumps([URL + "Film/A?action=login", "<p>"]) + f"\n{SHARD}"})
    assert report["files_passed_over"] == {"not an article": 1}


def test_a_utf_16_dump_is_rejected_with_its_encoding(build_dataset):
    with pytest.raises(UserError, match="UTF-16"):
        build_dataset({"a.jsonl": SHARD.encode("utf-16")})


def test_truncated_download_yields_its_complete_rows(build_dataset):
    complete_member = gzip.compress(format_row_2023("Film/Jaws", WIKI["Film/Jaws"]).encode())
    report = build_dataset({"a.jsonl.gz": complete_member + gzip.compress(SHARD.encode())[:40]})

    assert get_entry_texts(report) == ["Film."]
    assert report["pages"]["skipped"] == {"damaged part of an archive": 1}


def test_corruption_is_counted_once_across_passes(build_dataset):
    report = build_dataset({"a.tar": create_tar({"a.jsonl": SHARD}).rstrip(b"\0").ljust(20480, b"?")})
    assert report["pages"]["skipped"]["damaged part of an archive"] == 1


def test_a_dataset_among_the_sources_is_not_a_dump(build_dataset, sample_dataset):
    report = build_dataset(
        {
            "a.html": create_page(),
            "old/train.jsonl": (sample_dataset / "train.jsonl").read_bytes(),
            "b.jsonl": "",
        }
    )

    assert report["pages"] == {"read": 1, "kept": 1, "skipped": {}}
    assert list(report["files_passed_over"].values()) == [2]


def test_json_lines_with_another_schema_are_rejected(build_dataset):
    with pytest.raises(UserError, match=r"skipped files .*without a row like \[url, html\]"):
        build_dataset({"a.jsonl": '{"url": "a", "html": "b"}\n'})


def test_dump_without_the_requested_namespace_is_reported(build_dataset):
    with pytest.raises(UserError, match="other namespace: 1"):
        build_dataset({"a.jsonl": format_row_2023("Film/Jaws", WIKI["Film/Jaws"])}, namespaces=["Literature"])


def test_dump_year_is_a_lower_bound_on_capture_time(build_dataset, tmp_path):
    emma = "Literature/Emma"
    files = {
        "a.warc.gz": create_warc((emma, create_entry_page("2019."), "2019-06-30")),
        **group_by_namespace({emma: create_entry_page("2023.")}),
    }
    assert get_entry_texts(build_dataset(files)) == ["2023."]
    assert get_entry_texts(
        build_dataset({"shard.jsonl": format_row_2025(emma, create_entry_page("2025."))})
    ) == ["2025."]
    os.utime(tmp_path / "pages" / "shard.jsonl", (0, 0))
    assert get_entry_texts(build_dataset({})) == ["2025."]
    assert get_entry_texts(build_dataset({}, as_of=date(2024, 1, 1))) == ["2023."]
    assert get_entry_texts(build_dataset({}, as_of=date(2020, 1, 1))) == ["2019."]
    assert get_entry_texts(
        build_dataset({"b.warc.gz": create_warc((emma, create_entry_page("2026."), "2026-01-01"))})
    ) == ["2026."]


def test_namespace_without_works_is_reported(build_dataset, tmp_path):
    assert build_dataset(FORMATS["2025"], namespaces=["literature", "Flim"])["namespaces_without_works"] == [
        "Flim"
    ]
    for options in (["--namespace", "Film", "--namespace", "Books"], ["--namespace", "Books"]):
        output = capture_build_warnings(tmp_path, *options)
        assert "No work is in the namespace Books" in output
        assert output.count("other namespace") <= 1


@pytest.mark.parametrize("namespaces", ["Literature", ["Literature,Film"], ["Literature/"], [""]])
def test_invalid_namespace_is_rejected(build_dataset, namespaces):
    with pytest.raises(UserError, match=r"namespaces? takes"):
        build_dataset(FORMATS["2025"], namespaces=namespaces)


def test_directory_with_only_an_unsupported_archive_is_rejected(build_dataset):
    with pytest.raises(UserError, match=r"Extract pages\.7z first"):
        build_dataset({"pages.7z": "7z"})

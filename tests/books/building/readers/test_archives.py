"""Saved pages in zip, tar, WACZ and MHTML files."""

import base64
import bz2
import gzip
import io
import os
import quopri
import tarfile
import tracemalloc
import zipfile

import pytest
from tqdm import tqdm

from tests.books.support import URL, create_entry_page, create_tar, create_warc, create_zip, get_entry_texts
from tests.pages import expand_shorthand, format_entry, format_list
from tvtropes_books import UserError
from tvtropes_books.build import build
from tvtropes_books.build.readers import source_reader

DAMAGED = "damaged part of an archive"
VALID_PAGE = create_entry_page("Good.", "Film/Good")
UNNAMED_PAGE = expand_shorthand(
    f"<html><div id='main-article'>{format_list(format_entry('Zoë’s <s>foe</s>.'))}</div></html>"
).encode()
ARCHIVE = create_warc(
    ("Main/A", "", "2024-01-01", "500 Down", {}), ("Literature/Emma", UNNAMED_PAGE, "2024-01-01")
)


def create_mhtml(encoding="quoted-printable", encode=quopri.encodestring):
    return (
        f"From: <Saved by Blink>\nDate: Tue, 5 Mar 2024 01:30:00 +0200\n"
        f'Content-Type: multipart/related;\n\tboundary="--B"\n\n'
        f"----B\nContent-Type: text/html\nContent-Transfer-Encoding: {encoding}\n"
        f"Content-Location: {URL}Literature/Emma\n\n{encode(UNNAMED_PAGE).decode()}\n"
        f"----B\nContent-Type: text/html\n\n<html>An advert's frame</html>\n----B--\n"
    ).encode()


CACHE_FILE_NAME = base64.urlsafe_b64encode(f"{URL}Literature/Emma".encode()).decode() + ".html.bz2"
FORMATS = {
    "a.zip": create_zip({"saved/": "", "saved/Literature__Emma.html": UNNAMED_PAGE}),
    "windows.ZIP": create_zip({"saved\\Literature\\Emma.htm": UNNAMED_PAGE}),
    "a.tar": create_tar({"./site/pmwiki/pmwiki.php/Literature/Emma": UNNAMED_PAGE}),
    "a.tar.gz": create_tar({"Literature/Emma.html": UNNAMED_PAGE + b" " * 2_000_000}, "gz"),
    "a.tar.xz": create_tar({f"cache/{CACHE_FILE_NAME}": bz2.compress(UNNAMED_PAGE)}, "xz"),
    "a.tbz2": create_tar({"a.warc": gzip.decompress(ARCHIVE)}, "bz2"),
    "a.wacz": create_zip(
        {"archive/data.warc.gz": ARCHIVE, "pages/pages.jsonl": '{"id": "a"}'}, zipfile.ZIP_STORED
    ),
    "a.mhtml": create_mhtml(),
    "crlf.mhtml": create_mhtml().replace(b"\n", b"\r\n"),
    "base64.mht": create_mhtml("base64", base64.encodebytes),
    "binary.mhtml": create_mhtml("binary", bytes),
    "mhtml.zip": create_zip({"Emma - TV Tropes.mhtml": create_mhtml()}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_entry(build_dataset, name):
    [entry] = build_dataset({name: FORMATS[name]})["all"]

    assert entry.work == "Literature/Emma"
    assert [(s.text, s.spoilers) for s in entry.sentences] == [("Zoë’s foe.", ["foe"])]


def test_mhtml_date_header_is_the_capture_time(build_dataset):
    assert build_dataset({"a.mhtml": create_mhtml()})["all"][0].captured == "2024-03-04T23:30:00.000Z"


def test_skipped_files_are_counted_by_suffix_without_their_names(build_dataset, tmp_path):
    archive = create_zip(
        {"a.html": VALID_PAGE, "secret.PNG": "", "__MACOSX/._a.html": "", "inner.zip": create_zip({})}
    )
    report = build_dataset({"a.zip": archive, "secret.png": "", "secret": "", ".git/a.html": "", "b.7z": ""})

    assert report["files_passed_over"] == {".7z": 1, ".png": 2, ".zip": 1, "hidden": 2, "no known ending": 1}
    assert "secret" not in (tmp_path / "data" / "report.json").read_text()


@pytest.mark.parametrize(("name", "create_archive"), [("a.zip", create_zip), ("a.tar", create_tar)])
def test_member_names_are_never_used_as_paths(build_dataset, tmp_path, name, create_archive):
    (outside_path := tmp_path / "outside.html").write_text(create_entry_page("Outside.", "Film/Outside"))
    report = build_dataset(
        {
            name: create_archive(
                {
                    "../../up.html": VALID_PAGE,
                    str(outside_path): create_entry_page("In."),
                    "a\x1b[2J.html": "",
                }
            )
        }
    )

    assert sorted(get_entry_texts(report)) == ["Good.", "In."]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "outside.html", "pages"]
    assert report["skipped_pages"] == {"empty": [f"pages/{name}: a?[2J.html"]}


def test_links_in_a_tar_file_are_not_followed(build_dataset, tmp_path):
    (outside_path := tmp_path / "outside.html").write_text(create_entry_page("Outside."))
    link = tarfile.TarInfo("link.html")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside_path)
    report = build_dataset({"a.tar": link.tobuf() + create_tar({"a.html": VALID_PAGE})})

    assert (get_entry_texts(report), report["files_passed_over"]) == (["Good."], {".html": 1})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member", "reason"),
    [("a.html.gz", "oversized"), ("ns_Film_scraped.jsonl.gz", "oversized"), ("a.tar.gz", DAMAGED)],
)
def test_decompression_bomb_uses_bounded_memory(build_dataset, member, reason):
    header = tarfile.TarInfo("long name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 300_000_000
    bomb = gzip.compress(header.tobuf()) + gzip.compress(b"a" * 10_000_000) * 30
    files = {member: bomb} if reason == DAMAGED else {"a.zip": create_zip({member: bomb})}
    tracemalloc.start()
    report = build_dataset({"good.html": VALID_PAGE, **files})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert report["pages"]["skipped"] == {reason: 1}
    assert peak < 150_000_000


def corrupt_bytes(data):
    return data[:60] + b"????" + data[64:]


TWO_PAGES = {"a.html": create_entry_page("Lost." + os.urandom(400).hex()), "b.html": VALID_PAGE}
CORRUPT_ARCHIVES = {
    "a corrupt member": ("a.zip", corrupt_bytes(create_zip(TWO_PAGES)), DAMAGED),
    "a tar file truncated in a member": (
        "a.tar",
        create_tar(dict(reversed(TWO_PAGES.items())))[:3000],
        DAMAGED,
    ),
    "a tar file truncated in a header": (
        "a.tar",
        create_tar({"b.html": VALID_PAGE.ljust(1024)})[:1536] + b"a.ht",
        DAMAGED,
    ),
    "a truncated MHTML file": (
        "a.zip",
        create_zip({"a.mhtml": create_mhtml()[:400], "b.html": VALID_PAGE}),
        "torn",
    ),
    "not MHTML": (
        "a.zip",
        create_zip({"a.mhtml": "Dear diary\n\nHello", "b.html": VALID_PAGE}),
        "unreadable",
    ),
}


@pytest.mark.parametrize(("name", "content", "reason"), CORRUPT_ARCHIVES.values(), ids=CORRUPT_ARCHIVES)
def test_corrupt_member_is_reported_and_other_members_are_built(build_dataset, name, content, reason):
    report = build_dataset({name: content})
    assert (get_entry_texts(report), list(report["skipped_pages"])) == (["Good."], [reason])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", create_zip(TWO_PAGES)[:-30], "download may be unfinished"),
        ("a.zip", create_zip(TWO_PAGES, zipfile.ZIP_BZIP2), "other than deflate"),
        ("a.7z", b"7z", "Extract it"),
    ],
    ids=["truncated", "bzip2", "7z"],
)
def test_unreadable_archive_is_rejected_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        build([tmp_path / name], tmp_path / "data")


def test_progress_shows_percentage_and_remaining_time(build_dataset, monkeypatch):
    output = io.StringIO()
    overrides = {"disable": False, "file": output, "mininterval": 0}
    monkeypatch.setattr(source_reader, "tqdm", lambda **options: tqdm(**options | overrides))
    build_dataset(
        {
            "a.zip": create_zip(
                {f"{n}.html": VALID_PAGE + f"<!--{os.urandom(200_000).hex()}-->" for n in range(6)}
            )
        }
    )

    lines = [line for line in output.getvalue().split("\r") if "left" in line]
    percentages = [int(line.split("%")[0].split()[-1]) for line in lines]
    assert percentages == sorted(percentages)
    assert (percentages[0], percentages[-1]) == (0, 100)
    assert any(30 < percentage < 70 for percentage in percentages)

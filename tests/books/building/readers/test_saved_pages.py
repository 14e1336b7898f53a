"""Saved pages and WARC files, in every supported encoding, markup version and container."""

import base64
import bz2
import gzip
import os
import sys
from datetime import date

import brotli
import orjson
import pytest

from tests.books.support import URL, create_entry_page, create_warc, get_entry_texts
from tests.pages import create_page, expand_shorthand, format_entry, format_list
from tvtropes_books import UserError
from tvtropes_books.dataset.rows import parse_entry_row, to_row

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


LIST = expand_shorthand(format_list(format_entry("Zoë’s foe is <s>the cook</s>.")))
EMMA = create_page(body=LIST)
UNNAMED_PAGE = f"<html><body><div id='main-article'>{LIST}</div></body></html>"
LATIN = '<meta http-equiv="Content-Type" content="text/html; charset=iso-8859-1">'
HTTRACK = (
    "<!-- Mirrored from tvtropes.org/pmwiki/pmwiki.php/Literature/Emma by HTTrack Website Copier/3.x "
    "[XR&CO'2014], Mon, 08 Feb 2021 04:19:13 GMT -->"
)
MIRRORED = EMMA.replace(URL + "Literature/Emma", "Emma.html").replace(
    "/pmwiki/pmwiki.php/Main/TheMole", "../Main/TheMole.html"
)
MARKUP_2012 = f"""<html><head>{LATIN}</head><body><a href="{URL}Literature/Emma?action=source">source</a>
<div class='pagetitle'>Literature: <span>Emma</span></div><div id='wikitext'>{LIST}</div></body></html>"""
MARKUP_2026 = f"""<html><head><meta property="og:url" content="{URL}Literature/Emma"></head><body>
<h1 class="entry-title"><span class="ns_parts">Literature / </span>Emma</h1><article id="main-article">
<p><div class="folderlabel">A</div><div class="folder">{LIST}</div></p></article></body></html>"""


def encode_chunked(data):
    return b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)


FORMATS = {
    "as served": ("a.html", EMMA),
    "gzip": ("a.html.gz", gzip.compress(EMMA.encode())),
    "capitals and .htm": ("A.HTM", EMMA),
    "BOM and CRLF": ("a.html", "\ufeff" + EMMA.replace("\n", "\r\n")),
    "UTF-16": ("a.html", EMMA.encode("utf-16")),
    "Windows-1252 declared as Latin-1": (
        "a.html",
        EMMA.replace('<meta charset="utf-8">', LATIN).encode("cp1252"),
    ),
    "UTF-8 declared as Latin-1": ("a.html", EMMA.replace('<meta charset="utf-8">', LATIN)),
    "2012": ("a.html", MARKUP_2012.encode("cp1252")),
    "2026": ("a.html", MARKUP_2026),
    "one stray byte": ("a.html", EMMA.encode().replace(b"Not in", b"N\xe9\x9d in")),
    "Windows-1252 read as Latin-1": ("a.html", EMMA.replace("’", "\x92")),
    "C1 character reference": ("a.html", EMMA.replace("’", "&#146;")),
    "no closing tags": ("a.html", MARKUP_2026.replace("</body></html>", "")),
    "SingleFile": ("a.html", EMMA.replace('"main-article"', "main-article").replace("</body></html>", "")),
    "2015": (
        "a.html",
        MARKUP_2012.replace(
            "Literature: <span>Emma</span>", "<div><h1>Literature: <span>Emma</span></h1></div>"
        ),
    ),
    "2025": (
        "a.html",
        create_page(
            body=LIST,
            heading='<div class="wrap-entry-breadcrumb"><b><span class="ns_parts"><i>Literature</i> / </span>'
            'Emma</b> (aka: Miss W)</div><div class="watch_rank_wrap"><i>12</i> <a>Following</a></div>',
        ),
    ),
    "2026 with a button": (
        "a.html",
        MARKUP_2026.replace("Emma</h1>", "Emma<button>Follow</button></h1>")
        .replace('<span class="ns_parts">', '<span><span class="ns_parts">')
        .replace("<button", "</span><button"),
    ),
    "WARC with zstd": (
        "a.warc.gz",
        create_warc(
            (
                "Literature/Emma",
                zstd.compress(EMMA.encode()),
                "2024-01-01",
                "200 OK",
                {"Content-Encoding": "zstd"},
            )
        ),
    ),
    "WARC in one gzip member": (
        "a.warc.gz",
        gzip.compress(
            gzip.decompress(
                create_warc(("Main/A", "", "2024-01-01"), ("Literature/Emma", EMMA, "2024-01-01"))
            )
        ),
    ),
    "HTTrack": ("a.html", HTTRACK + MIRRORED),
    "wget without extensions": ("site/pmwiki/pmwiki.php/Literature/Emma", UNNAMED_PAGE),
    "browser": ("Emma - TV Tropes.html", f"<!-- saved from url=(0055){URL}Literature/Emma -->{UNNAMED_PAGE}"),
    "the paper's cache": (
        base64.urlsafe_b64encode(f"{URL}Literature/Emma".encode()).decode() + ".html.bz2",
        bz2.compress(UNNAMED_PAGE.encode()),
    ),
    "reached by a redirect": (
        "a.html",
        create_page(body=LIST, heading='Emma <div class="aka-title">(aka: Miss W)</div>'),
    ),
    "breadcrumb": (
        "a.html",
        create_page(
            body=LIST,
            heading='<div class="entry-breadcrumb"><a>Emma</a> &raquo;</div> <strong>Literature</strong>',
        ),
    ),
    "WARC": ("a.warc.gz", create_warc(("Literature/Emma", UNNAMED_PAGE, "2024-01-01"))),
    "plain WARC": ("a.warc", gzip.decompress(create_warc(("Literature/Emma", EMMA, "2024-01-01")))),
    "WARC with chunked Brotli": (
        "a.warc.gz",
        create_warc(
            (
                "Literature/Emma",
                encode_chunked(brotli.compress(EMMA.encode())),
                "2024-01-01",
                "200 OK",
                {"Content-Encoding": "br", "Transfer-Encoding": "chunked"},
            )
        ),
    ),
}


@pytest.mark.parametrize(("name", "content"), FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_entry(build_dataset, name, content):
    [entry] = build_dataset({name: content})["all"]

    assert (entry.page, entry.work, entry.title) == (URL + "Literature/Emma", "Literature/Emma", "Emma")
    assert (entry.id, entry.trope, entry.trope_id) == ("f9fe85b68dd98b5c", "The Mole", "TheMole")
    assert [(s.text, s.spans) for s in entry.sentences] == [("Zoë’s foe is the cook.", ((13, 21),))]


@pytest.mark.parametrize(
    ("content", "captured"),
    [
        (EMMA, ""),
        (HTTRACK + MIRRORED, "2021-02-08T04:19:13.000Z"),
        (EMMA + "<!-- FILE ARCHIVED ON 09:05:01 Dec 24, 2019 AND RETRIEVED -->", "2019-12-24T09:05:01.000Z"),
        ("<!-- saved date: Tue Mar 05 2024 01:30:00 GMT+0200 (EET) -->" + EMMA, "2024-03-04T23:30:00.000Z"),
    ],
    ids=["unknown", "HTTrack", "Wayback", "SingleFile"],
)
def test_capture_date(build_dataset, content, captured):
    assert build_dataset({"a.html": content})["all"][0].captured == captured


def test_newest_capture_is_kept_regardless_of_name_or_order(build_dataset):
    records = [
        ("Literature/Old", create_entry_page("New.", "Literature/EMMA"), "2024-05-01"),
        ("Literature/Emma", create_entry_page("Old."), "2019-05-01"),
    ]
    report = build_dataset({"a.warc.gz": create_warc(*records)})

    assert get_entry_texts(report) == ["New."]
    assert report["all"][0].captured == "2024-05-01T12:00:00.000Z"
    assert get_entry_texts(build_dataset({}, as_of=date(2019, 5, 1))) == ["Old."]


def test_undated_copies_rank_by_last_edit_then_by_file_time(build_dataset, tmp_path):
    edited = '<script type="application/ld+json">{"dateModified": "%s-01-01T00:00:00-07:00"}</script>'
    files = {
        "a.html": create_entry_page("A.", head=edited % 2024),
        "b.html": create_entry_page("B.", head=edited % 2024),
        "c.html": create_entry_page("C.", head=edited % 2021),
    }
    build_dataset(files)
    os.utime(tmp_path / "pages" / "b.html", (0, 0))

    assert get_entry_texts(build_dataset({})) == ["A."]


@pytest.mark.slow
def test_truncated_warc_yields_its_complete_records(build_dataset):
    first = create_warc(("Literature/Emma", create_entry_page("Whole."), "2024-01-01"))
    second = create_warc(
        (
            "Literature/Other",
            create_entry_page("Torn. " + os.urandom(900).hex(), "Literature/Other"),
            "2024-01-01",
        )
    )
    for length in range(1, len(second) - 40, 211):
        assert get_entry_texts(build_dataset({"a.warc.gz": first + second[:length]})) == ["Whole."]


def edit_decompressed(change):
    return lambda record: gzip.compress(change(gzip.decompress(record)))


CORRUPTIONS = {
    "no date": edit_decompressed(lambda record: record.replace(b"2024-01-01", b"yesterday")),
    "no first line": edit_decompressed(lambda record: b"????" + record[4:]),
    "truncated record": edit_decompressed(lambda record: record[:-200]),
    "wrong length": edit_decompressed(
        lambda record: record.replace(b"Content-Length: ", b"Content-Length: 9")
    ),
}
GZIP_CORRUPTIONS = {
    "flipped bits": lambda record: record[:300] + b"????" + record[304:],
    "wrong checksum": lambda record: record[:-8] + b"????" + record[-4:],
    "truncated member": lambda record: record[:300],
    "zeros": lambda record: bytes(len(record)),
}


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize(
    ("name", "corruption"),
    [*(("a.warc", d) for d in CORRUPTIONS), *(("a.warc.gz", d) for d in CORRUPTIONS | GZIP_CORRUPTIONS)],
)
def test_corrupt_record_does_not_affect_other_records(build_dataset, name, corruption, index):
    records = [
        create_warc((f"Film/{title}", create_entry_page(f"{title}.", f"Film/{title}"), "2024-01-01"))
        for title in ("Aa", "Bb", "Cc")
    ]
    records[index] = (CORRUPTIONS | GZIP_CORRUPTIONS)[corruption](records[index])
    report = build_dataset(
        {name: b"".join(records if name.endswith(".gz") else map(gzip.decompress, records))}
    )

    assert sorted(get_entry_texts(report)) == [["Bb.", "Aa."][index], "Cc."]
    assert report["pages"]["skipped"] == {"damaged part of an archive": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["word " * 300_000, "The cook hums. " * 110_000], ids=["one sentence", "many"]
)
def test_an_entry_of_over_a_megabyte_is_kept(build_dataset, text):
    report = build_dataset(
        {
            "a.html": create_page(
                body=format_list(format_entry("Short."), format_entry(text), format_entry("Last."))
            )
        }
    )
    assert [" ".join(s.text for s in entry.sentences) for entry in report["all"]] == [
        "Short.",
        text.strip(),
        "Last.",
    ]


INVALID_PAGES = {
    "empty": [b"", b" \n"],
    "torn": [
        b"<html><script>write('</html>')</script>" + EMMA[: EMMA.index("cook")].encode(),
        EMMA[: EMMA.index("cook")].encode(),
        gzip.compress(EMMA.encode())[:-60],
        EMMA[: EMMA.index("cook")].encode("utf-16")[:-1],
        MARKUP_2026[: MARKUP_2026.index("</article>")].encode(),
    ],
    "oversized": [
        gzip.compress(EMMA.encode() + b" " * 10_000_000),
        create_entry_page("a<br>" * 200_001).encode(),
        create_entry_page("Ab. " * 500_001).encode(),
    ],
    "nested too deeply": [create_entry_page("<b><div>" * 3000).encode()],
    "unreadable": [b"\x1f\x8b not gzip"],
    "challenge page": [b"<html><title>Just a moment...</title><body>Wait</body></html>"],
    "no article": [b"<html><body>Back soon</body></html>", bytes(range(256))],
    "does not say which page it is": [UNNAMED_PAGE.encode()],
    "missing page": [
        create_page("Film/Gone", f"<p>{words}</p>" + format_list(format_entry())).encode()
        for words in ("Inexact title.", "Note: This page was cut.")
    ],
    "not a work's trope list": [
        create_page(name).encode()
        for name in ("Main/TheMole", "TheMole/Literature", "TheMole/AToD", "YMMV/Emma")
    ],
    "has list items, but none is a recognised entry": [
        create_page("Film/New", format_list("<b>The Mole</b> is Ann.")).encode()
    ],
    "lists no tropes with text": [create_page("Film/Stub", "<p>A film.</p>").encode()],
}


@pytest.mark.parametrize(
    ("reason", "content"),
    [(r, c) for r in INVALID_PAGES for c in INVALID_PAGES[r]],
    ids=[r for r in INVALID_PAGES for _ in INVALID_PAGES[r]],
)
def test_invalid_file_is_skipped_listed_and_counted(build_dataset, reason, content):
    name = "bad.html.gz" if content.startswith(b"\x1f\x8b") else "bad.html"
    report = build_dataset({"good.html": create_entry_page("Good.", "Literature/Good"), name: content})

    assert get_entry_texts(report) == ["Good."]
    assert report["skipped_pages"] == {reason: [f"pages/{name}"]}
    assert report["pages"] == {"read": 2, "kept": 1, "skipped": {reason: 1}}


def test_rows_match_serialized_entries(sample_dataset):
    for line in (sample_dataset / "train.jsonl").read_bytes().splitlines():
        assert orjson.dumps(to_row(parse_entry_row(orjson.loads(line)))) == line


def test_invalid_warc_file_is_reported(build_dataset):
    report = build_dataset({"good.html": EMMA, "bad.warc": b"Dear diary\n"})
    assert report["skipped_pages"] == {"damaged part of an archive": ["pages/bad.warc, from byte 0"]}


def test_build_without_entries_reports_the_reasons(build_dataset, tmp_path):
    with pytest.raises(
        UserError, match=r"(?s)none is a recognised entry: 1, such as pages/a.html.*markup may have changed"
    ):
        build_dataset({"a.html": create_page(body=format_list("<b>The Mole</b> is Ann."))})
    assert not (tmp_path / "data").exists()
